"""Which preset loads by itself, and why one that the user may expect does not."""

from collections.abc import Iterable

from omegaconf import OmegaConf

from rltool.config.agent_names import agent_names
from rltool.config.catalog import Catalog
from rltool.config.composition import Composition, hydra_errors_explained
from rltool.config.layers import Layer
from rltool.config.plain import as_dict
from rltool.envs.factory.registry import is_atari_name


def choose_preset(composition: Composition, catalog: Catalog) -> tuple[str | None, str | None]:
    """The preset, and where there is none, perhaps the reason."""
    if agents := as_dict(composition.config).get("agents"):
        found = isinstance(agents, dict) and _first_for(agents, composition, catalog)
        return None, f"{found} is for a run of one agent" if found else None
    if preset := _of_the_agent(composition, catalog):
        return preset, None
    typed = [composition.options["agent"]] if "agent" in composition.picked else []
    found = _first_for(typed, composition, catalog)
    return None, found and f"{found} is for another class than agent._target_"


def why_none_over(saved: Layer, composition: Composition, catalog: Catalog) -> str | None:
    """Saved settings hold what their preset set, but another class of agent does not get them."""
    if saved.target("agent") in (None, _agent_target(composition)):
        return None
    found = _of_the_agent(composition, catalog)
    return found and f"preset={found} would load it over the saved settings"


def _of_the_agent(composition: Composition, catalog: Catalog) -> str | None:
    if not isinstance(target := _agent_target(composition), str):
        return None
    names = agent_names(composition.options["agent"], target, catalog)
    return _first_for(names, composition, catalog)


def _agent_target(composition: Composition) -> object:
    with hydra_errors_explained():
        return OmegaConf.select(composition.config, "agent._target_")


def _first_for(agents: Iterable[object], composition: Composition, catalog: Catalog) -> str | None:
    if "id" not in composition.config.env:  # as in a run on a dataset alone
        return None
    name = composition.config.env.id.rpartition(":")[2]  # of file.py:Name and package:Id
    # From the most particular: the user's env file, the env, and a namespace such as ALE.
    envs = [
        name,
        name.removeprefix("compiled/"),
        name.rpartition("/")[0] or name,
        *["ALE"] * is_atari_name(name),
    ]
    if (option := composition.options["env"]) and not catalog.is_packaged(f"env/{option}"):
        envs.insert(0, option)
    presets = (f"{agent}/{env}" for agent in agents for env in envs)
    return next((preset for preset in presets if catalog.find(f"preset/{preset}")), None)
