"""A policy: encoder, network and head, which a checkpoint can describe and build again."""

from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from rltool.arrays import torch_dtype
from rltool.errors import UsageError
from rltool.models import Head
from rltool.models.modes import set_resting_mode
from rltool.models.recurrent import carry_size_of, run_network
from rltool.policy.encoder import Encoder, InputForm, StateEncoder
from rltool.policy.networks import NETWORK_ARGUMENTS, Source, form_for, make_network
from rltool.spaces import ActionCodec, Layout
from rltool.spaces.treatment import VERSION_1, choose_treatments
from rltool.storage import Recipe

# What a policy remembers between steps: nothing, a recurrent state, or the latest frames.
Carry = tuple[Tensor, ...]


class Policy(nn.Module):
    """An observation is a tensor for each leaf of the space, and then the action mask if any.

    `extra_outputs` are outputs of the network that the head does not take: a shared value.
    """

    def __init__(
        self,
        observations: Layout,
        head: Head,
        model: Source,
        scaler: Recipe | None = None,
        *,
        role: str = "policy",
        form: InputForm | None = None,
        extra_outputs: int = 0,
        history_len: int = 1,
    ) -> None:
        super().__init__()
        self.observations, self.actions = observations, head.actions
        self.head: Any = head  # each agent knows which kind it chose
        self.masked = False  # whether it is trained with action masks
        self._form, self._history_len = form or form_for(model), history_len
        self._description = {
            "observations": observations.description,
            "treatments": [leaf.treatment for leaf in observations.leaves],
            "actions": head.actions.layout.description,
            "model": model.describe() if isinstance(model, Recipe) else None,
            "head": head.describe(),
            "scaler": scaler and scaler.describe(),
            "role": role,
            "form": self._form,
            "extra_outputs": extra_outputs,
            "history_len": history_len,
        }
        self.encoder: Any = (
            StateEncoder(observations)
            if self._form == "state"
            else Encoder(observations, scaler, self._form == "images", history_len)
        )
        self.network = self.build_network(model, role, head.size + extra_outputs)
        self.carry_size = carry_size_of(self.network)
        set_resting_mode(self)

    def describe(self) -> dict[str, Any]:
        return self._description | {"masked": self.masked}

    @classmethod
    def from_description(
        cls, description: dict[str, Any], network: nn.Module | None = None
    ) -> "Policy":
        if network is None and description["model"] is None:
            raise UsageError(
                "This policy's network was given to the agent as an object, so the checkpoint "
                "holds only its weights. Build another like it: load_policy(path, network=...)."
            )
        actions, scaler = ActionCodec(Layout(description["actions"])), description["scaler"]
        policy = cls(
            described_observations(description),
            Recipe.of(description["head"], "head", leading=1).build(actions),
            model_recipe(description["model"]) if network is None else network,
            scaler and Recipe.of(scaler, "preprocessor.observations", leading=1),
            role=description.get("role", "policy"),
            **{key: description[key] for key in ("form", "extra_outputs", "history_len")},
        )
        policy.masked = description["masked"]
        return policy

    def build_network(self, model: Source, role: str, outputs: int) -> nn.Module:
        return make_network(model, role, outputs, self.encoder)

    def legal(self, observation: Sequence[Tensor]) -> Tensor | None:
        return observation[-1] if len(observation) > len(self.observations.leaves) else None

    def best_value(self, output: Tensor, observation: Sequence[Tensor]) -> Tensor:
        """Where the head gives action values, that of the best legal action."""
        values = self.head(output)
        return values.gather(-1, self.head.best(values, self.legal(observation))).squeeze(-1)

    def initial_carry(self, rows: int) -> Carry:
        device = next(self.parameters()).device
        if self._history_len > 1:
            leaf = self.observations.leaves[0]
            shape, dtype = (rows, *leaf.shape, self._history_len), torch_dtype(leaf.stored_dtype)
            return (torch.zeros(shape, dtype=dtype, device=device),)
        return (torch.zeros(rows, self.carry_size, device=device),) if self.carry_size else ()

    def act(
        self,
        observation: Sequence[Tensor],
        carry: Carry,
        first: Tensor,
        noise: Tensor,
        extras: Collection[str] = (),
    ) -> tuple[Tensor, Carry, dict[str, Tensor]]:
        """The action, the next carry, and those `extras` that an agent stores beside them."""
        legal, found = self.legal(observation), {"first": first}
        if self._history_len > 1:
            observation = carry = (_pushed(carry[0], observation[0], first),)
        state = carry[0] if self.carry_size else None
        output, next_state = run_network(
            self.network, self.encoder(observation), first[None], state
        )
        if state is not None:
            found["carry"], carry = state.clone(), (next_state,)
        if output.shape[1] > self.head.size:
            found["value"], output = output[:, -1], output[:, : self.head.size]
        elif "value" in extras:
            found["value"] = self.best_value(output, observation)
        action = self.head.act(output, noise, legal)
        if "log_prob" in extras:
            found["log_prob"] = self.head.assess(output, action, legal)[0]
        return action, carry, {name: found[name] for name in extras}


def described_observations(description: dict[str, Any]) -> Layout:
    """Those of a described policy. Format version 1 had one rule, and so stored no treatments."""
    layout = Layout(description["observations"])
    treatments = description.get("treatments")
    return layout.treated(treatments or choose_treatments(layout.leaves, VERSION_1, True))


def model_recipe(spec: Any) -> Recipe:
    return Recipe.of(spec, "model", **NETWORK_ARGUMENTS)


def _pushed(history: Tensor, frame: Tensor, first: Tensor) -> Tensor:
    """The history with the frame at its end, and zeros for the time before the episode."""
    earlier = history[..., 1:].masked_fill(first.reshape(-1, *[1] * frame.ndim), 0)
    return torch.cat([earlier, frame[..., None]], -1)
