"""Configs as plain data."""

from typing import Any, cast

from omegaconf import DictConfig, OmegaConf


def as_dict(config: DictConfig, **options: Any) -> dict[str, Any]:
    return cast(dict[str, Any], OmegaConf.to_container(config, **options))
