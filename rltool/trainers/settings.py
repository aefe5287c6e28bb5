"""What a trainer takes in `cfg`, and the command line under `trainer`."""

from dataclasses import dataclass
from typing import ClassVar

from rltool.errors import UsageError
from rltool.metrics import RETURN, Goal, Objective
from rltool.settings import Count, Natural, Positive, Settings


@dataclass(kw_only=True)
class TrainerSettings(Settings):
    """Intervals are in timesteps, and 0 leaves only the end, which is always logged and saved."""

    section: ClassVar[str] = "trainer"

    timesteps: Count = 100_000
    """Transitions to collect, over all envs."""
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

    def check_steps_left(self, collected: int) -> None:
        if collected >= self.timesteps:
            raise UsageError(
                f"timesteps ({self.timesteps:,}) includes the {collected:,} that were "
                "collected before, so there is nothing to do. Give the new total."
            )

    def check_can_evaluate(self, has_evaluation_env: bool, has_run: bool) -> None:
        """Refuses the settings that need an argument which the trainer was not given."""
        if self.eval_video and not (has_evaluation_env and has_run):
            raise UsageError("eval_video needs an evaluation_env to film, and a run to write to.")
        if not has_evaluation_env:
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
