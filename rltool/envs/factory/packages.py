"""The well-known packages that register envs with Gymnasium, told by the look of their ids."""

import importlib
import re
from importlib.util import find_spec

import gymnasium

from rltool.errors import UsageError

# By module: what pip calls it, and how its ids begin.
_PACKAGES = {
    "minigrid": ("minigrid", r"(MiniGrid|BabyAI)-"),
    "minatar": ("minatar", r"MinAtar/"),
    "popgym": ("popgym", r"popgym-"),
    "gymnasium_robotics": (
        "gymnasium-robotics",
        r"Fetch(Reach|Push|Slide|Pick)|Hand(Reach|Manipulate)|AdroitHand|(Ant|Point)Maze_"
        r"|FrankaKitchen",
    ),
    "highway_env": (
        "highway-env",
        r"(exit|highway|intersection|lane-keeping|merge|parking|racetrack|random-road|roundabout"
        r"|two-way|u-turn)(-|$)",
    ),
}


def register_package_of(name: str) -> None:
    """Registers the envs of the package that the id looks to be from, if there is one."""
    for module, (distribution, beginning) in _PACKAGES.items():
        if not re.match(beginning, name, re.IGNORECASE):
            continue
        if find_spec(module) is None:
            raise UsageError(
                f"There is no env {name}. It looks like one of {distribution}, which is not "
                f"installed. Run: pip install {distribution}"
            )
        try:
            importlib.import_module(module)
        except ModuleNotFoundError as error:
            raise UsageError(
                f"{name} is from {distribution}, which cannot be imported without {error.name}. "
                f"Run: pip install {distribution}"
            ) from None
        if module == "minatar" and not any(
            key.startswith("MinAtar/") for key in gymnasium.registry
        ):
            importlib.import_module("minatar.gym").register_envs()  # importing it does not
