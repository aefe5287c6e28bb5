"""What a trainer takes in `cfg`, and the command line under `trainer`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from rltool.errors import UsageError
from rltool.metrics import HELD_OUT, HELD_OUT_LOSS, RETURN, Goal, Objective
from rltool.settings import Count, Natural, Positive, Settings


@dataclass(kw_only=True)
class TrainerSettings(Settings):
    """Intervals are in timesteps, and 0 leaves only the end, which is always logged and saved."""

    section: ClassVar[str] = "trainer"

    timesteps: Count = 100_000
    """Transitions to collect, over all envs."""
    updates: Count | None = None
    """In its place for an agent that learns from a dataset alone: by default 100,000. The
    intervals then count updates too."""
    log_interval: Natural | None = None
    """By default a hundredth of the run."""
    eval_interval: Natural | None = None
    """By default a tenth of the run."""
    checkpoint_interval: Natural | None = None
    """By default a tenth of the run or a minute, but less often if that would slow the run."""
    keep_checkpoints: Count = 2
    """How many of the latest are kept to resume from, beside the last and the best weights."""
    time_limit_s: Positive | None = None
    """Stops after this many seconds, evaluation and the time before any resume included."""
    metric: str = RETURN
    """What picks the best checkpoint and meets the stop rules: return, length or a key of info."""
    metric_goal: Goal = "max"
    """Whether a higher or a lower `metric` is better."""
    check_metrics: bool = True
    """Whether to refuse a metric that the env does not give in its first episodes."""
    target_return: float | None = None
    """Stops when an evaluation's mean `metric` reaches this: from above, if the goal is min."""
    patience_evals: Count | None = None
    """Stops after this many evaluations in a row that are no better than the best."""
    eval_episodes: Count = 10
    """Episodes in each evaluation."""
    eval_max_episode_steps: Count | None = None
    """Where evaluation cuts an episode short. By default the env's time limit, else 10,000."""
    eval_video: bool = False
    """Whether each evaluation's first episode is shown in TensorBoard, under Images."""
    stagger_copies: bool | None = None
    """Where all episodes last equally long, whether one of each copy is cut off, so that a rollout
    sees all stretches of an episode. By default it is, for on-policy agents and PQN."""
    headless: bool = True
    """If false, the env is rendered after each step."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.eval_interval == 0:
            self.refuse_evaluations("trainer.eval_interval is 0")

    @property
    def objective(self) -> Objective:
        return Objective(self.metric, self.metric_goal)

    @property
    def stops_on_evaluations(self) -> bool:
        return self.target_return is not None or self.patience_evals is not None

    @property
    def length(self) -> int:
        """Of the run, in what it counts."""
        return self.updates or self.timesteps

    @property
    def unit(self) -> str:
        """The name of the setting that gives `length`."""
        return "updates" if self.updates else "timesteps"

    def for_agent(self, agent: Any, has_env: bool) -> Self:
        """With what follows from whether that class of agent is offline. It refuses the rest."""
        if not agent.is_offline:
            if self.updates:
                raise UsageError(
                    f"trainer.updates is for agents that learn from a dataset alone, and "
                    f"{agent.__name__} plays. Set trainer.timesteps, and trainer.updates=null."
                )
            return self
        if self.timesteps != TrainerSettings.timesteps:
            raise UsageError(
                f"{agent.__name__} collects no timesteps. Set trainer.updates={self.timesteps} in "
                "place of trainer.timesteps."
            )
        if not self.headless:
            raise UsageError(f"{agent.__name__} plays no env to show. Leave trainer.headless out.")
        settings = replace(self, updates=self.length)
        if has_env or self.metric.startswith(HELD_OUT):
            return settings
        playing = ("eval_episodes", "eval_max_episode_steps", "eval_video", "metric")
        for name in (x for x in playing if getattr(self, x) != getattr(TrainerSettings, x)):
            raise UsageError(f"trainer.{name} needs episodes to be played. Add env=ID.")
        return replace(settings, metric=HELD_OUT_LOSS, metric_goal="min")

    def with_staggering_for(self, agents: Sequence[Any]) -> Self:
        """Stated where it applies, so that the run differs from one of a release without it."""
        if any(agent.gains_from_staggering for agent in agents):
            return replace(self, stagger_copies=self.stagger_copies is not False)
        if self.stagger_copies:
            raise UsageError(
                "trainer.stagger_copies is for an agent that learns from its latest steps alone, "
                "such as PPO. Leave it out."
            )
        return self

    def check_steps_left(self, collected: int) -> None:
        if collected >= self.length:
            raise UsageError(
                f"{self.unit} ({self.length:,}) includes the {collected:,} that were "
                f"{'made' if self.updates else 'collected'} before, so there is nothing to do. "
                "Give the new total."
            )

    def check_can_evaluate(
        self, has_evaluation_env: bool, has_run: bool, holds_out: bool = False
    ) -> None:
        """Refuses the settings that need an argument which the trainer was not given."""
        if self.eval_video and not (has_evaluation_env and has_run):
            raise UsageError("eval_video needs an evaluation_env to film, and a run to write to.")
        if self.metric.startswith(HELD_OUT) and has_evaluation_env and not holds_out:
            raise UsageError(f"trainer.metric={self.metric} needs dataset.held_out above 0.")
        if not (has_evaluation_env or holds_out):
            self.refuse_evaluations("there is no evaluation_env")

    def refuse_evaluations(self, reason: str) -> None:
        """Refuses the settings that need evaluations on the way, of which there are none."""
        given = [key for key in ("target_return", "patience_evals") if vars(self)[key] is not None]
        if self.eval_interval:
            given.append("eval_interval")
        if given:
            raise UsageError(
                f"trainer.{given[0]} needs evaluations during training, and {reason}. Leave it out."
            )
