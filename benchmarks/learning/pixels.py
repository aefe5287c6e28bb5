"""Learning from images: `experiment=atari-quick` on Atari, and PQN's preset on MinAtar."""

import json
import shutil
from functools import partial
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from learning.matrix import IMAGES
from learning.sweeps import Group, compare, provenance, rltool, seeds, sweep
from measure import measure
from plan import Plan
from results import Results
from tables import mean_and_each, score, short_count, table, times
from workloads import WORKLOADS


class Game(NamedTuple):
    timesteps: int
    seeds: int
    aim: int  # for each seed


PONG = "PongNoFrameskip-v4"
GAMES = {
    PONG: Game(700_000, 3, 18),
    "ALE/Pong-v5": Game(1_500_000, 3, 15),
    "BreakoutNoFrameskip-v4": Game(3_000_000, 1, 100),
}
EPISODES = 10
ZOO_STEPS_TO_18 = 2_100_000
_FILMED_STEPS = 300
# DQN's training returns after 5 million steps. docs/results.md says whose they are.
PUBLISHED_ON_MINATAR = {
    "Asterix": 16.5,
    "Breakout": 10,
    "Freeway": 50,
    "Seaquest": 20,
    "SpaceInvaders": 44,
}


def _words(game: str) -> list[str]:
    budget = f"trainer.timesteps={GAMES[game].timesteps}"
    return ["experiment=atari-quick", f"env={game}", budget, "trainer.checkpoint_interval=0"]


def race_section(folder: Path) -> str:
    """One run at a time on all cores, each followed by a timing of Stable-Baselines3."""
    plan, rates = Plan(Results(folder / "rates.jsonl")), []
    for seed in seeds(1 + GAMES[PONG].seeds)[1:]:  # The first took part in choosing the recipe.
        rltool(
            *("train", *_words(PONG), f"seed={seed}", "device=cpu", "resume=auto"),
            *("trainer.eval_interval=0", f"trainer.eval_episodes={EPISODES}"),
            f"run_dir={folder / 'runs' / str(seed)}",
        )
        timing = partial(measure, plan, "sb3", WORKLOADS["ppo-pong"], seed)
        rates.append(plan.results.once({"seed": seed}, timing)["steps_per_s"])
    curve, film = IMAGES / "results-pong.svg", IMAGES / "pong.gif"
    (group,) = compare(folder / "runs", {"seconds": curve})
    _film(group.runs[0], film)
    theirs = ZOO_STEPS_TO_18 / median(rates)
    line = [*_line(PONG, group), f"{theirs / 60:.0f}", times(theirs / group.seconds)]
    legend = (
        f"Stable-Baselines3's minutes are for {short_count(ZOO_STEPS_TO_18)} steps at the "
        f"{median(rates):.0f} steps a second that it made between these runs. {provenance()}"
    )
    figures = [*_FIGURES, "Stable-Baselines3", "Lead"]
    pictures = [
        f"![Returns of training games against time](images/{curve.name})",
        f"![The first seed's policy plays the right paddle](images/{film.name})",
    ]
    return "\n\n".join([table(["Env"], figures, [line], legend), *pictures])


def _film(run: Path, film: Path) -> None:
    with TemporaryDirectory() as scratch:
        draft = Path(scratch, film.name)
        limit = f"max_episode_steps={_FILMED_STEPS}"
        rltool("eval", f"checkpoint={run}", "episodes=1", limit, f"video={draft}")
        shutil.copy(draft, film)


def game_section(game: str, folder: Path) -> str:
    sweep(folder, _words(game), GAMES[game].seeds, EPISODES)
    return table(["Env"], _FIGURES, [_line(game, *compare(folder))], provenance())


_FIGURES = ["Steps", "Return", "Aim", "Seeds that reach it", "Minutes"]


def _line(game: str, group: Group) -> list[str]:
    aim = GAMES[game].aim
    reaching = f"{sum(each >= aim for each in group.scores)} of {len(group.scores)}"
    steps, minutes = short_count(group.timesteps), f"{group.seconds / 60:.1f}"
    return [game, steps, mean_and_each(group.scores), str(aim), reaching, minutes]


def minatar_section(folder: Path) -> str:
    envs = {f"MinAtar/{game}-v0": figure for game, figure in PUBLISHED_ON_MINATAR.items()}
    words = ["agent=pqn", f"env={','.join(envs)}", "trainer.eval_max_episode_steps=10000"]
    sweep(folder, [*words, "trainer.checkpoint_interval=0"], 3, 30)
    lines = []
    for group in sorted(compare(folder), key=lambda group: group.env):
        training, figure = fmean(map(late_training_return, group.runs)), envs[group.env]
        is_reached = min(training, fmean(group.scores)) >= figure
        cells = [mean_and_each(group.scores), score(training), f"{group.seconds:.0f}", str(figure)]
        lines.append([group.env, *cells, "yes" if is_reached else "**no**"])
    figures = ["Return", "In training", "Seconds", "Published DQN", "Reached"]
    return table(["Env"], figures, lines, provenance())


def late_training_return(run: Path) -> float:
    """The mean of what was logged in the last tenth of the run."""
    rows = [*map(json.loads, (run / "metrics.jsonl").read_text().splitlines())]
    late = [row for row in rows if row["timesteps"] > 0.9 * rows[-1]["timesteps"]]
    return fmean(row["episode/return"] for row in late if "episode/return" in row)
