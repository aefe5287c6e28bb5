"""`rltool export`."""

from argparse import Namespace
from pathlib import Path
from typing import Any, Literal

from rltool.cli.output import print_table, say, stdout
from rltool.cli.settings import read_settings
from rltool.errors import UsageError, suggest
from rltool.settings import convert
from rltool.storage.outputs import check_output

_OPSETS = range(15, 24)


def run(arguments: Namespace) -> int:
    settings = read_settings("export", arguments.words)
    output: Path | None = settings.get("output")
    if output is None or output.suffix.lower() not in (".onnx", ".pt2"):
        raise UsageError("Name a file that ends in .onnx or .pt2: output=policy.onnx")
    check_output(output, "output")
    trust = convert(settings.get("trust", False), bool, "trust")
    inputs = convert(settings.get("inputs"), Literal["float32", "space"] | None, "inputs")
    opset = _opset(settings.get("opset"), output)

    with stdout.status("Exporting"):
        # These import torch, which a mistake in the command line should not wait for.
        from rltool.policy.shipping.export import export_policy
        from rltool.policy.shipping.loading import open_policy
        from rltool.runs.code import warn_of_changed_code
        from rltool.storage.origins import without_folders

        statistics = settings.get("vec_normalize")
        opened = open_policy(settings["checkpoint"], trust, vec_normalize=statistics)
        warn_of_changed_code(opened.checkpoint.path)
        policy = _chosen(opened.policy, settings.get("agent"))
        env = without_folders(opened.checkpoint.description.get("env") or {})
        normalizers = [*map(str, opened.checkpoint.description.get("env_normalizers") or ())]
        wrappers = [*normalizers, *_wrappers(env)] if env else None
        facts = {"algorithm": opened.algorithm, "env": env.get("id"), "wrappers": wrappers}
        with opened.checkpoint.guarded():  # the exporters import optional packages as they go
            export = export_policy(policy, output, facts, opset, inputs)

    unknown = "those of training, which the file does not name"
    print_table(
        [
            *(("input", str(port)) for port in export.inputs),
            *(("output", str(port)) for port in export.outputs),
            ("wrappers", unknown if wrappers is None else ", ".join(wrappers) or "none"),
        ]
    )
    if wrappers:
        say(
            "The wrappers are not in the file. Pass observations and actions through them yourself."
        )
    if normalizers:
        say(
            f"The env's own code applies {' and '.join(normalizers)}, whose statistics from "
            "training were not saved. Train on the env without that, and let rltool scale."
        )
    say(
        f"Checked in {export.runtime}: the largest difference from the policy is "
        f"{export.largest_difference:.2g} of the action's range."
    )
    say(f"Saved in {output}")
    return 0


def _opset(given: Any, output: Path) -> int | None:
    opset: int | None = convert(given, int | None, "opset")
    if opset is not None and output.suffix.lower() != ".onnx":
        raise UsageError("opset= is for an .onnx file. Leave it out.")
    if opset is not None and opset not in _OPSETS:
        raise UsageError(f"opset must be from {_OPSETS[0]} to {_OPSETS[-1]}, not {opset}.")
    return opset


def _chosen(policy: Any, agent: Any) -> Any:
    if not isinstance(policy, dict):
        if agent is not None:
            raise UsageError("agent= picks one of a team, and this is one agent. Leave it out.")
        return policy
    by_name = {str(name): own for name, own in policy.items()}
    if agent is None:
        raise UsageError(f"This is a team. Export one with agent=NAME: {', '.join(by_name)}.")
    if str(agent) not in by_name:
        raise UsageError(f"The team has no agent {agent}. {suggest(str(agent), by_name)}")
    return by_name[str(agent)]


def _wrappers(env: dict[str, Any]) -> list[str]:
    """Innermost first, from their descriptions alone: importing one would need trust."""
    from rltool.envs.factory.registry import is_atari_name

    names = []
    if is_atari_name(str(env.get("id"))):
        told = [f"frame_stack={env.get('frame_stack') or 4}"]
        told += [f"{key}={env[key]}" for key in ("frame_size", "auto_fire") if env.get(key)]
        names.append(f"Atari preprocessing({', '.join(told)})")
    if (env.get("action_repeat") or 1) > 1:
        names.append(f"action_repeat({env['action_repeat']})")
    for spec in env.get("wrappers") or ():
        given = dict(spec) if isinstance(spec, dict) else {"_target_": spec}
        name = given.pop("_target_", "")
        arguments = ", ".join(f"{key}={value}" for key, value in given.items())
        names.append(f"{name}({arguments})" if arguments else str(name))
    return names
