"""Wrappers with running statistics, whether the settings or the env's own code applied them."""

import functools
import logging
from typing import Any

from rltool.envs.factory.settings import EnvSettings

# Where each keeps its statistics. An attribute is found in every kind of batch, even in a worker,
# and the vector forms, the old Gym's and subclasses all have the same one.
_STATISTICS = {"NormalizeObservation": "obs_rms", "NormalizeReward": "return_rms"}


def normalizers_in(env: Any) -> list[str]:
    """Those of a `BatchedEnv`, by Gymnasium's names."""
    return [
        name
        for name, attribute in _STATISTICS.items()
        if type(env.attribute(attribute)).__name__ == "RunningMeanStd"
    ]


def unlisted_normalizers(env: Any, settings: EnvSettings) -> list[str]:
    """Those that `env.wrappers` does not name."""
    listed = {recipe.target.__name__ for recipe in settings.wrapper_recipes()}
    return [name for name in normalizers_in(env) if name not in listed]


@functools.cache
def warn_of_unsaved_statistics(name: str) -> None:
    logging.getLogger("rltool").warning(
        "%s keeps statistics that no checkpoint holds, and logged returns are those after the "
        "wrappers. Leave it out and rely on preprocessor=standard, which has neither fault.",
        name,
    )
