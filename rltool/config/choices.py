"""What `group=NAME` stands for: letter case is forgiven, and a wrong name gets the nearest ones."""

import gymnasium

from rltool.config.catalog import SUFFIXES, WHOLE_RUN_GROUPS
from rltool.envs import canonical_env_id
from rltool.errors import UsageError, nearest_names, suggest

LAUNCHER = "hydra/launcher"
_REQUIRED_GROUPS = ("agent", "env", "trainer")


def choose(group: str, typed: object, options: list[str]) -> str | None:
    """The option that the user means, or None for none."""
    if isinstance(typed, list):
        raise UsageError(f"{group} takes one name. To train with each, type -m {group}=A,B")
    name = "none" if typed is None else str(typed)
    if not name:
        raise UsageError(f"{group}= needs a name. `rltool list` shows what there is.")
    if name in options:
        return name
    spellings = {name.lower().removesuffix(suffix) for suffix in SUFFIXES}
    alike = [option for option in options if option.lower() in spellings]
    if len(alike) == 1:
        return alike[0]
    if name.lower() == "none":
        if group in _REQUIRED_GROUPS:
            raise UsageError(f"Every run needs its {group}. {suggest(name, options)}")
        # null leaves a component to the agent, which is not what "none" asks for.
        if typed is None or group in (*WHOLE_RUN_GROUPS, LAUNCHER, "critic_model"):
            return None
    if group == "env" and not name.endswith(SUFFIXES):
        return _env_id(name, options)
    raise _no_such_option(group, name, options)


def _no_such_option(group: str, name: str, options: list[str]) -> UsageError:
    if group == LAUNCHER and (extra := name.partition("_")[0]) in ("joblib", "submitit"):
        advice = f"It comes with an extra. In rltool's folder, run: pip install '.[{extra}]'"
    elif name.endswith(SUFFIXES):
        advice = f"Put your file in DIR/{group}/, and type --config-dir DIR {group}=ITS_NAME"
    elif group not in WHOLE_RUN_GROUPS and "." in name:
        section = "preprocessor.observations" if group == "preprocessor" else group
        advice = f"For a class of your own, type {section}._target_={name}"
    else:
        advice = suggest(name, options) or "`rltool list` shows what there is."
    return UsageError(f"There is no {group} named {name!r}. {advice}")


def _env_id(name: str, options: list[str]) -> str:
    try:
        return canonical_env_id(name)
    except UsageError as error:
        # The registry does not know the names of the user's env files.
        if nearest_names(name, options) and not nearest_names(name, gymnasium.registry):
            raise UsageError(f"{error}\n{suggest(name, options)}") from None
        raise
