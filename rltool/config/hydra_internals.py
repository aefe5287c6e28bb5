"""Every use of a name that Hydra keeps private.

Its public `compose` neither says which file set a value nor takes a source of configs, and
precedence needs both. tests/config/test_hydra_internals.py says what each name is relied on for.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from typing import Any, cast

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import CachingConfigRepository, ConfigRepository
from hydra._internal.core_plugins.structured_config_source import StructuredConfigSource
from hydra._internal.defaults_list import DefaultsList, create_defaults_list
from hydra.core.default_element import ResultDefault
from hydra.core.override_parser.types import Override
from hydra.plugins.config_source import ConfigSource
from hydra.version import VersionBase
from omegaconf import DictConfig


class Loader(ConfigLoaderImpl):
    """Reads configs from `source`, and those of the launchers from Hydra's store."""

    def __init__(self, source: ConfigSource) -> None:
        self.repository = _Repository(source)
        self.files = CachingConfigRepository(self.repository)

    def select(self, primary: str, overrides: list[Override]) -> DefaultsList:
        """Leaves out Hydra's own node, which is slow to build and full of idle settings."""
        return create_defaults_list(
            self.files, primary, overrides, prepend_hydra=False, skip_missing=False
        )

    def values_of(self, selected: ResultDefault) -> DictConfig:
        """A copy of one file's values, at their place in the whole config."""
        return cast(DictConfig, deepcopy(self._load_single_config(selected, self.files).config))


class _Repository(ConfigRepository):
    def __init__(self, source: ConfigSource) -> None:
        self.sources = [source, StructuredConfigSource("schema", "structured://")]


@contextmanager
def users_version_base_kept() -> Iterator[None]:
    """It is global, and the process may be a Hydra app of the user's own."""
    before = VersionBase.instance().version_base
    try:
        yield
    finally:
        VersionBase.instance().version_base = before


def apply_override(override: Override, config: DictConfig) -> None:
    ConfigLoaderImpl._apply_overrides_to_config([override], config)


def with_value(override: Override, value: Any, **changes: Any) -> Override:
    return replace(override, _value=value, **changes)
