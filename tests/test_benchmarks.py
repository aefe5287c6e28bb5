"""The benchmark's harness, with made-up measurements. Nothing here is timed."""

import subprocess
import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest
from gymnasium.spaces import Box, Discrete
from gymnasium.utils.env_checker import check_env

from rltool.config.jobs import compose_job
from tests.extras import needs_gymnasium_1_3

pytestmark = needs_gymnasium_1_3

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
EXPERIMENTS = sorted(path.stem for path in BENCHMARKS.parent.glob("conf/experiment/bench/*.yaml"))
PAGE = (
    "Before\n<!-- bench:machine --><!-- /bench:machine -->\n"
    "Between\n<!-- bench:speed -->\nstale\n<!-- /bench:speed -->\nAfter\n"
)
# Steps a second, seconds and megabytes, for each seed.
MADE_UP = {
    "rltool": [(9000, 5.0, 300), (6000, 4.0, 330), (7000, 9.0, 310)],
    "peer": [(1000, 20.0, 400), (3000, 10.0, 400), (500, 60.0, 400)],
}


@pytest.fixture(scope="module")
def bench():
    """Its modules have plain names, which other tests must not find."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(BENCHMARKS)
        names = ("run", "workloads", "results", "report", "memory", "sections.speed")
        names += ("learning.matrix", "learning.defaults", "learning.sweeps", "learning.published")
        names += ("learning.peer", "learning.shortfalls", "learning.xqc", "goals")
        names += ("learning.games", "learning.offline", "learning.user_tasks")
        yield SimpleNamespace(**{name.split(".")[-1]: import_module(name) for name in names})
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(BENCHMARKS)):
            del sys.modules[name]


@pytest.fixture
def harness(bench, tmp_path, monkeypatch):
    """Runs the speed section on a page of its own, and notes what it would have measured."""
    state = SimpleNamespace(page=tmp_path / "page.md", chart=tmp_path / "speed.svg")
    state.measured, state.stop_after, state.file = [], None, tmp_path / "results.jsonl"

    def measure(plan, tool, work, seed):
        if len(state.measured) == state.stop_after:
            raise KeyboardInterrupt
        state.measured.append((work.name, tool, seed))
        figures = MADE_UP.get(tool, MADE_UP["peer"])[seed]
        row = dict(zip(("steps_per_s", "process_s", "peak_mb"), figures, strict=True))
        return row | {"threads": None if tool == "sbx" else 1, "mean_return": 100 * seed}

    state.page.write_text(PAGE)
    monkeypatch.setattr(bench.speed, "measure", measure)
    monkeypatch.setattr(bench.report, "PAGE", state.page)
    monkeypatch.setattr(bench.report, "CHART", state.chart)
    monkeypatch.setattr("venvs.Venv.python", lambda venv: None)
    words = ["--sections", "speed", "--results", str(state.file)]
    state.run = lambda *more: bench.run.main([*words, *more])
    return state


def test_every_workload_has_an_experiment(bench):
    assert sorted(bench.workloads.WORKLOADS) == EXPERIMENTS


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_an_experiment_does_the_work_of_its_workload(bench, name):
    work, job = bench.workloads.WORKLOADS[name], compose_job([f"experiment=bench/{name}"])
    config = job.config
    network = {"mlp": "MLP", "lstm": "LSTM", "nature-cnn": "CNN"}[work.network]
    expected = {
        "env": {"id": work.env},
        "trainer": {"timesteps": work.timesteps, "eval_interval": 0, "checkpoint_interval": 0},
        "model": {"_target_": f"rltool.models.{network}"},
        "agent": {
            "_target_": f"rltool.agents.{work.agent.upper()}",
            "batch_size": work.batch_size,
            "learning_rate": work.learning_rate,
            "gamma": 0.99,
        },
    }
    if work.hidden:
        expected["model"] |= {"hidden": work.hidden, "activation": work.activation}
    if work.lstm_size:
        expected["model"] |= {"size": work.lstm_size}
    if work.agent == "ppo":
        expected["agent"] |= {"learn_step": work.rollout, "epochs": work.epochs}
    else:
        expected["memory"] = {"memory_size": work.memory_size}
        expected["agent"] |= {"learning_starts": work.learning_starts}
        expected["agent"] |= {"updates_per_timestep": 1 / work.train_every}
    # Stable-Baselines3's defaults, which the peers' side relies on.
    expected["agent"] |= {
        "ppo": {"gae_lambda": 0.95, "clip_range": 0.2, "entropy_weight": 0, "value_weight": 0.5}
        | {"max_grad_norm": 0.5, "normalize_advantages": True, "target_kl": None},
        "dqn": {"target_interval": work.target_every, "max_grad_norm": 10, "double": False},
        "sac": {"tau": 0.005, "temperature": 1, "learn_temperature": True},
    }[work.agent]

    assert job.preset is None
    assert (config["env"]["num_envs"] or 1) == work.num_envs
    for section, settings in expected.items():
        assert {key: config[section][key] for key in settings} == settings


def test_the_page_gets_medians_ranges_and_ratios(harness):
    pytest.importorskip("matplotlib")
    harness.run()
    text = harness.page.read_text()
    assert (
        "| ppo-pong | **rltool** | 1 | 7,000 (6,000 to 9,000) | **7.00x** | 5.0 (4.0 to 9.0) "
        "| **4.00x** | 100 (0 to 200) | 330 |"
    ) in text
    assert "| dqn-cartpole | SBX | all | 1,000 | 1.00x |" in text
    assert text.startswith("Before\n") and "\nBetween\n" in text and text.endswith("\nAfter\n")
    assert "stale" not in text and "- Hardware: " in text
    assert "7,000 (7.0x)" in harness.chart.read_text()

    harness.page.write_text(PAGE)
    harness.measured.clear()
    harness.run("--report")
    assert harness.page.read_text() == text and not harness.measured


@pytest.mark.parametrize(
    "words", ["--scale 0.5", "--rounds 2", "--peers sb3", "--workloads ppo-pong", "--device cuda"]
)
def test_a_partial_run_prints_and_leaves_the_docs_alone(harness, capsys, words):
    harness.run(*words.split())
    assert "| ppo-pong | **rltool** |" in capsys.readouterr().out
    assert harness.page.read_text() == PAGE and not harness.chart.exists()


def test_a_missing_marker_is_refused_before_measuring(harness):
    harness.page.write_text(PAGE.replace("<!-- /bench:speed -->", ""))
    with pytest.raises(SystemExit, match="<!-- bench:speed --> <!-- /bench:speed -->"):
        harness.run()
    assert not harness.measured


def test_an_interrupted_run_continues_and_fresh_starts_over(harness):
    words = ["--workloads", "ppo-lstm"]
    turns = [("rltool", 0), ("sb3", 0), ("sb3", 1), ("rltool", 1), ("rltool", 2), ("sb3", 2)]
    harness.stop_after = 3
    with pytest.raises(KeyboardInterrupt):
        harness.run(*words)
    harness.file.write_text(harness.file.read_text() + '{"cut sho')
    harness.stop_after = None
    harness.run(*words)
    harness.run(*words)
    assert [each[1:] for each in harness.measured] == turns

    harness.run(*words, "--scale", "0.5")
    harness.run(*words, "--fresh")
    assert [each[1:] for each in harness.measured] == 3 * turns


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_fork_counts_for_its_own_memory_only(bench):
    script = """if True:
        import os, sys
        shared = b"a" * 60_000_000
        if os.fork() == 0:
            own = b"b" * 20_000_000
            print(flush=True)
        sys.stdin.read()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        process.stdout.readline()
        assert 20 <= bench.memory.descendants_private_mb(process.pid) < 40


def test_every_row_of_the_results_is_a_preset(bench, monkeypatch):
    monkeypatch.chdir(BENCHMARKS.parent)
    rows = {
        (agent, env.rpartition(":")[2])
        for sweeps in bench.matrix.SWEEPS.values()
        for each in sweeps
        for agent in each.agents.split(",")
        for env in each.envs.split(",")
    }
    rows |= {(agent, env) for env, agent in bench.goals.AGENTS.items()}
    games = (each.words[1].removeprefix("env=") for each in bench.games.GAMES.values())
    rows |= {("ppo", env) for env in games if env.startswith("pettingzoo/")}
    presets = Path("conf/preset")
    files = [file.relative_to(presets).with_suffix("").parts for file in presets.rglob("*.yaml")]
    of_one_env = [file for file in files if file[1:] not in [("ALE",), ("MinAtar",), ("isaaclab",)]]
    assert rows == {(agent, "/".join(env)) for agent, *env in of_one_env}
    measured = {agent for agent, _ in rows} | {*bench.offline.AGENTS}
    assert measured == {file.stem for file in Path("conf/agent").iterdir()}
    published = bench.published.PUBLISHED
    assert {(agent.lower(), env) for env in published for agent in published[env]} <= rows


@pytest.mark.parametrize(
    ("timesteps", "iqm", "reached"),
    [(100_352, -83.1, "yes"), (100_000, -83.2, "**no**"), (110_000, -70, "**no**")],
)
def test_a_published_figure_must_be_reached_in_its_steps(bench, timesteps, iqm, reached):
    figures = (timesteps, [-90, -80.25], iqm, (-90, -80), 9.4)
    group = bench.sweeps.Group("TRPO", "Acrobot-v1", *figures, runs=[])
    line = bench.matrix.report([group]).splitlines()[2]
    assert line.endswith(f"| -90.0, -80.2 | 9 | -83.1 at 100k (Zoo) | {reached} |")


def test_the_peer_trains_once_for_each_seed_with_the_runs_settings(bench, tmp_path, monkeypatch):
    calls = []

    def call(function, python, agent, config, seed):
        calls.append((agent, config["agent"]["learn_step"], seed))
        return {201: -70, 202: -90}[seed], None

    monkeypatch.setattr(bench.peer, "call", call)
    monkeypatch.setattr("venvs.Venv.python", lambda venv: None)
    (tmp_path / "config.yaml").write_text("agent: {learn_step: null}\nenv: {num_envs: 4}")
    group = bench.sweeps.Group("TRPO", "Acrobot-v1", 1, [-100, -80], 0, (0, 0), 0, [tmp_path])
    for _ in range(2):
        line = bench.shortfalls.report([group], tmp_path).splitlines()[2]
        assert line.endswith("| **-90.0** (-100.0, -80.0) | **-80.0** (-70.0, -90.0) |")
    assert sorted(calls) == [("TRPO", 256, 201), ("TRPO", 256, 202)]


@pytest.mark.parametrize(
    ("ours", "verdict"),
    [([11, 12, 13], "ahead"), ([9.8, 10.8, 11.8], "level"), ([8.1, 9.1, 10.1], "behind")],
)
def test_a_lead_counts_beyond_a_standard_error(bench, ours, verdict):
    assert bench.defaults.verdict(ours, [9, 10, 11]) == verdict  # the error is 0.816


@pytest.mark.filterwarnings("ignore")  # of bounds that are infinite, or not those of [-1, 1]
def test_the_user_like_tasks_are_sound_envs_of_the_stated_kind(bench):
    kinds = {bench.defaults.DISCRETE: Discrete, bench.defaults.CONTINUOUS: Box}
    for names, kind in kinds.items():
        for name in names.split()[:5]:
            env = getattr(bench.user_tasks, name)()
            check_env(env, skip_render_check=True)
            assert isinstance(env.action_space, kind)


def test_xqcs_tables_read_both_returns_and_the_first_crossing_from_one_curve(bench):
    def curve(*scores):
        steps = (50_000, 100_000, 200_000)
        return [bench.xqc.Evaluation(n, n / 1000, x) for n, x in zip(steps, scores, strict=True)]

    curves = {
        "HalfCheetah-v5": [curve(7000, 6000, 9000), curve(0, 7000, 8000), curve(0, 2000, 4000)],
        "Walker2d-v5": [curve(700, 1000, 2000)],
    }
    returns = bench.xqc.returns_table(curves).splitlines()
    assert "| **5000** (6000, 7000, 2000) | **7000** (9000, 8000, 4000) | 3.3 |" in returns[2]
    assert returns[4] == "| Mean | **3000** | **4500** | 3.3 | 3423 | 6104 |"
    costs = [{"env": env, "threads": 1, "sb3": 0.012} for env in curves]
    race = bench.xqc.race_table(curves, costs).splitlines()
    assert race[2] == "| HalfCheetah-v5 | 6156 | 50, 100, never | 1200 | 12.0x |"
