"""What loading a dataset costs in time and in RAM.

python benchmarks/loading.py [STEPS ...]

It writes HalfCheetah-sized data into the temporary folder: 4 GB for ten million steps. Linux only.
"""

import sys
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np

import rltool
from processes import call
from rltool.datasets.minari_files import Episode, MinariWriter
from rltool.spaces import Layout
from saving import Wide, megabytes

EPISODE = 1000


def write(folder: Path, steps: int) -> list[Path]:
    minari, parquet, csv = (folder / name for name in ("minari", "steps.parquet", "steps.csv"))
    layouts = Layout.of(Wide.observation_space, "obs"), Layout.of(Wide.action_space, "action")
    draw = np.random.default_rng(0).random
    with closing(MinariWriter(minari, *layouts)) as writer:
        for _ in range(steps // EPISODE):
            seen, actions = draw((EPISODE + 1, 17), np.float32), draw((EPISODE, 6), np.float32)
            writer.add(Episode([seen], [actions], draw(EPISODE), False, None))
        writer.finish("Random numbers.")
    names = [*layouts[0].column_names("observation"), *layouts[1].column_names("action"), "reward"]
    numbers = ", ".join(f'random()::FLOAT AS "{name}"' for name in names)
    place = f"range // {EPISODE} AS episode, range % {EPISODE} AS step, false AS terminated"
    duckdb.sql(f"SELECT {place}, {numbers} FROM range({steps})").write_parquet(str(parquet))
    duckdb.read_parquet(str(parquet)).write_csv(str(csv))
    return [minari, parquet, csv]


def load(path: str, small: str) -> tuple[float, float, float]:
    rltool.load_dataset(small, Wide())  # so that imports do not count
    Path("/proc/self/clear_refs").write_text("5")  # which resets the peak
    began, before = time.perf_counter(), megabytes("VmRSS")
    dataset = rltool.load_dataset(path, Wide())
    seconds, peak = time.perf_counter() - began, megabytes("VmHWM") - before
    size = sum(x.nbytes for x in (*dataset.observation, dataset.action, dataset.reward)) / 1e6
    return seconds, peak, size


if __name__ == "__main__":
    for steps in [int(float(word)) for word in sys.argv[1:]] or [1_000_000, 10_000_000]:
        with TemporaryDirectory() as scratch, TemporaryDirectory() as other:
            for path, small in zip(
                write(Path(scratch), steps), write(Path(other), EPISODE), strict=True
            ):
                seconds, peak, size = call("loading:load", path=str(path), small=str(small))[0]
                print(
                    f"{steps:>10,} steps, {path.name:13} {seconds:5.1f} s, {peak:5.0f} MB: "
                    f"{peak / size:.2f} times its {size:.0f} MB of numbers"
                )
