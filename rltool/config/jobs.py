"""One run's command line, composed and checked into plain data."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from omegaconf import OmegaConf

from rltool.config.catalog import Catalog
from rltool.config.composer import Composer
from rltool.config.composition import Composition, hydra_errors_explained
from rltool.config.hints import with_hints
from rltool.config.hydra_internals import users_version_base_kept
from rltool.config.keywords import as_overrides, plain_keywords, with_tuples
from rltool.config.overrides import parse_override
from rltool.config.plain import as_dict
from rltool.errors import UnknownSetting, UsageError
from rltool.storage.flat import flatten

_NOW = "rltool.now"  # Resolvers are global, and a user's own Hydra app has one that is called now.
_HYDRA_SETTINGS = "hydra.run.dir and, with -m, hydra.sweep.dir, hydra/launcher and hydra.launcher.*"


@dataclass(frozen=True)
class Job:
    config: dict[str, Any]  # complete and checked: what `rltool.trainers.train` takes
    preset: str | None
    experiment: str | None
    agent_option: str | None = None  # the NAME of agent=NAME
    why_no_preset: str | None = None

    @property
    def preset_label(self) -> str:
        return self.preset or (f"none ({self.why_no_preset})" if self.why_no_preset else "none")

    def as_yaml(self) -> str:
        return f"# preset: {self.preset_label}\n{OmegaConf.to_yaml(self.config)}"


def compose_job(
    arguments: Iterable[str],
    config_dirs: Iterable[str] = (),
    keywords: Mapping[str, Any] = {},
    before_torch: Callable[[dict[str, Any]], None] | None = None,
    stored: Mapping[str, Any] | None = None,
) -> Job:
    """`keywords` are settings from Python, which come after the arguments.

    `before_torch` gets the config while it is unchecked, since checking imports torch.
    """
    overrides = [parse_override(argument, sweeping=False) for argument in arguments]
    plain = plain_keywords(keywords)
    with users_version_base_kept():
        composition = Composer(Catalog(config_dirs)).compose(overrides + as_overrides(plain))
    if before_torch:
        with hydra_errors_explained():
            unchecked = as_dict(composition.config)
        before_torch(unchecked)
    return check_job(composition, datetime.now(), sweeping=False, keywords=plain, stored=stored)


def check_job(
    composition: Composition,
    now: datetime,
    *,
    sweeping: bool,
    keywords: Mapping[str, Any] = {},
    stored: Mapping[str, Any] | None = None,
) -> Job:
    """Fills in the defaults, then interpolates, so that `${agent.gamma}` needs no YAML.

    With a `stored` config, the defaults are those of the release that wrote it.
    """
    with hydra_errors_explained():
        config = with_tuples(as_dict(composition.config, throw_on_missing=True), keywords)
    _apply_hydra_settings(config, sweeping)
    if sweeping and config.get("resume") not in (None, "auto"):
        raise UsageError("resume=RUN_DIR is for one run. With -m, set hydra.sweep.dir to go on.")

    # Imported last, so that a misspelt name is refused without waiting for torch.
    from rltool.trainers import complete_config
    from rltool.trainers.setup.former_defaults import as_meant_for

    config = config if stored is None else as_meant_for(stored, config)
    try:
        config = complete_config(config)
    except UnknownSetting as error:
        raise with_hints(error, config, complete_config, composition.origins) from None
    if "${" in repr(config):
        OmegaConf.register_new_resolver(_NOW, lambda form: now.strftime(form), replace=True)
        with hydra_errors_explained():
            unresolved = OmegaConf.create(_with_own_now(config))
            resolved = as_dict(unresolved, resolve=True, throw_on_missing=True)
        config = complete_config(with_tuples(resolved, keywords))
    preset, experiment, agent = map(composition.options.get, ("preset", "experiment", "agent"))
    return Job(config, preset, experiment, agent, composition.why_no_preset)


def _with_own_now(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_own_now(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_own_now(item) for item in value]
    return re.sub(r"(?<!\\)\$\{\s*now\s*:", f"${{{_NOW}:", value) if type(value) is str else value


def _apply_hydra_settings(config: dict[str, Any], sweeping: bool) -> None:
    """Takes the `hydra` section out. Its folder becomes `run_dir`; nothing in it is ignored."""
    folder_key = "hydra.sweep.dir" if sweeping else "hydra.run.dir"
    for key, value in flatten({"hydra": config.pop("hydra", {})}).items():
        if key == folder_key:
            if config.get("run_dir") is not None:
                raise UsageError(f"run_dir and {key} name the same folder. Set only one of them.")
            config["run_dir"] = value
        elif key == "hydra.run.dir":
            raise UsageError("hydra.run.dir is for a single run. With -m, set hydra.sweep.dir.")
        elif key != "hydra.sweep.dir" and not key.startswith("hydra.launcher."):
            raise UsageError(f"{key} would have no effect. rltool reads {_HYDRA_SETTINGS}.")
        elif not sweeping:
            name = key if key == "hydra.sweep.dir" else "hydra/launcher"
            raise UsageError(f"{name} is for sweeps. Add -m, or leave it out.")
