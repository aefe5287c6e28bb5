"""Self-play, judged against players that it has never met."""

import json
from pathlib import Path
from typing import NamedTuple

from learning.sweeps import compare, provenance, rltool, sweep
from tables import short_count, table

SEEDS, GAMES_IN_A_SEAT = 3, 1000
_RULES = "examples/games.py"


class Game(NamedTuple):
    words: list[str]
    opponents: list[str]
    outcome: str


GAMES = {
    "tictactoe": Game(
        ["agent=ppo", "env=pettingzoo/classic/tictactoe_v3"],
        ["random", f"{_RULES}:perfect_tictactoe"],
        "lost",
    ),
    "connect-four": Game(
        ["agent=ppo", "env=pettingzoo/classic/connect_four_v3"],
        ["random", f"{_RULES}:careful_connect_four"],
        "won",
    ),
    "nim": Game(
        ["agent=ppo,dqn", f"env={_RULES}:Nim", "trainer.timesteps=1e5"],
        [f"{_RULES}:perfect_nim"],
        "won",
    ),
}


def section(name: str, folder: Path) -> str:
    game, lines = GAMES[name], []
    sweep(folder, [*game.words, "trainer.checkpoint_interval=0"], SEEDS, 100)
    for group in compare(folder):
        cost = [short_count(group.timesteps), f"{group.seconds / 60:.1f}"]
        for opponent in game.opponents:
            by_seed = [_by_seat(run, opponent, game.outcome) for run in group.runs]
            cells = [", ".join(f"{x:.1%}" for x in seat) for seat in zip(*by_seed, strict=True)]
            lines.append([group.agent, f"`{opponent.rpartition(':')[2]}`", *cost, *cells])
    outcomes = [f"{game.outcome.capitalize()} as {seat}" for seat in ("first", "second")]
    return table(["Agent", "Opponent"], ["Steps", "Minutes", *outcomes], lines, provenance())


def _by_seat(run: Path, opponent: str, outcome: str) -> list[float]:
    if not (output := run / f"against-{opponent.rpartition(':')[2]}.json").exists():
        match = (f"env.opponent={opponent}", f"episodes={2 * GAMES_IN_A_SEAT}")
        rltool("eval", f"checkpoint={run}", *match, f"output={output}")
    metrics = json.loads(output.read_text())["metrics"]
    return [x for key, x in metrics.items() if key.count("/") == 2 and key.endswith(outcome)]
