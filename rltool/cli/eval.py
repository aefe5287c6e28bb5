"""`rltool eval`."""

import json
from argparse import Namespace
from pathlib import Path

from rltool.cli.output import counted, format_return, print_table, say, say_mean_return, stdout
from rltool.cli.settings import read_settings
from rltool.errors import UsageError
from rltool.storage import write_json
from rltool.storage.outputs import check_output


def run(arguments: Namespace) -> int:
    settings = read_settings("eval", arguments.words)
    output, video = settings.pop("output", None), settings.get("video")
    if output is not None:
        check_output(output, "output", _is_a_result)
        if video is not None and video.resolve() == output.resolve():
            raise UsageError(f"output= and video= both name {output}. Give each its own file.")

    with stdout.status("Starting") as status:  # it draws only on a terminal
        # It imports torch, which a mistake in the command line should not wait for.
        from rltool.trainers import evaluate_checkpoint

        result = evaluate_checkpoint(
            settings.pop("checkpoint"),
            on_episode=lambda number, count: status.update(f"Episode {number:,} of {count:,}"),
            **settings,
        )
    episodes = len(result.returns)
    say_mean_return(result.mean_return, result.std_return, episodes)
    say(
        f"Returns ran from {format_return(min(result.returns))}"
        f" to {format_return(max(result.returns))}, with",
        f" {'deterministic' if result.deterministic else 'sampled'} actions.",
    )
    if result.agent_returns:
        print_table((name, format_return(mean)) for name, mean in result.agent_returns.items())
    if result.capped_episodes:
        say(
            f"{result.capped_episodes} of {episodes} did not end, and were cut off at the cap of"
            f" {result.max_episode_steps:,} steps. max_episode_steps= changes it."
        )
    if video is not None:
        filmed = settings.get("video_episodes") or 1
        more = " (video_episodes= takes more)" if filmed < episodes else ""
        say(f"Filmed {counted(filmed, 'episode')} in {video}{more}")
    if output is not None:
        write_json(output, result.as_dict())
        say(f"Saved in {output}")
    return 0


def _is_a_result(file: Path) -> bool:
    try:
        result = json.loads(file.read_bytes())
    except ValueError:
        return False
    return isinstance(result, dict) and "returns" in result
