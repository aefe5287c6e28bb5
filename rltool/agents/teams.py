"""Independent PPO, de Witt et al. 2020, https://arxiv.org/abs/2011.09533, and multi-agent PPO,
Yu et al. 2021, https://arxiv.org/abs/2103.01955

Each agent of a multi-agent env is rows of a PPO, and sees the others as part of its env. MAPPO
differs in the critic alone, which sees the env's state. As in Yu et al.'s agent-specific state,
the agent's own observation is added; where agents share a critic, so is the agent's number.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any, ClassVar

import numpy as np
from gymnasium import Space, spaces

from rltool.agents.base.components import KINDS, setting_of
from rltool.agents.base.learner import Learner, fitting_agents, refusal_of_team
from rltool.agents.base.sharing import share_out
from rltool.agents.ppo import NOT_PLAYED, PPO, PPOSettings
from rltool.arrays import Observation, like
from rltool.envs.adapters.critic_state import with_critic
from rltool.envs.groups import Group, Spaces, groups_of, places_in
from rltool.envs.steps import WAITS, TeamStep
from rltool.errors import UsageError
from rltool.memories import RandomMemory
from rltool.policy import Policy
from rltool.policy.critic_state import split_layout, state_extras
from rltool.policy.dispatch import Dispatcher, JointAction, PlayerRows, join_rows
from rltool.policy.shipping.restoring import is_team, split_team
from rltool.seeding import derive_seed
from rltool.settings import Count, convert
from rltool.spaces import ActionCodec, Layout
from rltool.storage.checkpoints import Checkpoint

_FOR_EACH_PPO = {*KINDS, "recurrent", "device", "backend", "precision"}


@dataclass(kw_only=True)
class IPPOSettings(PPOSettings):
    share_parameters: bool | None = None
    """Whether agents with equal spaces are one PPO. By default unless given their own parts."""


class IPPO(Learner):
    """The spaces are dicts by agent, as a wrapped env's are. So are `models` and `memories`, whose
    items are what one PPO takes as `models` and `memory`. Other arguments are PPO's.

    A timestep is one step of one env, however many agents act in it.
    """

    Settings: ClassVar[type[IPPOSettings]] = IPPOSettings
    default_num_envs = PPO.default_num_envs
    env_attributes = ("state_space",)
    can_be_data_parallel = True

    @classmethod
    def refusal(cls, observations: Layout, actions: ActionCodec) -> UsageError:
        return UsageError(
            f"{cls.__name__} trains the agents of a multi-agent env, and this env has one agent.\n"
            + fitting_agents(split_layout(observations).policy, actions)
        )

    def __init__(
        self,
        observation_space: Spaces,
        action_space: Spaces,
        *,
        state_space: Space[Any] | None = None,
        num_envs: int = 1,
        models: Mapping[Any, Any] | None = None,
        memories: Mapping[Any, RandomMemory] | None = None,
        seed: int | None = None,
        **options: Any,
    ) -> None:
        if isinstance(observation_space, Space) and isinstance(action_space, Space):
            actions = ActionCodec(Layout.of(action_space, "action"))
            raise self.refusal(Layout.of(observation_space, "observation"), actions)
        by_agent = isinstance(observation_space, Mapping) and isinstance(action_space, Mapping)
        if not by_agent or {*observation_space} != {*action_space}:
            raise UsageError(
                f"{type(self).__name__} takes both spaces as dicts of the same agents."
            )
        if isinstance(options.get("memory"), RandomMemory):
            raise UsageError("A team has several memories: give them as memories={agent: memory}.")
        parts = {name: options.pop(name) for name in _FOR_EACH_PPO & options.keys()}
        self.settings = settings = self.Settings.of(options)
        super().__init__(seed)
        self.num_envs = convert(num_envs, Count, "num_envs")
        self.groups = groups_of(observation_space, action_space)
        if any(split_layout(group.observations).critic for group in self.groups):
            raise UsageError(
                "In a team, an observation cannot be Dict(policy=..., critic=...). Give the "
                "critic's part from the env's state(), and use agent=mappo."
            )
        self._places = places_in(self.groups, self.num_envs)
        self.sees_state = bool(settings.asymmetric_critic)
        self.state_space = state_space if self.sees_state else None
        joined = spaces.Tuple([observation_space[name] for name in self._places])
        state = joined if state_space is None else state_space

        memory = next(iter(memories.values())) if memories else parts.get("memory")
        size = (memory if isinstance(memory, Mapping) else {}).get("memory_size")
        size = size or setting_of(memory, "memory_size")
        self.learn_step = settings.learn_step or size or PPO.usual_learn_step(self.num_envs)
        arguments: dict[str, Any] = asdict(settings) | parts | {"learn_step": self.learn_step}
        self._members = share_out(self.groups, arguments.pop("share_parameters"), models, memories)
        self.ppos: list[PPO] = []
        players = []
        for index, members in enumerate(self._members):
            name, own = members[0], dict(arguments)
            seen = observation_space[name]
            if self.sees_state:
                numbers = [spaces.Discrete(len(members))] * (len(members) > 1)
                seen = with_critic(seen, spaces.Tuple([state, seen, *numbers]))
            own |= {"memory": memories[name]} if memories else {}
            ppo = PPO(
                seen,
                action_space[name],
                num_envs=len(members) * self.num_envs,
                models=models and models[name],
                seed=derive_seed(self.seed, "team", index),
                **own,
            )
            arguments["device"] = ppo.device  # one for all
            ppo.may_wait = True
            self.ppos.append(ppo)
            place = self._places[name]
            rows = slice(place.rows.start, place.rows.start + ppo.num_envs)
            players.append(PlayerRows(ppo, place.group, rows))
        self._dispatcher = Dispatcher(players)
        first = self.ppos[0]
        self.device, self.backend, self.recurrent = first.device, first.backend, first.recurrent

    @property
    def agents(self) -> dict[Any, PPO]:
        """For each agent of the env, the PPO that plays it."""
        pairs = zip(self._members, self.ppos, strict=True)
        return {name: ppo for members, ppo in pairs for name in members}

    @property
    def policy(self) -> dict[Any, Policy]:
        return {name: ppo.policy for name, ppo in self.agents.items()}

    @property
    def policies(self) -> list[Policy]:
        return [ppo.policy for ppo in self.ppos]

    @property
    def memories(self) -> list[RandomMemory]:
        return [ppo.memory for ppo in self.ppos]

    # What a collector calls

    def use_action_masks(self, masked: list[bool]) -> None:
        for each in self._dispatcher.players:
            each.player.use_action_masks(masked[each.group])

    def interrupt(self) -> None:
        for ppo in self.ppos:
            ppo.interrupt()

    def prepare(self, n_steps: int) -> None:
        for ppo in self.ppos:
            ppo.prepare(n_steps)

    def act(self, observation: Any, first: Any) -> JointAction:
        return self._dispatcher.act(observation, first)

    def record(self, observation: Any, acted: JointAction, step: TeamStep) -> None:
        steps = step.groups
        if WAITS in steps[0].extras:
            pairs = zip(self._dispatcher.players, acted.acted, strict=True)
            marked = [_marked(own, steps[at.group].extras[WAITS][at.rows]) for at, own in pairs]
            acted = acted._replace(acted=marked)
        if self.sees_state:
            before = self._critic_states(step.state, observation)
            after = self._critic_states(step.next_state, [each.next_observation for each in steps])
            steps = [
                each._replace(extras=state_extras(state, next_state))
                for each, state, next_state in zip(steps, before, after, strict=True)
            ]
        self._dispatcher.record(observation, acted, steps)
        self.timesteps += step.timesteps

    def _critic_states(self, state: Observation, observation: Any) -> list[Observation]:
        """For each group's rows: the env's state, the agent's own observation, and its number."""
        pairs = zip(self.groups, observation, strict=True)
        own = [parts[: len(group.observations.leaves)] for group, parts in pairs]  # less any mask
        if self.state_space is None:
            places = self._places.values()
            state = tuple(part[place.rows] for place in places for part in own[place.group])
        states = []
        for group, seen in zip(self.groups, own, strict=True):
            count = len(group.members)
            numbers = like(np.arange(count).repeat(self.num_envs), seen[0])
            states.append((*(join_rows([part] * count) for part in state), *seen, numbers))
        return states

    def learn(self) -> dict[str, float]:
        """Returns each metric's mean over the PPOs."""
        measured = defaultdict(list)
        for ppo in self.ppos:
            ppo.timesteps, ppo.budget = self.timesteps, self.budget  # which its schedule follows
            for name, value in ppo.learn().items():
                measured[name].append(value)
        self.updates = sum(ppo.updates for ppo in self.ppos)
        return {name: fmean(values) for name, values in measured.items()}

    # State

    def describe(self) -> dict[str, Any]:
        pairs = zip(self._members, self.ppos, strict=True)
        team = [{"members": members, "policy": ppo.policy.describe()} for members, ppo in pairs]
        return super().describe() | {"team": team}

    def state_dict(self) -> dict[str, Any]:
        """All that training changes, but for the PPOs' memories."""
        counters = {"timesteps": self.timesteps, "updates": self.updates}
        return {"team": [ppo.state_dict() for ppo in self.ppos], "counters": counters}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for ppo, own in zip(self.ppos, state["team"], strict=True):
            ppo.load_state_dict(own)
        self.timesteps, self.updates = (state["counters"][key] for key in ("timesteps", "updates"))

    def check_fits(self, checkpoint: Checkpoint) -> None:
        parts = split_team(checkpoint) if is_team(checkpoint) else []
        if (saved := [part.members for part in parts]) != self._members:
            raise UsageError(
                f"{checkpoint.path} has networks for {saved or 'one agent'}, and this "
                f"{type(self).__name__} for {self._members}."
            )
        for ppo, part in zip(self.ppos, parts, strict=True):
            ppo.check_fits(part.checkpoint)

    def take_learned(self, checkpoint: Checkpoint) -> None:
        for ppo, part in zip(self.ppos, split_team(checkpoint), strict=True):
            ppo.take_learned(part.checkpoint)


def _marked(acted: tuple[Any, ...], waits: np.ndarray) -> tuple[Any, ...]:
    """What `act` gave, with `NOT_PLAYED` as the log-probability in the rows that waited."""
    action, log_prob, *rest = acted
    return action, np.where(waits, np.float32(NOT_PLAYED), log_prob), *rest


@dataclass(kw_only=True)
class MAPPOSettings(IPPOSettings):
    asymmetric_critic: bool | None = True


class MAPPO(IPPO):
    """IPPO whose critics see `state()`, or without a `state_space` all observations joined."""

    Settings = MAPPOSettings


def check_kind(algorithm: type, groups: Sequence[Group]) -> None:
    """Refuses an algorithm for teams on an env of one agent, and any other on a team's env."""
    first = groups[0]
    if issubclass(algorithm, IPPO):
        if not first.is_of_team:
            raise algorithm.refusal(first.observations, first.actions)
    elif first.is_of_team:
        raise refusal_of_team(algorithm)


def algorithm_of_policies(algorithm: type) -> Any:
    """The one whose models, memories and other components `algorithm` takes."""
    return PPO if issubclass(algorithm, IPPO) else algorithm
