"""The `env` section of a config."""

import math
from dataclasses import asdict, dataclass, field, replace
from typing import Any, ClassVar, Literal

from rltool.envs.adapters.interfaces import check_interface_name
from rltool.envs.games.opponents import SELF, is_stored
from rltool.envs.reductions import checked_kinds
from rltool.envs.rules import RANDOM
from rltool.envs.tasks.rules import read_curriculum, read_randomize
from rltool.errors import MissingSetting, UsageError
from rltool.metrics import Reduction
from rltool.settings import Count, Fraction, Positive, Settings
from rltool.storage import Recipe, Spec
from rltool.storage.eval_env import OF_SELF_PLAY
from rltool.storage.flat import spell

_NOISE_IN_SELF_PLAY = 0.05
# Beside its default, the only value that each of these may have in a game with an opponent.
_WITH_OPPONENT = {
    "processes": 1,
    "vectorization": "sync",
    "action_repeat": 1,
    "action_bounds": None,
    "exclusive": False,
}


@dataclass(kw_only=True)
class EnvSettings(Settings):
    section: ClassVar[str] = "env"

    id: str
    """A Gymnasium id, `family/Name`, `package:Id`, or `file.py:Name` for a class or a function."""
    wrapper: str = "auto"
    """The env's interface, such as gym or isaaclab, where it is not to be detected."""
    num_envs: Count | None = None
    """Copies that step together. By default, as many as suit the agent."""
    vectorization: Literal["auto", "sync", "async", "native"] = "auto"
    """sync is this process, async one for each copy, native the env's own vector form. auto is
    sync, but spreads Gymnasium's own envs over the cores, which changes no result."""
    processes: Count | None = None
    """How many processes share the copies, this one included. By default, see `vectorization`."""
    kwargs: dict[str, Any] = field(default_factory=dict)
    """Arguments for the env's constructor."""
    wrappers: list[Spec] = field(default_factory=list)
    """Gymnasium wrappers, innermost first: names, or `_target_` with arguments."""
    ignore_keys: list[str] = field(default_factory=list)
    """Keys of a Dict observation that the agent is not to see, such as [mission] or [robot.log]."""
    metrics: dict[str, Reduction] = field(default_factory=dict)
    """How numbers in `info` become an episode's metrics, as in {cost:sum}: by last, sum, mean, min
    or max. The others are read from its last step."""
    curriculum: dict[str, Any] | None = None
    """Attributes of the env that training moves: {gap:{start:0.1,end:1,timesteps:1e5}}, or
    {gap:{levels:[0.1,0.5,1],metric:is_success,threshold:0.8}}. Evaluation has the last values."""
    randomize: dict[str, Any] | None = None
    """Attributes of the env that training draws at each reset: {mass:[0.5,1.5]}, or
    {floor:{choices:[ice,sand]}}. Evaluation has the env's own values."""
    opponent: str | None = None
    """Who plays the other side of a PettingZoo game: self, random, `file.py:function`, a run or a
    checkpoint. By default self, where a single agent is given a game of turns."""
    seat: str | int | None = None
    """The name of the player that the agent is in a game. By default each in turn."""
    opponent_noise: Fraction | None = None
    """The chance that a move of the opponent is a random one. By default 0.05 for self, else 0."""
    pool_size: Count | None = None
    """How many earlier policies self-play keeps. By default 10."""
    pool_interval: Count | None = None
    """Timesteps between additions to that pool. By default a twentieth of the run."""
    latest_share: Fraction | None = None
    """The share of self-play's games that are against the latest policy. By default half."""
    exclusive: bool = False
    """Makes one copy in the whole command, and evaluates on it: for a port, licence or robot."""
    compiled: bool = True
    """False runs a `CompiledEnv` as Python, with the same results, for a debugger."""
    snapshots: bool = True
    """Whether checkpoints hold the env's state. Without it, resuming starts new episodes."""
    max_episode_steps: Count | None = None
    """A time limit, in place of the registered one."""
    action_repeat: Count | None = None
    """Plays each action this many times, and sums the rewards. That counts as one timestep."""
    action_masks: bool = True
    """Whether to keep to the action masks that the env gives."""
    action_bounds: list[float] | None = None
    """[low,high], for continuous actions whose space has no bounds."""
    frame_stack: Count | None = None
    """Atari only: the frames in an observation, by default 4."""
    frame_size: Count | None = None
    """Atari only: the pixels on each side of a frame, by default 84."""
    auto_fire: bool | None = None
    """Atari only: presses FIRE as a game starts and after a lost life. On by default."""
    clip_rewards: bool | None = None
    """Learn from the sign of each reward; scores stay raw. By default on for Atari only."""
    terminal_on_life_loss: bool | None = None
    """A lost life ends the return that is learned, not the game. By default on for Atari only."""
    step_timeout_s: Positive | None = None
    """Seconds for one step or reset of all copies, after which the env counts as hung."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if "${" not in str(self.wrapper):
            self.wrapper = check_interface_name(self.wrapper, "env.wrapper")
        if "${" not in str(self.metrics):
            self.metrics = checked_kinds(self.metrics)
        if isinstance(self.processes, int):
            self._check_processes(self.processes)
        if self.action_repeat not in (None, 1) and "${" not in str(self.metrics):
            self._check_metrics_survive_repeats()
        if self.exclusive is True:
            self._check_exclusive()
        if "${" not in str([self.curriculum, self.randomize]):
            self._complete_task()
        bounds = self.action_bounds
        if bounds is None or "${" in str(bounds):
            return
        if len(bounds) != 2 or not -math.inf < bounds[0] < bounds[1] < math.inf:
            raise UsageError(
                f"env.action_bounds must be [low,high], finite and rising, not {bounds}."
            )

    def _complete_task(self) -> None:
        """Writes the rules out in full, so that equal ones make equal configs."""
        courses, draws = read_curriculum(self.curriculum), read_randomize(self.randomize)
        for name, course in courses.items():
            advice = (
                f"env.curriculum.{name}=null takes the curriculum back, and "
                f"eval_env.curriculum.{name}=null does so for a run's evaluations alone."
            )
            if name in draws:
                raise UsageError(
                    f"Both env.curriculum and env.randomize would set {name}.\n{advice}"
                )
            given = self.kwargs.get(name, final := course.values[-1])
            if given != final and "${" not in str(given):
                raise UsageError(
                    f"env.kwargs.{name}={spell(given)} would have no effect: env.curriculum sets "
                    f"{name}, and ends at {spell(final)}.\n{advice}"
                )
        self.curriculum = {name: asdict(course) for name, course in courses.items()} or None
        rules = (self.randomize or {}).items()
        self.randomize = {str(name): rule for name, rule in rules if rule is not None} or None

    def task_attributes(self) -> list[str]:
        """The env's attributes that `curriculum` and `randomize` set."""
        return sorted([*(self.curriculum or ()), *(self.randomize or ())])

    def refuse_task_in_vector(self) -> None:
        if self.task_attributes():
            key = "env.curriculum" if self.curriculum else "env.randomize"
            advice = "Name an env of one copy"
            if self.vectorization == "native":
                advice = "Use env.vectorization=sync"
            raise UsageError(
                f"{key} sets attributes just before a copy is reset, and {self.id} is a vector "
                f"env, which resets its copies itself.\n{advice}, or set them from a callback."
            )

    def _check_metrics_survive_repeats(self) -> None:
        for name, kind in self.metrics.items():
            if kind != "last":
                raise UsageError(
                    f"env.action_repeat shows only the last info of each repeat, so the {kind} of "
                    f"{name} would miss steps.\nLet the env keep that {kind} in its info, and take "
                    f"{name} out of env.metrics."
                )

    def _check_processes(self, processes: int) -> None:
        if self.vectorization in ("sync", "async", "native"):
            raise UsageError(
                f"env.vectorization={self.vectorization} settles where the copies run, so "
                "env.processes cannot apply. Leave one of them out."
            )
        if isinstance(self.num_envs, int) and processes > self.num_envs:
            raise UsageError(
                f"env.processes={processes} needs as many copies, and there are {self.num_envs}. "
                "Raise env.num_envs."
            )

    def _check_exclusive(self) -> None:
        if self.vectorization == "async":
            needless, remedy = "env.vectorization=async", "env.vectorization=auto"
        elif isinstance(self.processes, int) and self.processes > 1:
            needless, remedy = f"env.processes={self.processes}", "env.processes=null"
        else:
            return
        raise UsageError(
            f"env.exclusive=true keeps its one copy in this process, so {needless} cannot apply. "
            f"Set {remedy}"
        )

    def changes_for_one_copy(self) -> dict[str, Any]:
        """`exclusive`, and the undoing of the settings that ask for more copies."""
        changes: dict[str, Any] = {"exclusive": True}
        if self.num_envs not in (None, 1):
            changes["num_envs"] = 1
        if self.processes:
            changes["processes"] = None
        if self.vectorization == "async":
            changes["vectorization"] = "auto"
        return changes

    def check_may_copy(self, count: int) -> None:
        if self.exclusive and count > 1:
            raise UsageError(
                f"env.exclusive=true allows one copy of {self.id}, and env.num_envs is {count}. "
                "Set env.num_envs=1"
            )

    def check_opponent(self) -> None:
        """Refuses the settings that have no opponent to apply to, or cannot go with one."""
        given = self.changed()
        if self.opponent != SELF and (idle := [key for key in OF_SELF_PLAY if key in given]):
            raise UsageError(f"env.{idle[0]} is for env.opponent=self. Leave it out.")
        if self.opponent is None:
            if idle := [key for key in ("seat", "opponent_noise") if key in given]:
                raise UsageError(f"env.{idle[0]} is for a game with env.opponent. Leave it out.")
        elif unfit := [
            key for key, only in _WITH_OPPONENT.items() if key in given and vars(self)[key] != only
        ]:
            raise UsageError(
                f"env.{unfit[0]} cannot go with env.opponent, whose games are played as they are, "
                "in this process and apart from those of evaluation. Leave it out."
            )

    @property
    def noise_of_opponent(self) -> float:
        usual = _NOISE_IN_SELF_PLAY if self.opponent == SELF else 0.0
        return usual if self.opponent_noise is None else self.opponent_noise

    def against_chance(self) -> "EnvSettings":
        """For trying the env out, where no network is at hand to play the opponent."""
        if self.opponent == SELF or is_stored(self.opponent):
            unset: dict[str, Any] = dict.fromkeys(OF_SELF_PLAY)
            return replace(self, opponent=RANDOM, **unset)
        return self

    def presses_fire(self) -> bool:
        """On Atari. Whoever turns ALE's own opening press off wants none of rltool's either."""
        if self.auto_fire is None:
            return bool(self.kwargs.get("use_fire_reset", True))
        return self.auto_fire

    def refuse_atari_settings(self) -> None:
        """For an env that is no Atari game."""
        advice = {
            "frame_stack": "For a history of observations use the wrapper FrameStackObservation, "
            "or with an off-policy agent memory=frames.",
            "frame_size": "Name a game, as in env=PongNoFrameskip-v4, or resize another env's "
            "images with the wrapper ResizeObservation.",
            "auto_fire": "Leave it out.",
        }
        for name in advice:
            if getattr(self, name):
                raise UsageError(
                    f"env.{name} is for Atari games, and {self.id} is none. {advice[name]}"
                )

    def choice_for_plain_envs(self) -> str | None:
        """The setting, as typed, that only single envs can take."""
        if self.action_repeat not in (None, 1):
            return f"env.action_repeat={self.action_repeat}"
        if self.vectorization in ("sync", "async"):
            return f"env.vectorization={self.vectorization}"
        return f"env.processes={self.processes}" if self.processes else None

    def wrapper_recipes(self) -> list[Recipe]:
        def by_full_name(spec: Spec) -> Spec:
            if isinstance(spec, dict) and "_target_" in spec:
                return spec | {"_target_": by_full_name(spec["_target_"])}
            is_bare = isinstance(spec, str) and spec.isidentifier()
            return f"gymnasium.wrappers.{spec}" if is_bare else spec

        recipes = []
        for index, spec in enumerate(self.wrappers):
            section = f"env.wrappers[{index}]"
            try:
                recipes.append(Recipe.of(by_full_name(spec), section, leading=1))
            except MissingSetting as error:
                raise _advice_for_list(error.name, spec) from None
        return recipes

    def changed(self) -> list[str]:
        """The names of the settings that are not at their defaults."""
        usual = vars(EnvSettings(id=self.id))
        return [name for name, value in vars(self).items() if value != usual[name]]


def _advice_for_list(missing: str, spec: Spec) -> UsageError:
    """The command line cannot reach into an item of a list, so it has to give the whole list."""
    given = spec if isinstance(spec, dict) else {"_target_": spec}
    item = ", ".join(f"{key}: {value}" for key, value in (given | {missing: "..."}).items())
    advice = f"Give it in the list, as in 'env.wrappers=[{{{item}}}]'"
    if str(given["_target_"]).rpartition(".")[2] == "TimeLimit":
        advice = "Leave the wrapper out, and set env.max_episode_steps=..."
    return UsageError(f"{given['_target_']} in env.wrappers needs its {missing}. {advice}")
