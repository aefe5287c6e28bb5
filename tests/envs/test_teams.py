import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

pytest.importorskip("mpe2")

from mpe2 import simple_speaker_listener_v4, simple_spread_v4

from rltool.envs import wrap_env
from rltool.envs.adapters.bidexhands import load_bidexhands_env
from rltool.errors import UsageError
from rltool.seeding import derive_seed
from tests.envs.fakes import Counter, Picky
from tests.envs.team_fakes import Hands, Team, TeamWithState, Turns


def play(env, steps, action=0):
    """Each step with the observation that it began from."""
    rows = [len(group.members) * env.num_envs for group in env.groups]
    actions = [np.full((count, 1), action) for count in rows]
    return [(env.observation, env.step(actions)) for _ in range(steps)]


def started(*envs, state=False):
    env = wrap_env(list(envs))
    env.gives_state = state
    env.reset(0)
    return env


@pytest.mark.parametrize("reuse", [False, True])
def test_only_real_transitions_are_valid_and_ends_keep_their_kind(reuse):
    def make():
        return TeamWithState(short=Counter(2, reuse=reuse), long=Counter(3, "truncated", reuse))

    played = play(started(make(), make(), state=True), 6)

    def transitions(group):
        rows = [(seen[group], step.groups[group]) for seen, step in played]
        return [
            (seen[0][1, 0], step.next_observation[0][1, 0], step.terminated[1], step.truncated[1])
            for seen, step in rows
            if step.valid[1]
        ]

    assert transitions(0) == [(0, 1, False, False), (1, 2, True, False)] * 2
    assert transitions(1) == [(0, 1, False, False), (1, 2, False, False), (2, 3, False, True)] * 2
    states = [(step.state[0][1, 0], step.next_state[0][1, 0]) for _, step in played]
    assert states == [(0, 1), (1, 2), (2, 3)] * 2
    assert [step.timesteps for _, step in played] == [2] * 6
    episode = played[2][1].episodes[1]
    assert (episode.row, episode.length, episode.score) == (1, 3, 4.5)
    assert (episode.scores, episode.numbers) == ({"short": 3, "long": 6}, {"long/count": 3})


def test_one_envs_reset_leaves_the_others_running():
    early = Counter(3)
    early.length = 1
    env = started(Team(a=Counter(3), b=Counter(3)), Team(a=early, b=Counter(3)))
    play(env, 1)
    assert env.first[0].tolist() == [False, True, False, False]
    env = started(Team(a=Counter(3)), Team(a=early))
    play(env, 1)
    assert (env.observation[0][0].tolist(), env.done.tolist()) == ([[1], [0]], [False, True])


def test_an_agent_that_the_env_goes_on_listing_has_left_all_the_same():
    class Lingering(Team):
        def step(self, actions):
            result = super().step(actions)
            self.agents = list(self.possible_agents)
            return *result[:2], {n: e.count >= e.length for n, e in self.envs.items()}, *result[3:]

    played = play(started(Lingering()), 4)
    assert [step.groups[0].valid[0] for _, step in played] == [True, True, False, True]


@pytest.mark.parametrize("make", [simple_spread_v4.parallel_env, simple_spread_v4.env])
def test_mpe2_gives_the_returns_that_it_gives_by_itself(make):
    env = started(make())
    own = simple_spread_v4.parallel_env()
    own.reset(seed=derive_seed(0, "env", 0))
    rewards = [own.step(dict.fromkeys(own.agents, 2))[1]["agent_1"] for _ in range(25)]
    last = play(env, 25, action=2)[-1][1]
    assert last.episodes[0].scores["agent_1"] == pytest.approx(sum(rewards))
    assert (last.groups[0].truncated.all(), last.groups[0].terminated.any()) == (True, False)
    assert (env.time_limit, env.state_space.shape) == (25, (54,))


def test_unequal_spaces_make_groups():
    env = started(*(simple_speaker_listener_v4.parallel_env() for _ in range(2)))
    assert [group.members for group in env.groups] == [["speaker_0"], ["listener_0"]]
    assert [parts[0].shape for parts in play(env, 1)[0][0]] == [(2, 3), (2, 11)]


def test_a_game_of_turns_masks_only_whoever_is_to_move():
    env = started(Turns())
    assert env.observation[0][-1].tolist() == [[False, True], [True, True]]
    assert play(env, 4, action=1)[-1][1].episodes[0].scores == {"x": 1, "o": -1}


class Faulty(Counter):
    def __init__(self, **fault):
        super().__init__()
        self.fault = fault

    def step(self, action):
        observation, reward, *rest = super().step(action)
        if self.fault.get("raises"):
            raise KeyError("mine")
        return self.fault.get("observation", observation), self.fault.get("reward", reward), *rest


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"observation": np.float32([np.nan])}, "NaN .* in obs of b in env 1 at step 1"),
        ({"reward": np.inf}, "in the reward of b in env 1 at step 1"),
        ({"reward": "much"}, "reward of b in env 1 at step 1 must be one number"),
        ({"observation": np.zeros(3)}, r"of b in env 1 at step 1: obs must be .* shape \(1,\)"),
    ],
)
def test_a_fault_names_the_agent_the_env_and_the_step(fault, message):
    env = started(Team(a=Counter(), b=Counter()), Team(a=Counter(), b=Faulty(**fault)))
    with pytest.raises(UsageError, match=message):
        play(env, 1)


def test_the_users_own_error_passes_with_the_envs_index():
    with pytest.raises(KeyError, match="Raised by env 1 at step 1"):
        play(started(Team(a=Counter()), Team(a=Faulty(raises=True))), 1)


@pytest.mark.parametrize("make", [lambda: Team(a=Counter(), b=Picky()), Turns])
def test_a_snapshot_goes_on_exactly_in_another_env(make):
    def rest_of(env):
        for _ in range(7):
            seen = [parts[-1] for parts in env.observation]
            step = env.step([(len(x.T) - 1 - x[:, ::-1].argmax(1))[:, None] for x in seen])
            yield [x.tolist() for x in seen], step.episodes

    env, other = started(make(), make()), wrap_env([make(), make()])
    list(rest_of(env))
    other.restore(env.snapshot())
    assert list(rest_of(other)) == list(rest_of(env))


def test_a_snapshot_of_another_team_is_refused():
    data = started(Team(a=Counter(), b=Counter())).snapshot()
    with pytest.raises(UsageError, match=r"snapshot is of 1 x a, b: .* this env is 1 x a, c: "):
        started(Team(a=Counter(), c=Counter())).restore(data)


def test_a_team_that_turns_a_snapshot_down_is_left_as_it_was():
    data, env = started(Team()).snapshot(), started(Team())
    play(env, 1)
    env.snapshots.is_on = False
    assert not env.restore(data)
    assert [episode.length for _, step in play(env, 2) for episode in step.episodes] == [3]


@pytest.mark.parametrize(
    ("make", "rewards", "scores"),
    [
        (lambda: Counter(2), [2, 2], {}),
        (
            lambda: Team(a=Counter(2), b=Counter(2)),
            {"a": [2, 2], "b": [2, 2]},
            {"a": 3, "b": 3},
        ),
    ],
)
def test_one_agent_and_a_team_are_played_by_the_same_code(make, rewards, scores):
    env = wrap_env([make(), make()])
    env.reset(0)
    actions = [np.zeros((len(first), 1), int) for first in env.by_group(env.first)]
    step = [env.step(env.from_groups(actions)) for _ in range(2)][-1]
    np.testing.assert_equal(env.transition_of(step)[1], rewards)
    assert [group.terminated.all() for group in step.groups] == [True]
    assert [(episode.score, episode.scores) for episode in step.episodes] == [(3, scores)] * 2


def test_an_env_that_pickling_would_rebuild_gives_no_snapshot():
    env = started(simple_spread_v4.parallel_env())
    assert env.snapshot() is None
    assert "constructor's arguments" in env.why_no_snapshot


def test_bidexhands_counts_no_step_that_it_spends_on_a_reset():
    env = wrap_env(Hands(2))
    env.gives_state = True
    env.reset()
    played = [(env.observation, env.step([torch.zeros(2, 1), torch.zeros(2, 2)])) for _ in range(7)]
    progress = [
        (seen[1][0][0, 1].item(), step.groups[1].next_observation[0][0, 1].item())
        for seen, step in played
        if step.groups[1].valid[0]
    ]
    assert progress == [(1, 2), (2, 3), (3, 4)] * 2
    assert [step.timesteps for _, step in played] == [2, 2, 2, 0, 2, 2, 2]
    last = played[-1][1]
    assert (last.groups[0].truncated.all(), last.groups[0].terminated.any()) == (True, False)
    assert (last.next_state[0][0, 1:].tolist(), last.episodes[0].length) == ([4, 7], 3)
    assert env.snapshot() is None


def test_the_loader_passes_its_settings_as_the_command_line_that_bidexhands_reads(
    tmp_path, monkeypatch
):
    def parse_task(arguments, *configs):
        return None, (arguments.task_type, " ".join(arguments.words), Path.cwd())

    modules = {
        "isaacgym": {},
        "bidexhands": {"__path__": [tmp_path]},
        "bidexhands.utils.config": {
            "get_args": lambda: SimpleNamespace(words=sys.argv[1:]),
            "load_cfg": lambda arguments: ({}, {}, "logs"),
            "parse_sim_params": lambda *configs: None,
        },
        "bidexhands.utils.parse_task": {"parse_task": parse_task},
        "bidexhands.utils.process_marl": {"get_AgentIndex": lambda config: []},
    }
    for name, contents in modules.items():
        monkeypatch.setitem(sys.modules, name, SimpleNamespace(__spec__=None, **contents))
    before = list(sys.argv), Path.cwd()
    words = "--task ShadowHandOver --headless --algo mappo --num_envs 8"
    assert load_bidexhands_env("ShadowHandOver", 8) == ("MultiAgent", words, tmp_path)
    assert (sys.argv, Path.cwd()) == before


def test_a_missing_simulator_is_named_with_where_to_get_it():
    with pytest.raises(UsageError, match="PKU-MARL/DexterousHands"):
        load_bidexhands_env(task_name="ShadowHandOver")
