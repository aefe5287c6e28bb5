"""The same loop, with the agents learning at the same time."""

from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from rltool.agents.base.ranks import Ranks
from rltool.errors import UsageError
from rltool.rollouts.scopes import by_memory
from rltool.trainers.agent_tracker import AgentTracker
from rltool.trainers.sequential import SequentialTrainer


class ParallelTrainer(SequentialTrainer):
    """Runs the `learn` calls that are due together in threads. The results are the same."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        if Ranks().count > 1:
            raise UsageError(
                "Ranks must exchange gradients in one order, which threads would not keep. Under "
                "torchrun, use SequentialTrainer (trainer=sequential)."
            )
        super().__init__(*arguments, **options)
        if any(len(sharers) > 1 for sharers in by_memory(self.agents)):
            raise UsageError(
                "ParallelTrainer's agents learn at the same time, so they cannot share a memory. "
                "Give each its own, or use SequentialTrainer."
            )

    def train(self) -> Any:
        with ThreadPoolExecutor(len(self.agents), "rltool-learn") as self._threads:
            return super().train()

    def _learn(self, due: list[AgentTracker]) -> None:
        # A first update loads the kernels and captures the step, which is best done alone.
        if len(due) < 2 or not all(each.agent.updates for each in due):
            super()._learn(due)
            return
        others = [self._threads.submit(each.learn) for each in due[1:]]
        try:
            due[0].learn()
        finally:
            wait(others)
        for other in others:
            other.result()
