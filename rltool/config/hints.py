"""Help for a setting that does not exist: the one that was meant, and the file that set it.

The code that refuses a name knows only its own section. Here the whole config is at hand, so
`timesteps` leads to `trainer.timesteps`, and `lr` to `agent.learning_rate`.
"""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from rltool.errors import UnknownSetting, UsageError, nearest_names
from rltool.storage.flat import flatten

Config = dict[str, Any]

_LEAST_LIKENESS = 0.75


def with_hints(
    error: UnknownSetting,
    config: Config,
    complete: Callable[[Config], Config],
    origins: Mapping[str, Path],
) -> UsageError:
    """`error`, which `complete(config)` raised, with whatever can be added to it."""
    key, message = error.key, str(error)
    known = _known_keys(deepcopy(config), complete)
    # The section's own guess stands, unless the very name is found elsewhere.
    nearest = [each for each in known if _name(each) == _name(key)]
    if not nearest and not nearest_names(error.name, error.known):
        nearest = _resembling(_name(key), known)
    if nearest:
        message = f"There is no setting {key}. Did you mean {' or '.join(nearest)}?"
    files = [file for each, file in origins.items() if f"{each}.".startswith(f"{key}.")]
    return UsageError(f"{message}\nIt is set in {files[0]}." if files else message)


def _known_keys(config: Config, complete: Callable[[Config], Config]) -> list[str]:
    """The settings that the run has once the unknown ones are taken out."""
    while True:
        try:
            return [*flatten(complete(config))]
        except UnknownSetting as error:
            if not _remove(config, error.key):
                return []
        except UsageError:
            return []


def _remove(config: Config, key: str) -> bool:
    *sections, name = key.split(".")
    with suppress(KeyError, TypeError):  # inside a list, for one
        for section in sections:
            config = config[section]
        del config[name]
        return True
    return False


def _resembling(name: str, known: list[str]) -> list[str]:
    """The keys whose name, or its initials, come closest."""
    spellings = {
        key: (_name(key), "".join(re.findall(r"(?:^|_)([a-z])", _name(key)))) for key in known
    }
    every_spelling = [spelling for both in spellings.values() for spelling in both]
    closest = get_close_matches(name.lower(), every_spelling, n=1, cutoff=_LEAST_LIKENESS)
    return [key for key, both in spellings.items() if closest and closest[0] in both]


def _name(key: str) -> str:
    return key.rpartition(".")[2]
