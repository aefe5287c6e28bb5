"""`rltool record`."""

from argparse import Namespace
from statistics import fmean, pstdev

from rltool.cli.output import counted, print_command, say, say_mean_return, stdout
from rltool.cli.settings import read_settings, take_policy
from rltool.errors import UsageError


def run(arguments: Namespace) -> int:
    settings = read_settings("record", arguments.words)
    if "output" not in settings:
        raise UsageError("Say where the dataset is to go: output=DIR")
    if "replay" in settings and (others := settings.keys() - {"replay", "output"}):
        raise UsageError(f"replay= plays nothing, so {min(others)}= cannot apply. Leave it out.")
    if "eval_env" in settings:
        raise UsageError("rltool record plays one env. Give its settings under env.")
    policy = None if "replay" in settings else take_policy(settings)

    with stdout.status("Starting") as status:
        # They import torch, which a mistake in the command line should not wait for.
        from rltool.trainers.evaluation.recording import record
        from rltool.trainers.evaluation.saved_replay import record_replay

        if policy is None:
            made = record_replay(settings["replay"], settings["output"])
        else:
            made = record(
                policy,
                on_episode=lambda number, count: status.update(f"Episode {number:,} of {count:,}"),
                **settings,
            )
    say_mean_return(fmean(made.returns), pstdev(made.returns), len(made.returns))
    say(f"Recorded {counted(made.steps, 'step')} in {made.path}\n\nNext:")
    print_command("rltool", "train", "agent=bc", f"dataset={made.path}")
    return 0
