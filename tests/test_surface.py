"""What rltool promises to keep: surface.txt, one fact a line.

`python -m tests.test_surface` adds new lines to it. No line of a released version may go.
"""

import inspect
from dataclasses import fields
from pathlib import Path

from docs.public import METHODS, NOT_BUILT, module_named, public_modules
from rltool import agents
from rltool.cli.commands import COMMANDS
from rltool.envs import EnvSettings
from rltool.trainers.settings import TrainerSettings
from rltool.trainers.setup.config import RunSettings

ROOT = Path(__file__).parents[1]
RECORD = Path(__file__).with_name("surface.txt")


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
