"""Fits agents to an env, each on its scope: a slice of the env's copies."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from rltool.agents import Agent
from rltool.agents.teams import check_kind
from rltool.envs import BatchedEnv
from rltool.envs.groups import Group, describe_spaces
from rltool.envs.teams import TeamEnv
from rltool.errors import UsageError
from rltool.policy.critic_state import split_layout
from rltool.policy.dispatch import PlayerRows, as_one_player
from rltool.settings import Count, convert


def rows_of(agents: Sequence[Any]) -> list[slice]:
    ends = accumulate(agent.num_envs for agent in agents)
    return [slice(end - agent.num_envs, end) for agent, end in zip(agents, ends, strict=True)]


def check_scopes(scopes: Any, agents: int, num_envs: int) -> list[int]:
    """How many envs each agent has: those given, or by default an equal split."""
    if scopes is None:
        if num_envs % agents:
            raise UsageError(
                f"{num_envs} envs cannot be split equally among {agents} agents. Give each its "
                f"scope, or use a multiple of {agents} envs."
            )
        return [num_envs // agents] * agents
    scopes = convert(scopes, list[Count], "scopes")
    if len(scopes) != agents or sum(scopes) != num_envs:
        raise UsageError(
            f"The scopes {scopes} must be one count for each of the {agents} agents, and add up "
            f"to the env's {num_envs} copies."
        )
    return scopes


def check_fit(agents: Sequence[Any], env: BatchedEnv, scopes: Any = None) -> None:
    """Without `scopes`, those that the agents were made for serve if they add up."""
    if len({id(agent) for agent in agents}) < len(agents):
        raise UsageError("An agent is listed twice. List it once, with a larger scope.")
    if len(agents) > 1 and env.is_team:
        raise UsageError("Scopes are for envs of one agent. Give a multi-agent env one team.")
    for agent in agents:
        check_kind(type(agent), env.groups)
        if isinstance(env, TeamEnv):
            _check_team(agent, env)
        else:
            _check_spaces(agent, env.groups[0])
    made_for = [agent.num_envs for agent in agents]
    if scopes is not None or sum(made_for) != env.num_envs:
        for agent, scope in zip(
            agents, check_scopes(scopes, len(agents), env.num_envs), strict=True
        ):
            if agent.num_envs != scope:
                whose = "env" if len(agents) == 1 else f"scope of {type(agent).__name__}"
                raise UsageError(
                    f"The {whose} has {scope} copies, and the agent was made for {agent.num_envs}. "
                    f"Make the agent with num_envs={scope}."
                )
    for sharers in by_memory(agents):
        _check_memory(sharers)


def ask_env_for_needs(agents: Sequence[Any], env: Any) -> None:
    """From its next reset on, the env gives what the agents learn from beside their rewards."""
    if env.is_team:
        env.gives_state = agents[0].state_space is not None
    for agent in agents:
        for name, shape in agent.watched_info.items():
            env.watch(name, shape)
        for memory in agent.memories:
            memory.use_env(env)


def joint_player(players: Sequence[Any], env: BatchedEnv) -> Any:
    """Its `act` and `record` serve all the players, each on as many copies as its `num_envs`."""
    if env.is_team:
        return players[0]  # A team hands out its rows itself.
    scopes = zip(players, rows_of(players), strict=True)
    return as_one_player([PlayerRows(player, 0, rows) for player, rows in scopes], env)


def by_memory(agents: Sequence[Any]) -> list[list[Any]]:
    """The agents of each memory."""
    sharers: dict[int, list[Any]] = {}
    for agent in agents:
        if isinstance(agent, Agent) and agent.memories:  # A team's are its members' own.
            sharers.setdefault(id(agent.memory), []).append(agent)
    return list(sharers.values())


def _check_memory(sharers: Sequence[Any]) -> None:
    if len(sharers) > 1 and not all(agent.can_share_memory for agent in sharers):
        raise UsageError("Only off-policy agents can share a memory. Give each agent its own.")
    has, needed = sharers[0].memory.num_envs, sum(agent.num_envs for agent in sharers)
    if has != needed:
        raise UsageError(
            f"The memory is for {has} envs, and the agents that fill it have {needed} in all. "
            f"Make it with num_envs={needed}."
        )


def _check_spaces(agent: Any, group: Group) -> None:
    observations, states = split_layout(group.observations)
    pairs: list[tuple[str, Any, Any]] = [
        ("observations", agent.observations, observations),
        ("actions", agent.actions.layout, group.actions.layout),
    ]
    if agent.critic_states is not None:
        pairs.append(("a critic's state", agent.critic_states, states))
    for role, ours, theirs in pairs:
        if theirs is None or not ours.fits(theirs):
            raise UsageError(
                f"The agent was made for {role} of {ours}, and the env has {theirs}. For a vector "
                "env, make the agent from single_observation_space and single_action_space."
            )


def _check_team(agent: Any, env: TeamEnv) -> None:
    ours, theirs = describe_spaces(agent.groups), describe_spaces(env.groups)
    if ours != theirs:
        raise UsageError(f"The team was made for {ours}.\nThe env has {theirs}.")
    if agent.state_space is not None and agent.state_space != env.state_space:
        raise UsageError(
            f"The critics were made for a state of {agent.state_space}, and the env has "
            f"{env.state_space}. Pass state_space=env.state_space."
        )
