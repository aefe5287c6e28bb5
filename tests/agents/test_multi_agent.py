import copy

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

pytest.importorskip("pettingzoo")

import rltool
from rltool.agents import IPPO, MAPPO, PPO
from rltool.envs import wrap_env
from rltool.errors import UsageError
from rltool.memories import RandomMemory
from rltool.policy import TrainedPolicy
from rltool.rollouts import collect_rollouts
from rltool.storage.checkpoints import Checkpoint
from rltool.trainers import SequentialTrainer, complete_config, evaluate_checkpoint
from rltool.trainers import train as train_job
from tests.agents.kit import learn_rounds, train, weights
from tests.agents.probes import GAMMA, Cue, Probes
from tests.envs.fakes import Counter, Picky
from tests.envs.game_fakes import Script
from tests.envs.team_fakes import Hands, Team, TeamWithState, Turns

SMALL = {"model": {"hidden": [16]}, "learn_step": 16, "epochs": 2, "batch_size": 32}
QUICK = {"scheduler": "rltool.schedulers.Linear", "learning_rate": 1e-2, "learn_step": 64}


def team_on(make, algorithm=IPPO, copies=2, **options):
    env = wrap_env([make() for _ in range(copies)])
    usual = {"num_envs": copies, "seed": 0, "state_space": env.state_space, **SMALL}
    if "models" in options:
        del usual["model"]
    return algorithm(env.observation_space, env.action_space, **usual | options), env


def twins():
    return TeamWithState(a=Counter(), b=Counter())


def all_weights(team):
    return torch.cat([weights(ppo) for ppo in team.ppos])


@pytest.mark.parametrize(("algorithm", "share"), [(IPPO, True), (MAPPO, True), (MAPPO, False)])
def test_the_probes_with_agents_that_leave_at_different_times(algorithm, share):
    options = QUICK | {"model": {"hidden": [32]}, "epochs": 10, "batch_size": 128, "gamma": GAMMA}
    team, env = team_on(
        lambda: Team(a=Probes(), b=Probes()), algorithm, 4, share_parameters=share, **options
    )
    train(team, env, 6000)
    own = np.arange(9)
    # With the other agent at a constant reward: both observations, one's own, and one's number.
    state = {"policy": own, "critic": ((0 * own, own), own, 0 * own + 1)}
    ppo = team.agents["b"]
    values = ppo.estimate_values(state if algorithm is MAPPO else own)
    assert TrainedPolicy(ppo.policy).sample(np.array([5, 6, 7])).tolist() == [1, 0, 1]
    assert values[:4] == pytest.approx([1, -1, 1, 0.8], abs=0.15)
    assert values[5:8] == pytest.approx([1, 1, 1], abs=0.15)
    assert values[8] == pytest.approx(2.5, abs=0.3), "time limit"


def test_a_shared_critic_tells_agents_apart_that_see_the_same():
    def make():
        team = twins()
        step = team.envs["b"].step
        team.envs["b"].step = lambda action: ((r := step(action))[0], -r[1], *r[2:])
        return team

    team, env = team_on(make, MAPPO, gamma=1.0, **QUICK | {"learn_step": 30, "epochs": 10})
    train(team, env, 900)
    start = np.zeros((2, 1))
    values = team.ppos[0].estimate_values({"policy": start, "critic": (start, start, [0, 1])})
    assert values == pytest.approx([6, -6], abs=0.5)


def test_timesteps_count_envs_and_memories_only_the_steps_that_were_played():
    team, env = team_on(Team, learn_step=6)
    scores, observation, *_ = collect_rollouts(team, env)
    assert (team.timesteps, scores) == (12, [4.5] * 4)
    assert {name: len(ppo.memory) for name, ppo in team.agents.items()} == {"short": 8, "long": 12}
    assert observation["long"].tolist() == [[0], [0]]


def test_an_agent_that_is_absent_for_a_whole_rollout_sits_it_out():
    team, env = team_on(lambda: Team(short=Counter(2), long=Counter(50)), learn_step=4)
    learn_rounds(team, env, 3)
    assert [ppo.updates for ppo in team.ppos] == [2, 6]
    assert all_weights(team).isfinite().all()


@pytest.mark.parametrize("source", ["info", "observation"])
def test_no_agent_takes_an_illegal_action(source, tmp_path):
    def make():
        return Team(a=Picky(source), b=Picky(source, 3, last_mask="empty"), c=Counter())

    team, env = team_on(make, MAPPO)
    trainer = SequentialTrainer(env, team, {"timesteps": 128, "eval_episodes": 2})
    trainer.train()
    assert trainer.eval().lengths == [5, 5]
    team.save(tmp_path / "team")
    policy, raw = rltool.load_policy(tmp_path / "team"), make()
    observations, infos = raw.reset(seed=1)
    while raw.agents:
        masks = {name: infos[name].get("action_mask") for name in raw.agents}
        actions = policy.sample({name: observations[name] for name in raw.agents}, masks)
        observations, *_, infos = raw.step(actions)


def test_a_game_of_turns_trains():
    team, env = team_on(Turns)
    assert collect_rollouts(team, env, 8)[0] == [0] * 4
    assert team.learn()["policy/entropy"] == 0  # Only the waiting player had a choice.


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", [IPPO, MAPPO])
def test_recurrent_agents_each_remember_their_own_cue(algorithm):
    options = QUICK | {"recurrent": True, "model": {"size": 16, "hidden": []}, "epochs": 6}
    team, env = team_on(
        lambda: Team(a=Cue(1, 2), b=Cue(1, 3)), algorithm, 4, sequence_length=8, **options
    )
    trainer = SequentialTrainer(env, team, {"timesteps": 6000, "eval_episodes": 20})
    trainer.train()
    assert trainer.eval().agent_returns == {"a": 1, "b": 1}


def test_mappo_learns_through_the_bidexhands_protocol():
    env = wrap_env(Hands(32))
    options = QUICK | {"learn_step": 16, "gamma": 0.5, "epochs": 5, "batch_size": 128}
    team = MAPPO(
        env.observation_space,
        env.action_space,
        state_space=env.state_space,
        num_envs=32,
        seed=0,
        **SMALL | options,
    )
    trainer = SequentialTrainer(env, team, {"timesteps": 8000, "eval_episodes": 32})
    assert trainer.eval().mean_return < -0.5
    trainer.train()
    assert trainer.eval().mean_return > -0.1


@pytest.mark.parametrize("model", [{"hidden": [8]}, {"_target_": "rltool.models.GRU", "size": 8}])
def test_a_team_that_loads_anothers_state_goes_on_as_that_does(model):
    def make():
        return Team(a=Picky(), b=Picky(length=3), c=Counter())

    team, env = team_on(make, MAPPO, model=model, backend="eager", learn_step=7)
    other, other_env = team_on(make, MAPPO, model=model, backend="eager", learn_step=7, seed=1)
    learn_rounds(team, env, 2)
    learn_rounds(other, other_env, 1)
    other.load_state_dict(copy.deepcopy(team.state_dict()))
    other_env.restore(env.snapshot())
    assert learn_rounds(other, other_env, 2) == learn_rounds(team, env, 2)
    assert torch.equal(all_weights(other), all_weights(team))
    assert (other.timesteps, other.updates) == (team.timesteps, team.updates)


def test_load_takes_a_like_teams_weights_and_refuses_others(tmp_path):
    team, env = team_on(twins, MAPPO)
    learn_rounds(team, env, 1)
    team.save(tmp_path / "team")
    other = team_on(twins, MAPPO, seed=1)[0]
    other.load(tmp_path / "team")
    assert torch.equal(all_weights(other), all_weights(team))
    with pytest.raises(UsageError, match=r"networks for \[\['a', 'b'\]\]"):
        team_on(twins, MAPPO, share_parameters=False)[0].load(tmp_path / "team")
    with pytest.raises(UsageError, match="does not fit"):
        team_on(twins, IPPO)[0].load(tmp_path / "team")


def networks():
    return {"policy": nn.Linear(1, 2), "value": nn.Linear(1, 1)}


def test_models_and_memories_by_agent_are_the_ones_that_are_used(tmp_path):
    models = {"a": networks(), "b": networks()}
    memories = {name: RandomMemory(6, 2) for name in "ab"}
    team, env = team_on(twins, models=models, memories=memories, learn_step=None)
    before = models["b"]["policy"].weight.clone()
    collect_rollouts(team, env)
    assert len(memories["a"]) == len(memories["b"]) == 12
    team.learn()
    assert not torch.equal(models["b"]["policy"].weight, before)
    team.save(tmp_path / "team")
    fresh = {name: nn.Linear(1, 2) for name in "ab"}
    rltool.load_policy(tmp_path / "team", network=fresh)
    assert torch.equal(fresh["b"].weight, models["b"]["policy"].weight)
    assert len(team_on(twins, models=dict.fromkeys("ab", networks()))[0].ppos) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": networks()}, r"an item for each of \['a', 'b'\]"),
        ({"models": {"a": networks(), "b": networks()}, "share_parameters": True}, "same objects"),
        ({"models": dict.fromkeys("ab", networks()), "share_parameters": False}, "learn apart"),
        ({"memory": RandomMemory(4)}, "memories="),
        ({"epoch": 3}, "Did you mean epochs"),
    ],
)
def test_parts_that_cannot_be_shared_out_are_refused(options, message):
    with pytest.raises(UsageError, match=message):
        team_on(twins, **options)


def test_the_wrong_kind_of_agent_is_refused_with_those_that_fit():
    team, env = team_on(twins)
    single = Counter().observation_space, Counter().action_space
    for mistake in [
        lambda: PPO(env.observation_space, env.action_space),
        lambda: collect_rollouts(PPO(*single), env),
        lambda: complete_config({"env": {"id": "tests.envs.team_fakes:Team"}}),
    ]:
        with pytest.raises(UsageError, match="would fit: ippo, mappo"):
            mistake()
    for mistake in [
        lambda: MAPPO(*single),
        lambda: collect_rollouts(team, Counter()),
        lambda: complete_config({"agent": {"_target_": MAPPO}}),
    ]:
        with pytest.raises(UsageError, match="would fit: a2c, cem, ddqn, dqn, ppo, pqn, qrdqn"):
            mistake()
    with pytest.raises(UsageError, match="The team was made for a, b: "):
        collect_rollouts(team, Team())


def test_a_run_on_unequal_spaces_logs_saves_and_loads_as_one_agents_does(tmp_path):
    listener = pytest.importorskip("mpe2.simple_speaker_listener_v4")
    summary = train_job(
        {
            "run_dir": tmp_path,
            "agent": {"_target_": MAPPO, "learn_step": 25, "epochs": 1},
            "env": {"id": "mpe2/simple_speaker_listener_v4", "num_envs": 2},
            "trainer": {"timesteps": 100, "eval_episodes": 2},
        }
    )
    assert Checkpoint.open(tmp_path).description["timesteps"] == summary["timesteps"] == 100
    for name in ("episode/return/speaker_0", "eval/return/listener_0", '"episode/return"'):
        assert name in (tmp_path / "metrics.jsonl").read_text()
    result = evaluate_checkpoint(tmp_path, episodes=2)
    assert result.agent_returns == pytest.approx(summary["agent_returns"])
    assert result.mean_return == pytest.approx(np.mean([*result.agent_returns.values()]))

    policy, env = rltool.load_policy(tmp_path), listener.parallel_env()
    actions = policy.sample(env.reset(seed=0)[0], deterministic=False)
    assert [env.action_space(name).contains(actions[name]) for name in env.agents] == [True] * 2
    assert policy.action_space["speaker_0"] == spaces.Discrete(3)
    with pytest.raises(UsageError, match="Did you mean speaker_0"):
        policy.sample({"speaker": np.zeros(3)})
    with pytest.raises(UsageError, match="dicts by agent"):
        policy.sample(np.zeros(3))


def test_the_divergence_and_the_clipped_share_are_of_the_moves_that_were_played():
    team, env = team_on(lambda: Script("abab"))
    collect_rollouts(team, env)
    (ppo,) = team.ppos
    samples, _ = ppo.take_rollout()
    metrics = ppo.losses(samples._replace(log_prob=samples.log_prob - 1))  # each ratio is e
    assert metrics["policy/clip_fraction"].item() == pytest.approx(1)
    assert metrics["policy/kl"].item() == pytest.approx(np.e - 2, rel=1e-4)
