"""A preset or an experiment may be written as a command line would be.

Hydra wants each choice as `override /model: lstm` in a defaults list, and takes `agent.gamma` for
one long name. The plainer spellings are rewritten into that form here.
"""

import re
from typing import Any

from omegaconf import DictConfig, OmegaConf

from rltool.config.catalog import MAIN_KEYS, SECTIONS, Catalog
from rltool.config.choices import choose
from rltool.errors import UsageError

_CHOICE = re.compile(rf"(?:override )?/?({'|'.join(SECTIONS)})|override /?(preset)")


def in_hydras_form(document: dict[Any, Any], catalog: Catalog) -> DictConfig:
    entries = document.pop("defaults", [])
    if not isinstance(entries, list):
        raise UsageError("defaults must be a list, with a dash before each entry.")
    includes = [entry for entry in entries if not _choice_in(entry)]
    choices = dict(filter(None, map(_choice_in, entries)))

    config = OmegaConf.create()
    for key, value in document.items():
        # A heading with its lines commented out. For critic_model, null is a choice.
        if key in SECTIONS and value is None and key != "critic_model":
            if "none" in catalog.options(key):
                raise UsageError(f"{key} has no value. Write `{key}: none`, or remove the line.")
        elif key in (*SECTIONS, "preset") and not isinstance(value, dict):
            choices[key] = value
        elif key in MAIN_KEYS and isinstance(value, str):
            OmegaConf.update(config, MAIN_KEYS[key], value)
        else:
            OmegaConf.update(config, str(key), value)
    config.defaults = includes + [
        {f"override /{group}": _option(group, name, catalog)} for group, name in choices.items()
    ]
    return config


def _choice_in(entry: object) -> tuple[str, object] | None:
    """The group and the name, if this entry of a defaults list chooses one of rltool's options."""
    if isinstance(entry, dict) and len(entry) == 1:
        [(key, name)] = entry.items()
        if match := _CHOICE.fullmatch(str(key)):
            return match[1] or match[2], name
    return None


def _option(group: str, name: object, catalog: Catalog) -> object:
    is_left_to_hydra = name is None or "${" in str(name)
    return name if is_left_to_hydra else choose(group, name, [*catalog.options(group)])
