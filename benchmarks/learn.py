"""Trains the runs behind docs/results.md, and writes its tables and curves.

Every run is kept, so the same command continues an interrupted one. A section is written as soon
as it is whole.
"""

import shutil
import sys
from argparse import ArgumentParser
from functools import partial
from pathlib import Path

import report
from learning import defaults, demonstrations, games, matrix, offline, pixels, xqc
from venvs import ROOT

PAGE = ROOT / "docs" / "results.md"
# Each takes its folder of runs, and returns its part of the page.
SECTIONS = {name: partial(matrix.section, name) for name in matrix.SWEEPS} | {
    f"defaults-{name}": partial(defaults.section, name) for name in defaults.TRIALS
}
SECTIONS |= {"xqc-mujoco": xqc.mujoco_section, "xqc-dm-control": xqc.dm_control_section}
SECTIONS |= {
    "pong": pixels.race_section,
    "sticky-pong": partial(pixels.game_section, "ALE/Pong-v5"),
    "breakout": partial(pixels.game_section, "BreakoutNoFrameskip-v4"),
    "minatar": pixels.minatar_section,
    "offline": offline.section,
    "offline-peer": offline.peer_section,
    "offline-speed": offline.speed_section,
    "carrying-on": demonstrations.carrying_on_section,
    "demonstrations": demonstrations.sparse_section,
    "tictactoe": partial(games.section, "tictactoe"),
    "connect-four": partial(games.section, "connect-four"),
    "nim": partial(games.section, "nim"),
}


def main(words: list[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--sections", nargs="+", choices=SECTIONS, default=[*SECTIONS], help="default: all")
    add("--runs", type=Path, default=ROOT / "benchmarks" / "results", help="keeps the runs")
    add("--fresh", action="store_true", help="delete the chosen sections' runs first")
    arguments = parser.parse_args(words)
    report.check_markers(PAGE, arguments.sections)
    for name in arguments.sections:
        folder = arguments.runs.resolve() / name
        if arguments.fresh and folder.exists():
            shutil.rmtree(folder)
        part = SECTIONS[name](folder)
        report.rewrite(PAGE, {name: part})
        print(f"{part}\n\nWrote {name} in {PAGE}")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("\nInterrupted. The same command, without --fresh, continues from here.")
