import os
import pty
import re
import select
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path

import pytest

from rltool import __file__ as package_file
from rltool.cli.candidates import candidates
from rltool.cli.commands import COMMANDS, help_text
from rltool.config import discovery, vocabulary_cache
from rltool.config.catalog import GROUPS


@pytest.fixture(scope="module", autouse=True)
def cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RLTOOL_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("PYTHONPATH", str(Path(package_file).parents[1]))
        vocabulary_cache.load_vocabulary()
        yield


@pytest.fixture(autouse=True)
def files(users_folder, write):
    write("runs/first try/config.yaml", "")
    write("my_conf/experiment/soft.yaml", "agent: sac\n")
    write("my_conf/agent/quick.yaml", "_target_: rltool.agents.DQN\n")
    write("maze.py", "raise SystemExit\nclass Maze: ...\nclass _Cell: ...\n")


def offered(line):
    *earlier, word = line.split(" ")
    return candidates(earlier, word)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("e", "eval export"),
        ("--v", "--version"),
        ("train --c", "--cfg --config-dir"),
        ("eval -", "--help"),
        ("train --cfg ", "job"),
        ("train -cd m", "my_conf/"),
        ("list pre", "preprocessor preset"),
        ("completion ", "bash fish zsh"),
        ("train ag", "agent. agent="),
        ("train -m agent=ppo,a2", "agent=ppo,a2c"),
        ("train -cd my_conf experiment=so", "experiment=soft"),
        ("train --config-dir=my_conf agent=qu", "agent=quick"),
        ("train -cd missing model=ls", "model=lstm"),
        ("train env=Frozen", "env=FrozenLake-v1 env=FrozenLake8x8-v1"),
        ("train env=phys", "env=phys2d/"),
        ("train env=phys2d/P", "env=phys2d/Pendulum-v0"),
        ("check env=maz", "env=maze.py:"),
        ("check env=maze.py:", "env=maze.py:Maze"),
        ("train agent.clip_r", "agent.clip_range="),
        ("train agent=dqn agent.clip_r", ""),
        ("train agent=dqn agent.due", "agent.dueling="),
        ("train agent=dqn agent.dueling=", "agent.dueling=false agent.dueling=true"),
        ("train -cd my_conf agent=quick agent.due", "agent.dueling="),
        ("train -cd my_conf experiment=soft agent.ta", "agent.target_entropy= agent.tau="),
        ("train agent=dqn noise.ini", "noise.initial_epsilon="),
        ("train model.si", ""),
        ("train model=lstm model.si", "model.size="),
        ("train trainer.times", "trainer.timesteps="),
        ("train +env.kw", "+env.kwargs."),
        ("train backend=n", "backend=native"),
        ("eval env.vectorization=s", "env.vectorization=sync"),
        ("eval eval_", "eval_env. eval_env="),
        ("train eval_env.kw", "eval_env.kwargs."),
        ("eval eval_env=ma", "eval_env=maze.py:"),
        ("eval policy=ma", "policy=maze.py:"),
        ("eval epi", "episodes="),
        ("export epi", ""),
        ("export agent=", ""),
        ("tune search.agent.learning_r", "search.agent.learning_rate="),
        ("tune search=pp", "search=ppo"),
        ("train resume=", "resume=auto resume=my_conf/ resume=runs/"),
        ("eval checkpoint=ma", "checkpoint=maze.py"),
        ("eval checkpoint=missing/", ""),
        ("compare r", "runs/"),
    ],
)
def test_what_is_offered(line, expected):
    assert offered(line) == expected.split()


@pytest.mark.parametrize("command", COMMANDS)
def test_a_commands_own_keys_are_in_its_help_or_a_runs(command):
    of_a_run = {"init_from", "config", "dataset", "hydra.sweep.dir", "hydra.launcher.n_jobs"}
    assert all(f"{key}=" in help_text(command) for key in COMMANDS[command].keys.keys() - of_a_run)


def test_every_setting_of_a_search_is_offered():
    from rltool.experiments.tuning.plan import SearchSettings

    wanted = [*GROUPS, *(field.name for field in fields(SearchSettings))]
    assert {f"{key}=" for key in wanted} <= {*offered("tune ")}


def test_the_cache_is_renewed_when_stale_or_damaged(monkeypatch, tmp_path):
    known, surveys = vocabulary_cache.load_vocabulary(), []
    monkeypatch.setattr(discovery, "discover_vocabulary", lambda: surveys.append(1) or known)
    monkeypatch.setenv("RLTOOL_CACHE_DIR", str(tmp_path / "cache"))
    for stamp, count in [("old", 1), ("old", 1), ("new", 2)]:
        monkeypatch.setattr(vocabulary_cache, "_stamp", lambda stamp=stamp: stamp)
        assert vocabulary_cache.load_vocabulary() == known
        assert len(surveys) == count
    next(Path("cache").iterdir()).write_text("[")
    assert vocabulary_cache.load_vocabulary() == known
    assert len(surveys) == 3


def test_a_tab_waits_for_no_heavy_import():
    tab = ["__complete", "bash", "rltool train agent.gam", "agent.gam", ""]
    command = [sys.executable, "-X", "importtime", "-m", "rltool", *tab]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.stdout == "agent.gamma=\n"
    assert not imported & {"torch", "hydra", "gymnasium", "numpy", "rich"}


def test_an_unknown_shell_is_refused(rltool):
    rltool("completion", "csh").assert_refused("bash|zsh|fish")


# Keys, and the arguments that the command then gets.
TYPED = [
    ("tr\tagent=dq\tagent.due\tt\t", ["train", "agent=dqn", "agent.dueling=true"]),
    ("check env=maz\t\t", ["check", "env=maze.py:Maze"]),
    ("eval checkpoint=ru\t\t\t", ["eval", "checkpoint=runs/first try/config.yaml"]),
    ("train -m agent=ppo,a2\t", ["train", "-m", "agent=ppo,a2c"]),
    ("train 'agent=dq\t", ["train", "agent=dqn"]),
]
SHELLS = {
    "bash": (["--norc", "-i"], 'eval "$(rltool completion bash)"'),
    "zsh": (["-f", "-i"], 'bindkey -e; eval "$(rltool completion zsh)"'),
    "fish": (["--no-config", "-i"], "rltool completion fish | source"),
}
# Completes as rltool does, and prints any other command line instead of running it.
STAND_IN = f"""#!/bin/sh
case $1 in __complete|completion) exec {shlex.quote(sys.executable)} -m rltool "$@";; esac
printf '<%s>' "$@"; echo ' arrived'
"""


@contextmanager
def terminal(command, environment):
    """Yields a function that types a line, and returns the arguments that the stand-in got."""
    near, far = pty.openpty()
    shell = subprocess.Popen(command, env=environment, preexec_fn=lambda: os.login_tty(far))

    def enter(keys):
        os.write(near, f"{keys}\n".encode())
        screen = b""
        while b" arrived" not in screen:
            assert select.select([near], [], [], 20)[0], screen
            screen += os.read(near, 4096)
        return re.findall("<(.*?)>", re.search(r"(<[^<>]*>)+ arrived", screen.decode())[0])

    try:
        yield enter
    finally:
        shell.kill()
        shell.wait()
        os.close(near)
        os.close(far)


@pytest.mark.parametrize("shell", SHELLS)
def test_tabs_in_a_real_shell(shell, write, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    write("bin/rltool", STAND_IN)
    Path("bin/rltool").chmod(0o755)
    path = f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "HOME": str(tmp_path), "TERM": "vt100"}
    flags, setup = SHELLS[shell]
    with terminal([shell, *flags], environment) as enter:
        assert enter(f"{setup}; rltool ready") == ["ready"]
        for keys, arguments in TYPED:
            assert enter(f"rltool {keys}") == arguments
        if shell != "fish":  # which hides the words after the cursor
            back = "\x02" * len(" agent=dqn")  # Ctrl-B
            assert enter(f"rltool train agent.due agent=dqn{back}\t")[1] == "agent.dueling="
