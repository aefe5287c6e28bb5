"""The Isaac family, on stand-ins: what the conformance suite leaves open, and the loaders."""

import sys
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

from rltool import envs
from rltool.agents import PPO
from rltool.envs import EnvSettings, make_env, wrap_env
from rltool.errors import UsageError
from rltool.rollouts import collect_rollouts
from tests.envs.fakes import Counter
from tests.envs.forms import DEVICES, column, play
from tests.envs.stand_ins import IsaacLabEnv, Mjlab, Omniverse, Preview2, Preview4, installer

KINDS = {
    "isaaclab": IsaacLabEnv,
    "isaac-orbit": IsaacLabEnv,
    "isaacgym-preview2": Preview2,
    "isaacgym-preview3": Preview4,
    "isaacgym-preview4": Preview4,
    "omniverse-isaacgym": Omniverse,
}
EACH_KIND = pytest.mark.parametrize("kind", [IsaacLabEnv, Preview2, Preview4, Omniverse])
TWO = [partial(Counter, end="truncated")] * 2


@pytest.mark.parametrize("name", KINDS)
@DEVICES
def test_tensors_stay_on_the_simulators_device(name, device):
    env = wrap_env(KINDS[name](TWO, device=device), name)
    env.reset(seed=0)
    for _ in range(3):
        step = env.step(torch.zeros(2, 1, dtype=torch.int64, device=device))
    arrays = [*env.observation, env.first, *step.next_observation, *step[1:5]]
    assert {array.device.type for array in arrays} == {device} == {env.device}
    assert step.truncated.all()


@pytest.mark.parametrize("kind", [IsaacLabEnv, Mjlab, partial(Preview4, resets_at_once=True)])
def test_without_a_final_observation_the_one_before_it_stands_in(kind):
    (row, _), episodes = play(wrap_env(kind(TWO)), 6)
    assert column(row, "observation", 6) == [[[0]], [[1]], [[2]]] * 2
    assert column(row, "next", 6) == [[[1]], [[2]], [[2]]] * 2
    assert column(row, "truncated", 3) == [False, False, True]
    assert [episode.score for episode in episodes] == [6] * 4


@EACH_KIND
def test_states_are_for_the_critic_only(kind):
    assert not wrap_env(kind(TWO)).critic_only
    env = wrap_env(kind(TWO, states=True))
    assert env.critic_only and list(env.observation_space) == ["critic", "policy"]
    assert column(play(env, 3)[0][0], "observation", 3) == [[[0], [0]], [[10], [1]], [[20], [2]]]


@EACH_KIND
def test_a_second_reset_starts_new_episodes(kind):
    env = wrap_env(kind(TWO))
    play(env, 2)
    assert env.reset()[0].tolist() == [[0], [0]]
    assert "kept in the simulator" in env.why_no_snapshot


@pytest.mark.parametrize(("limit", "is_late"), [(3, True), (4, True), (5, False)])
def test_without_time_outs_an_end_at_the_tasks_limit_is_a_truncation(limit, is_late):
    env = wrap_env(Omniverse([Counter] * 2, limit=limit))
    (row, _), _ = play(env, 3)
    assert column(row, "truncated", 3) == [False, False, is_late]
    assert column(row, "terminated", 3) == [False, False, not is_late]
    assert env.time_limit == limit


def test_isaac_labs_log_is_kept_with_the_episode():
    assert play(wrap_env(IsaacLabEnv(TWO)), 3)[1][0].numbers == {"log/height": 1.5}


def test_isaac_lab_needs_a_policy_group():
    simulator = IsaacLabEnv(TWO)
    simulator.single_observation_space = spaces.Dict(eyes=spaces.Discrete(2))
    with pytest.raises(UsageError, match="observation groups are eyes"):
        wrap_env(simulator)


class Aim(gymnasium.Env):
    """Pays for an action near the observed target, four times."""

    observation_space = action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        self.steps, self.target = 0, 2 * torch.rand(1).numpy() - 1
        return self.target, {}

    def step(self, action):
        self.steps += 1
        return self.target, -abs(action - self.target).item(), False, self.steps == 4, {}


@EACH_KIND
def test_ppo_learns(kind):
    torch.manual_seed(0)
    env = wrap_env(kind([Aim] * 16))
    settings = {"learn_step": 10, "batch_size": 80, "learning_rate": 5e-3, "gamma": 0.5}
    agent = PPO(env.observation_space, env.action_space, num_envs=16, seed=0, **settings)
    means = []
    for _ in range(25):
        means.append(np.mean(collect_rollouts(agent, env)[0]))
        agent.learn()
    assert means[0] < -2 and means[-1] > -1


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("isaaclab/Isaac-Ant-v0", "isaac-sim.github.io/IsaacLab"),
        ("isaacgym/Ant", "developer.nvidia.com/isaac-gym"),
        ("isaacgym-preview2/Ant", "developer.nvidia.com/isaac-gym"),
        ("omniverse/Ant", "github.com/isaac-sim/OmniIsaacGymEnvs"),
    ],
)
def test_a_missing_simulator_is_named_with_where_to_get_it(name, source):
    with pytest.raises(UsageError, match=f"Get it at https://{source}"):
        make_env(EnvSettings(id=name))


@pytest.fixture
def install(monkeypatch):
    return installer(monkeypatch)


@pytest.mark.parametrize(("asked", "count"), [(3, 3), (None, 5)])
def test_isaac_gyms_loader(install, tmp_path, asked, count):
    def make(seed, task, num_envs, sim_device, rl_device, graphics_device_id, headless):
        assert (task, headless, graphics_device_id) == ("Ant", True, -1)
        return Preview4([Counter] * num_envs, device=rl_device)

    (tmp_path / "cfg/task").mkdir(parents=True)
    (tmp_path / "cfg/config.yaml").write_text("defaults: [task: Cartpole]")
    (tmp_path / "cfg/task/Ant.yaml").write_text("env: {numEnvs: 5}")
    install("isaacgym")
    install("isaacgymenvs", make=make, __path__=[tmp_path])
    settings = EnvSettings(id="isaacgym/Ant", num_envs=asked, kwargs={"device": "cpu"})
    assert len(play(make_env(settings), 3)[1]) == count


def test_preview_2s_loader_hands_its_scripts_a_command_line(install, monkeypatch, tmp_path):
    (tmp_path / "rlgpu").mkdir()
    monkeypatch.setattr(sys, "path", list(sys.path))
    install("isaacgym", __path__=[tmp_path / "isaacgym"])
    scripts = {"load_cfg": lambda _: (0, 0, 0), "parse_sim_params": lambda *_: 0}
    install("utils.config", get_args=lambda: sys.argv[1:], **scripts)
    install("utils.parse_task", parse_task=lambda arguments, *_: (None, arguments))
    before = list(sys.argv)
    arguments = envs.load_isaacgym_env_preview2(task_name="Ant", num_envs=3)
    assert arguments == ["--task", "Ant", "--headless", "--num_envs", "3"]
    assert sys.argv == before


def test_omniverses_loader_composes_the_tasks_config(install, tmp_path):
    from omegaconf import OmegaConf

    (tmp_path / "cfg").mkdir()
    (tmp_path / "cfg/config.yaml").write_text("{task: X, headless: no, num_envs: 1, device_id: 0}")
    package = "omniisaacgymenvs"
    install(package, __path__=[tmp_path])
    install(f"{package}.utils.hydra_cfg.hydra_utils")
    install(f"{package}.utils.hydra_cfg.reformat", omegaconf_to_dict=OmegaConf.to_container)
    install(f"{package}.envs.vec_env_rlgames", VecEnvRLGames=dict)
    install(f"{package}.utils.task_util", initialize_task=lambda config, env: env.update(config))
    env = envs.load_omniverse_isaacgym_env(task_name="Ant", num_envs=3)
    assert env == {"task": "Ant", "headless": True, "num_envs": 3, "device_id": 0, "sim_device": 0}
