"""From a command line to a search whose every corner has been checked."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from datetime import datetime
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from rltool.config.agent_names import agent_names
from rltool.config.arguments import as_path, required_value, split_argument
from rltool.config.catalog import Catalog
from rltool.config.jobs import Job, compose_job
from rltool.config.overrides import SeveralValues
from rltool.config.sweeps import fresh_folder
from rltool.errors import UsageError
from rltool.experiments.edits import without_pool_word
from rltool.experiments.problems import exclusive_setting, final_task
from rltool.experiments.tuning.space import Choices, Space, corners, load_space
from rltool.metrics import Objective
from rltool.runs.saved_config import NAME, SavedConfig
from rltool.runs.upgrades import has_former_defaults
from rltool.settings import Count, Settings
from rltool.storage import locate
from rltool.storage.documents import parse_yaml
from rltool.storage.flat import comparable_settings, settings_of, spell


@dataclass(kw_only=True)
class SearchSettings(Settings):
    trials: Count = 50
    """How many the study is to hold, those of earlier calls included."""
    seeds: Count = 3
    """A trial's score is the mean over this many runs."""
    finalists: Count = 3
    """The best trials, which run again on fresh seeds."""
    final_seeds: Count = 5
    """How many fresh seeds."""
    workers: Count = 1
    """Processes that train side by side."""


_COUNTS = [field.name for field in fields(SearchSettings)]
_OWN_KEYS = (*_COUNTS, "search", "study")
_NOT_FOR_A_STUDY = ("run_dir", "hydra.run.dir", "resume")
_ANY_AGENTS_SPACE = "shared/base"


@dataclass(frozen=True)
class Plan:
    directory: Path
    settings: SearchSettings
    space: Space
    start: dict[str, Any]  # the config before any tuning
    arguments: list[str]  # those that compose it
    config_dirs: Sequence[str]
    pools_code: bool = False  # whether runs of an earlier version of the user's code still count
    stored: Mapping[str, Any] | None = None  # an earlier release's run, whose defaults hold here

    @property
    def objective(self) -> Objective:
        return Objective.of(self.start["trainer"])

    @property
    def runs(self) -> list[Path]:
        """The folders of those that the study has so far."""
        stages = (self.directory / stage for stage in ("trials", "finals"))
        return [run for stage in stages for run in sorted(stage.glob("*/seed-*"))]

    @property
    def search_seeds(self) -> range:
        return range(self.start["seed"], self.start["seed"] + self.settings.seeds)

    @property
    def fresh_seeds(self) -> range:
        return range(self.search_seeds.stop, self.search_seeds.stop + self.settings.final_seeds)

    @property
    def starting_values(self) -> dict[str, Any]:
        settings = settings_of(self.start)
        return {key: self._starting_option(key) or settings.get(key, "-") for key in self.space}

    def _starting_option(self, key: str) -> str | None:
        """A config holds the settings of a group such as `scheduler`, and not the option's name."""
        dimension = self.space[key]
        if not isinstance(dimension, Choices) or not isinstance(self.start.get(key), Mapping):
            return None
        same = (each for each in dimension.options if self.config_with({key: each}) == self.start)
        return next(same, None)

    def config_with(self, values: Mapping[str, str]) -> dict[str, Any]:
        overrides = [f"{key}={value}" for key, value in values.items()]
        return compose_job(
            [*self.arguments, *overrides], self.config_dirs, stored=self.stored
        ).config

    def identity(self) -> dict[str, str]:
        """What must stay the same for old and new trials to be comparable."""
        settings = {key: spell(value) for key, value in comparable_settings(self.start).items()}
        space = {f"search.{key}": str(dimension) for key, dimension in self.space.items()}
        return settings | space | {"seeds": str(self.settings.seeds)}


def plan_search(words: Sequence[str], config_dirs: Sequence[str] = ()) -> Plan:
    """`words` are those of `rltool train`, with the search's own among them."""
    words, pools_code = without_pool_word(words)
    own, changes, arguments = _divide(words)
    settings = SearchSettings.of({key: parse_yaml(own[key], key) for key in _COUNTS if key in own})
    if "study" in own:
        directory = Path(as_path("study", own["study"]))
    else:
        directory = fresh_folder("tune", datetime.now())
    stored = _of_earlier_release(directory)
    job = _compose_start(arguments, config_dirs, stored)
    if job.why_no_preset:
        logging.getLogger("rltool").warning("No preset is loaded: %s.", job.why_no_preset)
    start = job.config
    if (exclusive := exclusive_setting(start)) and settings.workers > 1:
        raise UsageError(
            f"{exclusive} allows one copy of the env at a time, and "
            f"workers={settings.workers} would train side by side. Leave workers out."
        )
    if not start["env"] and locate(start["agent"]["_target_"]).needs_outcomes:
        raise UsageError(
            "Without an env, a run is judged by how closely it imitates the data, and a search "
            "would turn this agent into a clone. Add env=ID, or tune agent=bc."
        )
    catalog = Catalog(config_dirs)
    name = own.get("search") or _agents_space(job, catalog)
    space = load_space(None if name == "none" else name, changes, catalog)
    plan = Plan(directory, settings, space, start, arguments, config_dirs, pools_code, stored)
    for values in corners(space):
        try:
            _check_same_task(start, plan.config_with(values))
        except UsageError as error:
            raise UsageError(
                f"{error}\nThe search space leads there, so no trial was started. Change a range"
                " with search.KEY=..., or leave a setting out with search.KEY=null."
            ) from None
    return plan


def _check_same_task(start: Mapping[str, Any], trial: Mapping[str, Any]) -> None:
    if (ours := final_task(start)) != (theirs := final_task(trial)):
        raise UsageError(
            f"env.curriculum ends at {spell(theirs)} in a trial and at {spell(ours)} at the start, "
            "so the easier task would win. Search its start, timesteps or threshold, or levels "
            "that end alike."
        )


def _divide(words: Sequence[str]) -> tuple[dict[str, str], dict[str, str], list[str]]:
    """The search's settings, the changes to its space, and the run's arguments."""
    own: dict[str, str] = {}
    changes: dict[str, str] = {}
    arguments = []
    for word in words:
        key, value = split_argument(word.lstrip("+")) if "=" in word else (word, "")
        if key in _NOT_FOR_A_STUDY:
            raise UsageError(f"{key} is for one run. Name the folder of a search with study=DIR.")
        if key in _OWN_KEYS:
            own[key] = required_value("tune", key, value)
        elif key.startswith("search."):
            changes[key.removeprefix("search.")] = required_value("tune", key, value)
        elif value and key != "seed" and (meant := get_close_matches(key, _OWN_KEYS, 1, 0.8)):
            raise UsageError(f"There is no setting {key}. Did you mean {meant[0]}?")
        else:
            arguments.append(word)
    return own, changes, arguments


def _of_earlier_release(directory: Path) -> Mapping[str, Any] | None:
    """The config of the study's first run, if it began with other defaults than today's."""
    for file in sorted(directory.glob(f"trials/*/seed-*/{NAME}")):
        with suppress(UsageError):
            stored = SavedConfig.open(file).values
            return stored if has_former_defaults(stored) else None
    return None


def _compose_start(
    arguments: list[str], config_dirs: Sequence[str], stored: Mapping[str, Any] | None
) -> Job:
    try:
        job = compose_job(arguments, config_dirs, stored=stored)
    except SeveralValues as error:
        raise UsageError(
            f"{error.key}={error.value} gives several values.\nTo search among values, type"
            " 'search.KEY=[A,B]'; to train side by side, workers=N."
        ) from None
    if job.config["run_dir"] is not None:
        raise UsageError(
            "A file sets run_dir, which is for one run. Remove it, and type study=DIR."
        )
    return job


def _agents_space(job: Job, catalog: Catalog) -> str:
    """That of the agent, or of the nearest class that it derives from."""
    target = job.config["agent"].get("_target_")  # a run of several agents has none
    names = agent_names(job.agent_option, target, catalog) if target else []
    spaces = {_plain(name): name for name in catalog.options("search")}
    return next((spaces[name] for name in map(_plain, names) if name in spaces), _ANY_AGENTS_SPACE)


def _plain(name: str) -> str:
    return name.lower().replace("_", "")
