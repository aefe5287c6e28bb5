"""What rltool promises to keep: surface.txt, one fact a line.

`python -m tests.test_surface` adds new lines to it. No line of a released version may go.
"""

import inspect
import sys
from dataclasses import fields
from functools import cache
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from rltool import agents
from rltool.cli.commands import COMMANDS
from rltool.envs import EnvSettings
from rltool.trainers.settings import TrainerSettings
from rltool.trainers.setup.config import RunSettings

ROOT = Path(__file__).parents[1]
RECORD = Path(__file__).with_name("surface.txt")

PACKAGES = """agents backends cli envs functional memories models noises policy policy.coopihc
    optim preprocessors rollouts runs schedulers trainers"""
# The methods that the manual tells users to call or to override.
METHODS = {
    "Callback": """on_start on_episode_end after_learning on_evaluation on_end state_dict
        load_state_dict""",
    "LiveRun": "log set_env_attributes stop",
    "agents.Agent": """learn save load state_dict load_state_dict default_components
        misfit check set_policy set_memory build_network build_optimizer advance_schedule
        finish_epoch choose_head""",
    "agents.Critics": "of_every_action",
    "agents.DQN": "critic_target critic_loss",
    "agents.PPO": "losses policy_loss value_loss",
    "agents.SAC": "critic_target critic_loss policy_loss temperature_loss",
    "agents.ReplayActorCritic": "deterministic_value",
    "agents.RolloutAgent": "shuffled_epochs",
    "agents.Transitions": "mean",
    "agents.OnPolicyAgent": """improve parameters minibatches deal batch_of forward assess
        estimate_values compile_descent""",
    "agents.OffPolicyAgent": """usual_components set_replay update value_of transitions_of
        value_metrics estimate_values improve transitions""",
    "backends.Backend": "compile",
    "backends.CompiledFunction": "scan",
    "backends.Step": "scan",
    "envs.BatchedEnv": "reset step close snapshot restore set_attributes",
    "memories.RandomMemory": "create_tensor add sample draw update_priorities clear save load",
    "models.Model": "save load",
    "noises.Noise": "draw sample",
    "optim.Adam": "minimize",
    "optim.Targets": "follow copy_of",
    "policy.TrainedPolicy": "sample reset",
    "policy.TrainedTeam": "sample reset",
    "policy.coopihc.RLPolicy": "sample reset",
    "rollouts.Collector": "collect start_episodes end_episodes",
    "rollouts.EnvRunner": "step recent_state",
    "schedulers.Scheduler": "advance observe",
    "trainers.SequentialTrainer": "train eval save",
    "trainers.StepTrainer": "train eval",
    "trainers.Watcher": "started progressed",
}
# Users are handed these, and do not build them.
NOT_BUILT = {"Backend", "BatchedEnv", "CompiledFunction", "Critics", "Draw", "Samples", "Step"}
NOT_BUILT |= {"LiveRun", "Run", "TrainedPolicy", "TrainedTeam", "Transitions", "UsageError"}


@cache
def module_named(name):
    if name != "rltool.policy.coopihc":
        return import_module(name)
    # CoopIHC needs a venv of its own, and a stand-in is enough to read signatures.
    base = type("BasePolicy", (), {"default_value": staticmethod(lambda method: method)})
    import_module("rltool.policy")
    with patch.dict(sys.modules, {"coopihc.policy.BasePolicy": SimpleNamespace(BasePolicy=base)}):
        return import_module(name)


def public_modules():
    return [module_named(name) for name in ["rltool", *(f"rltool.{x}" for x in PACKAGES.split())]]


def arguments(name, function):
    """With the place of each that can be given without its name."""
    yield name
    given = [
        each for each in inspect.signature(function).parameters.values() if each.name != "self"
    ]
    for place, each in enumerate(given):
        if each.kind is each.POSITIONAL_OR_KEYWORD:
            yield f"{name}({place}: {each.name})"
        elif each.kind is each.KEYWORD_ONLY:
            yield f"{name}({each.name}=)"


def python_surface():
    for module in public_modules():
        for name in module.__all__:
            full_name, thing = f"{module.__name__}.{name}", getattr(module, name)
            yield from [full_name] if name in NOT_BUILT else arguments(full_name, thing)
    for owner, methods in METHODS.items():
        module, _, name = f"rltool.{owner}".rpartition(".")
        for method in methods.split():
            function = getattr(getattr(module_named(module), name), method)
            yield from arguments(f"rltool.{owner}.{method}", function)


def config_surface():
    sections = {"": RunSettings, "env.": EnvSettings, "trainer.": TrainerSettings}
    for agent in (getattr(agents, name) for name in agents.__all__):
        if hasattr(agent, "Settings") and not inspect.isabstract(agent):
            sections[f"{agent.__name__} agent."] = agent.Settings
    for prefix, settings in sections.items():
        yield from (f"setting {prefix}{each.name}" for each in fields(settings))
    for group in ("agent", "memory", "model", "noise", "preprocessor", "scheduler", "trainer"):
        yield from (
            f"option {group}={file.stem}" for file in (ROOT / "conf" / group).glob("*.yaml")
        )


def command_surface():
    for name, command in COMMANDS.items():
        yield f"command {name}"
        yield from (f"command {name} {key}=" for key in command.keys)
        yield from (f"command {name} {each}" for flag in command.flags for each in flag.names)


def surface():
    return {*python_surface(), *config_surface(), *command_surface()}


def recorded():
    return set(RECORD.read_text().splitlines())


def test_nothing_that_was_promised_is_gone():
    assert sorted(recorded() - surface()) == []


def test_nothing_becomes_public_by_accident():
    assert sorted(surface() - recorded()) == []


def test_no_other_module_declares_names_public():
    files = (ROOT / "rltool").rglob("*.py")
    declaring = {file for file in files if "\n__all__ = " in file.read_text()}
    assert declaring == {Path(module.__file__) for module in public_modules()}


if __name__ == "__main__":
    RECORD.write_text("".join(f"{line}\n" for line in sorted(recorded() | surface())))
