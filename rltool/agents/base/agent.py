"""What every algorithm assumes: what a collector calls, what `learn` works with, and its state."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np
import torch
from torch import Tensor

from rltool.agents.base import clones, saved_state
from rltool.agents.base.assembly import Assembly
from rltool.agents.base.learner import check_loss
from rltool.arrays import Array, Observation, to_device, to_numpy_together
from rltool.backends.trees import map_arrays
from rltool.errors import UsageError
from rltool.policy import Policy
from rltool.policy.critic_state import policy_part
from rltool.schedulers import Scheduler
from rltool.storage.checkpoints import Checkpoint

if TYPE_CHECKING:
    from rltool.envs import Step

Batch = TypeVar("Batch")
Store = Callable[[list[str], Sequence[Array]], None]


class Agent(Assembly):
    """Owns a policy, a memory and optimizers. It never sees an env, a logger or a config file.

    Each component is a class, or a mapping of `_target_` and arguments; a mapping without
    `_target_` changes the default's arguments. A memory, noise or scheduler may be an object too,
    and `models` gives a network object for each of `roles`. `recurrent` makes an LSTM the default.
    Of an observation space `Dict(policy=..., critic=...)`, the policy sees the first part alone.

    The constructor builds everything around the head that `choose_head` gives. A subclass's own
    constructor then adds networks, optimizers and compiled functions, in any order.
    """

    counters: ClassVar[tuple[str, ...]] = ("timesteps", "updates", "_learned_at", "_applied_rate")
    warm_up_timesteps = 0  # during which `act` may do more than run the actor

    # What a collector calls

    def use_action_masks(self, masked: bool) -> None:
        """A collector says whether its env gives masks, as the last part of each observation."""
        if masked == self.policy.masked:
            return
        if self.policy.masked or (self.memory.steps and "action_mask" not in self.memory):
            had, has = ("with", "none") if self.policy.masked else ("without", "them")
            raise UsageError(f"The agent has learned {had} action masks, and this env gives {has}.")
        self.policy.masked = True
        self.columns.add_observed(self.memory, "action_mask", (sum(self.actions.counts),), bool)

    def prepare(self, n_steps: int) -> None:
        """That many steps are about to be recorded."""

    def act(self, observation: Observation, first: Array) -> tuple[Array, ...]:
        return self.actor.act(observation, first)

    def record(
        self,
        observation: Observation,
        acted: tuple[Array, ...],
        step: "Step",
        store: Store | None = None,
    ) -> None:
        """Adds the transition to the memory; or where agents share one, hands it to `store`."""
        ends = step.reward, step.terminated, step.truncated, step.valid
        values = (*observation, *step.next_observation, *acted, *ends)
        if names := self.columns.of_extras:
            values = (*[step.extras[name] for name in names], *values)
        (store or self.memory.add_in_order)(self.columns.recorded, values)
        self.timesteps += step.timesteps

    def only_runs_actor(self) -> bool:
        """Whether, past the warm-up, a loop may do the work of `act` and `record` itself."""
        methods = (getattr(each, "__func__", None) for each in (self.act, self.record))
        return all(each in self._plain_methods for each in methods)

    _plain_methods: ClassVar[tuple[Any, ...]] = (act, record)

    def interrupt(self) -> None:
        """The running episodes will not go on: the next step comes from a fresh reset."""
        self.memory.mark_truncated()

    # What an algorithm's `learn` works with

    @property
    def observation_names(self) -> list[str]:
        return self.columns.observation

    @property
    def recorded_names(self) -> list[str]:
        return self.columns.recorded

    def check_collected(self) -> None:
        if not self.memory.steps:
            raise UsageError("The memory is empty: call collect_rollouts before each learn().")

    def advance_schedule(self) -> None:
        """Readies the optimizers. The rate is that of where the steps began, so never 0."""
        self.scheduler.advance(self._learned_at, self.budget)
        self._learned_at = self.timesteps
        self._apply_rate()
        for optimizer, _ in self.optimizers:
            optimizer.reclaim()

    def advance_noise(self) -> dict[str, float]:
        """Moves exploration along its schedule, and returns its metrics."""
        if (noise := self.actor.noise) is None:
            return {}
        noise.advance(self.timesteps, self.budget)
        return noise.metrics()

    def share_of_run(self, setting: str) -> float:
        """From 0 to 1, how much has been learned from. `setting` is what follows it, for errors."""
        if self.budget is None:
            raise UsageError(
                f"Outside a trainer, {setting} needs the run's length: set agent.budget."
            )
        return min(1.0, self._learned_at / self.budget)

    def update_scalers(self, read: Callable[[str], Tensor]) -> None:
        """Moves the encoders' statistics toward the steps that `read` gives of each column."""
        if self.policy.encoder.scalers:
            self.policy.encoder.update([*map(read, self.columns.observation)])
        if self.state_encoder is not None and self.state_encoder.scalers:
            self.state_encoder.update([*map(read, self.columns.of_critic)])

    def finish_epoch(self, results: Mapping[str, Any]) -> dict[str, Any]:
        """Counts an epoch's gradient steps, and returns the means of what they measured.

        Under `backend=cuda_graph` they stay tensors, unless the scheduler needs them.
        """
        losses = results["loss/total"]
        self.updates += len(losses)
        is_observed = type(self.scheduler).observe is not Scheduler.observe
        if type(losses) is Tensor and self._asked_backend == "cuda_graph" and not is_observed:
            means = {name: values.mean() for name, values in results.items()}
        else:
            if type(losses) is Tensor:
                results = dict(zip(results, to_numpy_together([*results.values()]), strict=True))
            means = {name: sum(values.tolist()) / len(values) for name, values in results.items()}
            if not math.isfinite(means["loss/total"]):
                usable = self.default_components(self.observations)["preprocessor"]
                could_scale_more = not all(self.components.scalers[role] for role in usable)
                check_loss(means["loss/total"], self.timesteps, could_scale_more)
        if is_observed:
            self.scheduler.observe(means)
            self._apply_rate()
        means["train/learning_rate"] = self._applied_rate
        return means

    def for_backend(self, batch: Batch) -> Batch:
        """A compiled function's outputs are of its first array's kind, so a GPU's stay there."""
        if self._asked_backend != "cuda_graph":
            return batch
        return map_arrays(lambda array: to_device(array, self.device), batch)

    def _apply_rate(self) -> None:
        if self.scheduler.rate != self._applied_rate:
            self._applied_rate = self.scheduler.rate
            for optimizer, proportion in self.optimizers:
                optimizer.learning_rate.fill_(self._applied_rate * proportion)

    def as_tensors(self, observations: Any, for_critic: bool = False) -> tuple[Tensor, ...]:
        """A raw observation, or a batch, as the policy's encoder takes it, or the critics'."""
        if for_critic and self.critic_input and self.critic_input.states:
            if policy_part(observations) is observations:
                raise UsageError('The critic needs its state: {"policy": ..., "critic": ...}.')
            parts, _ = self.critic_input.states.split(observations["critic"])
        else:
            parts, _ = self.observations.split(policy_part(observations))
        return tuple(torch.tensor(np.array(part), device=self.device) for part in parts)

    # State

    @property
    def policies(self) -> list[Policy]:
        return [self.policy]

    def check_fits(self, checkpoint: Checkpoint) -> None:
        if clones.is_clone_for(type(self), checkpoint.description):
            clones.policy_state_for(self, checkpoint)
        else:
            saved_state.check_learned_fit(self, self.observations, checkpoint)

    def take_learned(self, checkpoint: Checkpoint) -> None:
        if clones.is_clone_for(type(self), checkpoint.description):
            self.take_clone(clones.policy_state_for(self, checkpoint))
        else:
            saved_state.load_learned(self, checkpoint)
        if checkpoint.description["policy"]["masked"] and not self.timesteps:
            self.use_action_masks(True)

    def take_clone(self, policy_state: dict[str, Tensor]) -> None:
        self.policy.load_state_dict(policy_state)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"policy": self.policy.describe()}

    def state_dict(self) -> dict[str, Any]:
        """All that training changes, but for the memories, which have their own."""
        parts = saved_state.stateful_parts(self).items()
        return {name: part.state_dict() for name, part in parts} | {
            "counters": {name: getattr(self, name) for name in self.counters},
            "generator": self.generator.bit_generator.state,
            "episodes": self.episode_state,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Takes what `state_dict` gave: in place, since captured functions hold the tensors."""
        state = self.upgraded_state(state)
        for name, part in saved_state.stateful_parts(self).items():
            part.load_state_dict(state[name])
        vars(self).update({name: state["counters"][name] for name in self.counters})
        self.generator.bit_generator.state = state["generator"]
        for name, tensor in self.episode_state.items():
            tensor.copy_(state["episodes"][name])

    def upgraded_state(self, state: dict[str, Any]) -> dict[str, Any]:
        """Format 1 has a memory here too, unless its attribute's name ended in memory."""
        return {
            name: part for name, part in state.items() if vars(self).get(name) not in self.memories
        }
