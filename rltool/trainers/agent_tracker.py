"""One agent in a run: when it learns, and its own curves, evaluations and checkpoints."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

from rltool.agents.base.learner import Learner, check_loss
from rltool.arrays import all_finite, is_tensor
from rltool.envs import Episode
from rltool.errors import Diverged, UsageError
from rltool.runs import RunDirectory
from rltool.storage.states import arrays_in, check_same_shapes
from rltool.trainers.evaluation.evaluator import Evaluation
from rltool.trainers.evaluation.run_evaluator import Weights, weights_of
from rltool.trainers.evaluation.video import Clip
from rltool.trainers.meters import Averages


class AgentTracker:
    """Follows an agent that plays those `rows` of the env, and writes into `run` if given one."""

    def __init__(self, agent: Any, rows: slice, run: RunDirectory | None) -> None:
        self.agent, self.rows, self.run = agent, rows, run
        self.averages = Averages()
        self.evaluation: Evaluation | None = None
        self.steps_to_learn: int = agent.learn_step
        self._learned_at = self._first_timestep = agent.timesteps
        self._best_return: float | None = None
        self.evaluations_since_best = 0
        self.best_weights: Weights | None = None  # They are kept here where no run keeps them.
        self.final_scores: dict[str, Any] = {}  # A finished run's replace the latest evaluation's.

    def count_down(self, n_steps: int, at_end: bool) -> bool:
        """Whether `learn` is due, after that many more steps of each env."""
        self.steps_to_learn -= n_steps
        if self.steps_to_learn > 0 and not at_end:
            return False
        self.steps_to_learn = self.agent.learn_step
        before, self._learned_at = self._learned_at, self.agent.timesteps
        # There is nothing new to learn from if every env spent the steps on a reset.
        return before != self._learned_at

    def learn(self) -> None:
        self.averages.add(self.agent.learn())

    def note_episodes(self, episodes: Sequence[Episode]) -> None:
        """Counts those of the env's episodes that this agent played."""
        start, stop = self.rows.start, self.rows.stop
        self.averages.add_episodes(each for each in episodes if start <= each.row < stop)

    def note_evaluation(self, result: Evaluation, clip: Clip | None) -> None:
        if clip is not None and self.run is not None:
            gif = clip.encode()
            self.run.log_gif(self.agent.timesteps, "eval/video", gif, clip.width, clip.height)
        self.evaluation, self.final_scores = result, {}
        is_better = self._best_return is None or result.mean_return > self._best_return
        self.evaluations_since_best = 0 if is_better else self.evaluations_since_best + 1
        if is_better or result.mean_return == self._best_return:
            self._best_return = result.mean_return
            self.save("best")
            self.best_weights = None if self.run else weights_of(self.agent)
        scores = {"return": result.mean_return, "return_std": result.std_return}
        scores["length"] = fmean(result.lengths)
        scores |= {f"return/{name}": mean for name, mean in result.agent_returns.items()}
        self.averages.add({f"eval/{name}": value for name, value in scores.items()})

    def log(self, train_s: float) -> None:
        speed = {"time/train_s": train_s, "time/steps_per_s": self.steps_per_s(train_s)}
        metrics = self.averages.take() | speed | {"train/updates": self.agent.updates}
        # A loss that stayed on a GPU has not been checked yet, since reading it means waiting.
        check_loss(metrics.get("loss/total", 0.0), self.agent.timesteps)
        if self.run is not None:
            self.run.log(self.agent.timesteps, metrics)

    def steps_per_s(self, train_s: float) -> float:
        return (self.agent.timesteps - self._first_timestep) / train_s

    def check_finite(self) -> None:
        tensors = (each for _, each in arrays_in(self.agent.state_dict()) if is_tensor(each))
        if not all(all_finite(each) for each in tensors if each.is_floating_point()):
            raise Diverged(
                "Training diverged: the weights are not finite at timestep "
                f"{self.agent.timesteps}, and were not saved.\nLower agent.learning_rate."
            )

    def checkpoint(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The agent's description and state, unless it has diverged."""
        self.check_finite()
        description = self.agent.describe()
        return self.run.described(description) if self.run else description, self.agent.state_dict()

    def save(self, name: str) -> None:
        if self.run is not None:
            self.run.save_checkpoint(name, *self.checkpoint())

    def load_agent(self, state: dict[str, Any], source: str) -> None:
        problem = f"{source} does not fit this {type(self.agent).__name__}"
        state = self.agent.upgraded_state(state)
        check_same_shapes(self.agent.state_dict(), state, problem)
        self.agent.load_state_dict(state)

    def summary(self, train_s: float) -> dict[str, Any]:
        agent, result = self.agent, self.evaluation
        by_agent = (
            {"agent_returns": result.agent_returns} if result and result.agent_returns else {}
        )
        return {
            "run_dir": self.run and str(self.run.path),
            "timesteps": agent.timesteps,
            "updates": agent.updates,
            "train_s": train_s,
            "steps_per_s": self.steps_per_s(train_s),
            "backend": agent.backend.name,
            "device": str(agent.device),
            "seed": agent.seed,
            "mean_return": result and result.mean_return,
            "std_return": result and result.std_return,
            **by_agent,
            "episodes": result and len(result.returns),
            "capped_episodes": result and result.capped_episodes,
            "deterministic": result and result.deterministic,
            "best_return": self._best_return,
        } | self.final_scores

    def state_dict(self) -> dict[str, Any]:
        """The tracker's state. The agent's is in `checkpoint`."""
        return {
            "steps_to_learn": self.steps_to_learn,
            "learned_at": self._learned_at,
            "first_timestep": self._first_timestep,
            "best_return": self._best_return,
            "evaluations_since_best": self.evaluations_since_best,
            "evaluation": self.evaluation and asdict(self.evaluation),
            "averages": self.averages.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps_to_learn, self._learned_at = state["steps_to_learn"], state["learned_at"]
        self._first_timestep, self._best_return = state["first_timestep"], state["best_return"]
        self.evaluations_since_best = state["evaluations_since_best"]
        self.evaluation = state["evaluation"] and Evaluation(**state["evaluation"])
        self.averages.load_state_dict(state["averages"])


def by_name(agents: Any) -> dict[str, Any]:
    """Agents in a list are named for their algorithms, and numbered where those repeat."""
    listed = list(agents) if isinstance(agents, list | tuple) else [agents]
    listed = list(agents.values()) if isinstance(agents, Mapping) else listed
    if not listed or not all(isinstance(agent, Learner) for agent in listed):
        raise UsageError(f"agents must be an agent, or a list or a dict of them, not {agents!r}.")
    if isinstance(agents, Mapping):
        return dict(agents)
    names = [agent.command_name() for agent in listed]
    return {
        name if names.count(name) == 1 else f"{name}_{index}": agent
        for index, (name, agent) in enumerate(zip(names, listed, strict=True))
    }
