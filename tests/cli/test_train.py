import argparse
import shlex
from pathlib import Path

import gymnasium
import pytest
import yaml
from rich.console import Console


def test_a_run_ends_with_its_result_and_commands_that_work(train, rltool, summary):
    result = train()
    [run_dir] = Path("outputs").iterdir()
    assert (result.status, result.err) == (0, "")
    assert summary(run_dir)["timesteps"] == 16
    assert "16 / 16 steps" in result.out
    assert "Mean return 3.00 (std 0.0) over 1 episode." in result.out
    assert "\x1b" not in result.out

    evaluate, tensorboard = map(shlex.split, result.out.splitlines()[-2:])
    assert tensorboard[1:] == ["--logdir", str(run_dir)]
    assert rltool(*evaluate[1:]).status == 0


def test_a_terminal_gets_a_live_bar(train, monkeypatch):
    monkeypatch.setattr(Console, "is_terminal", True)  # an older Rich never forgets FORCE_COLOR
    monkeypatch.setenv("TERM", "xterm")
    out = train().out
    assert "━" in out
    assert "16 / 16 steps" in out
    assert out.rindex("\x1b[?25h") > out.rindex("\x1b[?25l")  # the cursor is back


def test_cfg_job_prints_what_a_run_would_use_and_writes_nothing(train, users_folder):
    printed = yaml.safe_load(train("--cfg", "job", "agent.gamma=0.5").out)
    assert [path.name for path in users_folder.iterdir()] == ["mine.py"]
    train("agent.gamma=0.5", "run_dir=run")
    assert printed == yaml.safe_load(Path("run/config.yaml").read_text())
    assert printed["agent"]["gamma"] == 0.5


@pytest.mark.parametrize(
    ("group", "option", "built"),
    [
        ("env", "Acrobot-v1", "Acrobot-v1"),
        ("agent", "{_target_: rltool.agents.PPO, gamma: 0.5}", "gamma=0.5"),
        ("model", "{_target_: mine.OwnNetwork, hidden: [5]}", "OwnNetwork(hidden=[5]"),
        ("memory", "_target_: mine.OwnMemory", "OwnMemory"),
        ("preprocessor", "none", "none"),
        ("scheduler", "cosine", "Cosine"),
        ("scheduler", "{_target_: torch.optim.lr_scheduler.StepLR, step_size: 2}", "StepLR"),
    ],
)
def test_a_groups_choice_changes_what_is_built(train, write, group, option, built):
    is_file = "_target_" in option
    write(f"conf/{group}/own.yaml", option if is_file else "")
    chosen = train("--config-dir", "conf", f"{group}={'own' if is_file else option}")
    assert built in chosen.part(group)
    assert built not in train().part(group)


def test_agent_and_noise_choices_change_what_is_built(train):
    td3 = "agent=td3", "env=Pendulum-v1"
    result = train(*td3, "noise=ou")
    assert result.part("agent") == "TD3"
    assert "OrnsteinUhlenbeckNoise" in result.part("noise")
    assert "GaussianNoise" in train(*td3, "noise=gaussian").part("noise")


def test_the_trainer_can_be_the_users_own(train, write):
    write("conf/trainer/signing.yaml", "_target_: mine.py:SigningTrainer")
    assert "trained by SigningTrainer" in train("-cd", "conf", "trainer=signing").out


def test_an_env_takes_arguments_and_wrappers(train, summary):
    wrappers = "env.wrappers=[FlattenObservation,{_target_:mine.Bonus,amount:10}]"
    train("+env.kwargs.length=5", "env.kwargs.pay=2", wrappers, "run_dir=run")
    assert summary("run")["mean_return"] == 5 * (2 + 10)


def test_a_package_can_register_the_env(train, write, summary):
    write("my/__init__.py", "")
    write(
        "my/package.py",
        "import gymnasium\ngymnasium.register('Thing-v0', 'mine:Counter', kwargs={'length': 7})",
    )
    try:
        train("env=my.package:Thing-v0", "run_dir=run")
    finally:
        gymnasium.registry.pop("Thing-v0", None)
    assert summary("run")["mean_return"] == 7


@pytest.mark.parametrize("name", ["lr=1,b (é)", "[bold]x[/] :smile:", "it's ~$HOME"])
def test_the_users_text_stays_text(train, rltool, write, name):
    write(f"{name}/env.py", Path("mine.py").read_text())
    result = train(f"env={name}/env.py:Counter", f"run_dir={name}/run")
    assert f"{name}/env.py:Counter" in result.part("env")
    assert f"Saved in {name}/run" in result.out
    evaluate = shlex.split(result.out.splitlines()[-2])
    assert rltool(*evaluate[1:], f"output={name}/result.json").status == 0
    assert Path(name, "result.json").is_file()
    train(f"agent={name}").assert_refused(name)


def test_ctrl_c_keeps_the_run(train, summary):
    result = train("env.kwargs.fault=ctrl-c", "run_dir=run")
    assert result.status == 130
    assert "Interrupted after" in result.out
    assert summary("run")["status"] == "interrupted"


def test_no_parser_has_help_that_python_3_14_refuses(train, monkeypatch):
    add_argument = argparse.ArgumentParser.add_argument

    def as_in_python_3_14(parser, *names, **options):
        assert isinstance(options.get("help", ""), str)  # Hydra's own parser passes an object
        return add_argument(parser, *names, **options)

    monkeypatch.setattr(argparse.ArgumentParser, "add_argument", as_in_python_3_14)
    assert train("-m").status == 0
