"""Isaac Lab's loader, runtime and teams, on stand-ins after the source of versions 2 and 3."""

import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
import torch

from rltool.cli import main
from rltool.envs import EnvSettings, load_isaaclab_env, make_env, wrap_env
from rltool.envs.adapters import isaac_app
from rltool.errors import UsageError
from rltool.runs.saved_config import SavedConfig
from rltool.seeding import global_streams_seeded
from rltool.trainers.evaluation.env import make_evaluation_env
from tests.envs.fakes import Counter
from tests.envs.forms import column, play
from tests.envs.stand_ins import DirectMarlEnv, IsaacLabEnv, installer

ON_CPU = {"device": "cpu"}


@pytest.fixture
def lab(monkeypatch):
    """Installs a version with a task of 5 copies. Gives its launches and its envs' configs."""
    install, seen = installer(monkeypatch), SimpleNamespace(launches=[], configs=[])
    monkeypatch.setattr(isaac_app, "atexit", SimpleNamespace(register=lambda _: None))
    monkeypatch.setattr(isaac_app, "_running", ExitStack())
    monkeypatch.delenv("LOCAL_RANK", raising=False)

    def launcher(arguments):
        seen.launches.append(arguments)
        return SimpleNamespace(app=SimpleNamespace(close=lambda: None))

    @contextmanager
    def launch_simulation(config, arguments):
        seen.launches.append(arguments)
        config.sim.visualizers = list(config.sim.visualizer_cfgs)
        yield

    def parse_env_cfg(task, num_envs, **place):
        sim = SimpleNamespace(visualizer_cfgs=[], is_rendering=False, brightness=0)
        sim.forward = lambda: setattr(sim, "brightness", 7)
        return SimpleNamespace(num_envs=num_envs or 5, place=place, seed=None, sim=sim)

    def kit_visualizer(headless):
        def frame():
            return np.full((2, 2, 3), seen.configs[-1].sim.brightness, np.uint8)

        return SimpleNamespace(render_rgb_array=frame)

    def make(cfg, render_mode):
        assert seen.launches
        seen.configs.append(cfg)
        env = seen.make(cfg.num_envs)
        env.sim, env.render_mode = cfg.sim, render_mode
        return env

    def lab(version, package="isaaclab", task=lambda count: IsaacLabEnv([Counter] * count)):
        seen.make = task
        newer = {"launch_simulation": launch_simulation} if version == 3 else {}
        install(f"{package}.app", AppLauncher=None if newer else launcher, **newer)
        install(f"{package}_tasks.utils", parse_env_cfg=parse_env_cfg)
        install("isaaclab_visualizers.kit", KitVisualizerCfg=kit_visualizer)
        spec = gymnasium.envs.registration.EnvSpec("Isaac-Count" + "-v0" * (version < 3), make)
        monkeypatch.setitem(gymnasium.registry, spec.id, spec)
        return seen

    return lab


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("task", ["Isaac-Count", "Isaac-Count-v0"])
def test_a_task_is_found_with_or_without_its_version(lab, version, task):
    lab(version)
    assert len(play(make_env(EnvSettings(id=f"isaaclab/{task}", num_envs=3)), 3)[1]) == 3
    with pytest.raises(UsageError, match="Did you mean Isaac-Count"):
        load_isaaclab_env(task.replace("Count", "Cont"))


def test_orbit_is_told_only_whether_to_use_a_gpu(lab):
    seen = lab(0, "omni.isaac.orbit")
    load_isaaclab_env("Isaac-Count-v0")
    assert seen.configs[0].place == {"use_gpu": True}


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    ("rank", "given", "device", "distributed"),
    [(None, {}, "cuda:0", False), ("1", {}, "cuda:1", True), ("1", ON_CPU, "cpu", False)],
)
def test_the_app_and_the_task_get_the_ranks_gpu(
    lab, monkeypatch, version, rank, given, device, distributed
):
    seen = lab(version)
    if rank:
        monkeypatch.setenv("LOCAL_RANK", rank)
    load_isaaclab_env("Isaac-Count", **given)
    assert [(x["device"], x["distributed"]) for x in seen.launches] == [(device, distributed)]
    assert seen.configs[0].place == {"device": device}


def test_the_tasks_seed_follows_the_runs(lab):
    seen = lab(3)
    for seed in (0, 1, 0):
        with global_streams_seeded(seed):
            load_isaaclab_env("Isaac-Count")
    first, other, again = (config.seed for config in seen.configs)
    assert first == again != other


def test_cuda_is_seeded_before_it_starts(monkeypatch):
    seeds = []
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "manual_seed_all", seeds.append)
    with global_streams_seeded(1):
        assert seeds[-1] == 1
        with global_streams_seeded(2):
            assert seeds[-1] == 2
        assert seeds[-1] == 1
    assert seeds[-1] == torch.initial_seed()


def test_frames_and_windows_come_from_a_visualizer(lab):
    seen, settings = lab(3), EnvSettings(id="isaaclab/Isaac-Count")
    env = make_env(settings, render_mode="rgb_array")
    env.reset(0)
    assert env.render().tolist() == [[[7] * 3] * 2] * 2
    make_env(settings, render_mode="human")
    filmed, watched = seen.launches
    assert filmed["headless"] and filmed["enable_cameras"] and "visualizer" not in filmed
    assert not watched["headless"] and watched["visualizer"] == ["kit"]


def test_last_observations_are_asked_for_unless_the_task_resets_in_its_own_way():
    class Direct(IsaacLabEnv):
        def _reset_envs_from_buffer(self): ...

    class Masked(Direct):
        def _reset_envs_from_buffer(self): ...

    for kind, last in ((Direct, 3), (Masked, 2)):
        (row,), _ = play(wrap_env(kind([Counter], final_obs=True)), 3)
        assert column(row, "next", 3)[-1] == [[last]]


@pytest.mark.parametrize(
    ("version", "agent", "task"),
    [(2, "ppo", lambda count: IsaacLabEnv([Counter] * count)), (3, "mappo", DirectMarlEnv)],
)
def test_a_run_keeps_the_tasks_number_of_envs(lab, tmp_path, version, agent, task):
    seen = lab(version, task=task)
    words = [f"agent={agent}", "env=isaaclab/Isaac-Count", "backend=eager", "model.hidden=[8]"]
    words += ["agent.learn_step=8", "agent.epochs=1", "trainer.eval_episodes=1"]
    assert main(["train", *words, "trainer.timesteps=40", f"run_dir={tmp_path}"]) == 0
    assert SavedConfig.open(tmp_path).values["env"]["num_envs"] == 5
    assert [config.num_envs for config in seen.configs] == [5] and len(seen.launches) == 1
    assert make_evaluation_env(EnvSettings(id="isaaclab/Isaac-Count")).num_envs == 1


def test_printing_the_config_starts_nothing(lab, capsys):
    seen = lab(2)
    assert main(["train", "env=isaaclab/Isaac-Count", "--cfg", "job"]) == 0
    assert "# preset: ppo/isaaclab" in capsys.readouterr().out and not seen.launches


APP = """
import atexit, os, sys

class AppLauncher:
    def __init__(self, arguments):
        print("torch came first:", "torch" in sys.modules)
        self.app = self
        atexit.register(self.close)

    def close(self):
        print("closed", flush=True)
        os._exit(0)
"""
START = "import rltool.envs.adapters.isaac_loaders as x; x.start_isaaclab_app({}, None)"


@pytest.mark.parametrize(
    ("words", "status"),
    [
        (["-m", "rltool", "train", "env=isaaclab/Isaac-Count", "seed=-1"], 2),
        (["-c", f"{START}; 1 / 0"], 1),
        (["-c", START], 0),
    ],
)
def test_the_app_starts_before_torch_and_leaves_the_exit_status_alone(tmp_path, words, status):
    (tmp_path / "isaaclab").mkdir()
    (tmp_path / "isaaclab/app.py").write_text(APP)
    path = os.pathsep.join([str(tmp_path), str(Path(__file__).parents[2])])
    options = {"env": os.environ | {"PYTHONPATH": path}, "capture_output": True, "text": True}
    result = subprocess.run([sys.executable, *words], cwd=tmp_path, **options)
    assert result.returncode == status, result.stderr
    assert "torch came first: False" in result.stdout
    assert ("closed" in result.stdout) == (status == 0)


def play_team(env, steps):
    """The poles act 0.25 and 0.5, and the cart takes its choice 2."""
    env.gives_state = env.state_space is not None
    env.reset(0)
    actions = [torch.tensor([[0.25], [0.25], [0.5], [0.5]]), torch.tensor([[2], [2]])]
    return [env.step(actions) for _ in range(steps)]


def test_a_team_ends_when_its_copy_does():
    env = wrap_env(DirectMarlEnv())
    assert [group.members for group in env.groups] == [["pole", "other"], ["cart"]]
    steps = play_team(env, 4)
    poles = [step.groups[0] for step in steps]
    nobody = [False] * 4
    assert [x.terminated.tolist() for x in poles] == [nobody, nobody, [True, False] * 2, nobody]
    assert [x.truncated.tolist() for x in poles] == [nobody] * 3 + [[False, True] * 2]
    (fallen,), (late,) = steps[2].episodes, steps[3].episodes
    assert fallen.scores == {"pole": 0.75, "other": 1.5, "cart": 6} and late.length == 4
    assert late.numbers == {"log/height": 1.5}


@pytest.mark.parametrize(("final_obs", "last"), [(True, 4), (False, 3)])
def test_a_team_bootstraps_from_before_the_reset(final_obs, last):
    env = wrap_env(DirectMarlEnv(final_obs=final_obs))
    step = play_team(env, 4)[-1]
    assert step.groups[0].next_observation[0][:, 0].tolist() == [10, 10 * last, 20, 20 * last]
    assert env.observation[0][0][:, 0].tolist() == [10, 0, 20, 0]
    assert step.next_state[0][:, 0].tolist() == [100, 300]


@pytest.mark.parametrize("size", [0, -1])
def test_a_team_without_a_state_of_its_own_leaves_the_joining_to_mappo(size):
    assert wrap_env(DirectMarlEnv(state_space=size)).state_space is None


def test_an_agent_without_an_observation_is_named():
    simulator = DirectMarlEnv()
    simulator.observe = lambda: {"pole": torch.zeros(2, 1), "other": torch.zeros(2, 1)}
    with pytest.raises(UsageError, match="no observation for cart"):
        wrap_env(simulator).reset(0)
