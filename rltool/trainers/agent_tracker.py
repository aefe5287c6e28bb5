"""One agent in a run: when it learns, and its own curves, evaluations and checkpoints."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from rltool.agents.base.learner import Learner, check_loss
from rltool.arrays import all_finite, is_tensor
from rltool.envs import Episode
from rltool.errors import Diverged, UsageError
from rltool.metrics import RETURN, Objective, evaluation_tag, metric_name, printable
from rltool.models import StochasticHead
from rltool.runs import RunDirectory
from rltool.storage.states import arrays_in, check_same_shapes
from rltool.trainers.evaluation.evaluator import Evaluation
from rltool.trainers.evaluation.run_evaluator import weights_as_text
from rltool.trainers.evaluation.video import Clip
from rltool.trainers.meters import Averages
from rltool.trainers.metric_means import MetricMeans


class AgentTracker:
    """Follows an agent that plays those `rows` of the env, and writes into `run` if given one.

    `objective` picks the best checkpoint. `reduced` are the keys of `env.metrics`.
    """

    def __init__(
        self,
        agent: Any,
        rows: slice,
        run: RunDirectory | None,
        objective: Objective,
        reduced: Collection[str],
    ) -> None:
        self.agent, self.rows, self.run, self.objective = agent, rows, run, objective
        self.named_metrics = list(dict.fromkeys([objective.metric, *map(metric_name, reduced)]))
        self.averages, self.metric_means = Averages(), MetricMeans(self.named_metrics)
        self.evaluation: Evaluation | None = None
        self._held_out: dict[str, float] = {}  # An offline agent's, as of the latest evaluation.
        self.steps_to_learn: int = agent.learn_step
        self._learned_at = self._first_timestep = agent.timesteps
        self._evaluated_at: int | None = None
        self._best: dict[str, float] = {}  # The metrics of the evaluation that chose `best`.
        self._best_was_chosen_by = objective
        self.evaluations_since_best = 0
        self.best_weights: str | None = None  # They are kept here where no run keeps them.
        self.final_scores: dict[str, Any] = {}  # A finished run's replace the latest evaluation's.
        self._notices: set[str] = set()

    def start(self) -> None:
        """A run that goes on with another objective judges the weights that it has by that."""
        before, self._best_was_chosen_by = self._best_was_chosen_by, self.objective
        if before == self.objective or not self._best:
            return
        self._notice(
            f"The best checkpoint was chosen for {before}. From here on it is chosen for "
            f"{self.objective}."
        )
        if self._evaluated_at == self.agent.timesteps:
            self._consider_as_best()
        self.evaluations_since_best = 0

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
        own = [each for each in episodes if start <= each.row < stop]
        self.averages.add_episodes(own)
        for episode in own:
            self.metric_means.add(episode)

    def note_evaluation(self, result: Evaluation | None, clip: Clip | None) -> None:
        """Without a `result`, an offline agent is judged on its held-out episodes alone."""
        self._held_out = self.agent.held_out_metrics() if self.agent.is_offline else {}
        if clip is not None and self.run is not None:
            gif = clip.encode()
            self.run.log_gif(self.agent.timesteps, "eval/video", gif, clip.width, clip.height)
        self.evaluation, self._evaluated_at = result, self.agent.timesteps
        self.final_scores = {}
        self._consider_as_best()
        if self.evaluated_value is None:
            self._notice(
                f"No episode of an evaluation gave {printable(self.objective.metric)}, which is "
                "trainer.metric. Such an evaluation counts as worse than any other."
            )
        scores = {evaluation_tag(name): mean for name, mean in self.evaluated_metrics.items()}
        if result is not None:
            scores |= {f"eval/return/{name}": mean for name, mean in result.agent_returns.items()}
            scores["eval/return_std"] = result.std_return
        self.averages.add(scores)

    @property
    def evaluated_metrics(self) -> dict[str, float]:
        """The means of the latest evaluation, if there was one."""
        return (
            self._with_rates(self.evaluation.metrics) if self.evaluation else {}
        ) | self._held_out

    @property
    def evaluated_value(self) -> float | None:
        """The objective's metric in the latest evaluation."""
        return self.objective.value_in(self.evaluated_metrics)

    def _with_rates(self, means: dict[str, float]) -> dict[str, float]:
        """A rate that the env is known to give is 0 where every episode has failed."""
        return means | {name: means.get(name, 0.0) for name in self.metric_means.rates}

    def _consider_as_best(self) -> None:
        """Of equal ones, the later is kept."""
        value, best = self.evaluated_value, self.objective.value_in(self._best)
        is_better = not self._best or self.objective.is_better(value, than=best)
        self.evaluations_since_best = 0 if is_better else self.evaluations_since_best + 1
        if is_better or value == best:
            self._best = self.evaluated_metrics
            self.save("best")
            self.best_weights = None if self.run else weights_as_text(self.agent)

    def _notice(self, text: str) -> None:
        if text not in self._notices and self.agent.ranks.is_first:
            self._notices.add(text)
            logging.getLogger("rltool").warning("%s", text)

    def log(self, train_s: float) -> None:
        speed = {"time/train_s": train_s, "time/steps_per_s": self.steps_per_s(train_s)}
        metrics = self.averages.take() | self.metric_means.take() | speed
        metrics["train/updates"] = self.agent.updates
        for key in map(printable, self.metric_means.partial_flags()):
            self._notice(
                f"{key} is 1 or missing, and its mean leaves out the episodes that lack it. To "
                f"count those as 0, add {key}:sum to env.metrics."
            )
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
        summary: dict[str, Any] = {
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
            "training_return": self.averages.recent_return,
            "can_sample": all(isinstance(each.head, StochasticHead) for each in agent.policies),
            "best_return": self._best.get(RETURN),
            **self.objective.fields(),
            "metrics": self.evaluated_metrics,
            "best_metrics": self._best,
        } | self.final_scores
        for key in ("metrics", "best_metrics", "selection"):
            if summary.get(key):
                summary[key] = self._with_rates(summary[key])
        if not agent.is_offline:
            return summary
        for key in summary.keys() & {"metrics", "selection"}:
            summary[key] = summary[key] | self._held_out
        return summary | {"unit": "updates"}

    def state_dict(self) -> dict[str, Any]:
        """The tracker's state. The agent's is in `checkpoint`."""
        return {
            "steps_to_learn": self.steps_to_learn,
            "learned_at": self._learned_at,
            "first_timestep": self._first_timestep,
            "best": self._best,
            "best_weights": self.best_weights,
            "objective": self._best_was_chosen_by.fields(),
            "evaluated_at": self._evaluated_at,
            "metric_means": self.metric_means.state_dict(),
            "evaluations_since_best": self.evaluations_since_best,
            "evaluation": self.evaluation and asdict(self.evaluation),
            "averages": self.averages.state_dict(),
            "held_out": self._held_out,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps_to_learn, self._learned_at = state["steps_to_learn"], state["learned_at"]
        self._first_timestep, self._evaluated_at = (
            state["first_timestep"],
            state.get("evaluated_at"),
        )
        self._best_was_chosen_by = Objective.of(state.get("objective", {}))
        if "best" in state:
            self._best = state["best"]
            self.metric_means.load_state_dict(state["metric_means"])
        elif state["best_return"] is not None:  # The first release knew no other metric.
            self._best = {RETURN: state["best_return"]}
        self.best_weights, self._held_out = state.get("best_weights"), state.get("held_out", {})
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
