"""How long `rltool runs` takes over 1,000 runs, from the command's start to its end.

python benchmarks/runs.py

It trains one tiny run, copies it, and takes under a minute.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

RUNS, REPEATS = 1000, 5
RLTOOL = (sys.executable, "-m", "rltool")


def seconds_to_list(folder: Path, *filters: str) -> tuple[float, float]:
    """On the clock, and of the processor, which other work on the machine changes less."""
    start, used = time.perf_counter(), sum(os.times()[2:4])
    listing = subprocess.run([*RLTOOL, "runs", folder, *filters], capture_output=True, check=True)
    seconds = time.perf_counter() - start
    assert len(listing.stdout.splitlines()) == 1 + RUNS
    return seconds, sum(os.times()[2:4]) - used


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        run, folder = Path(scratch, "run"), Path(scratch, "runs")
        words = ["trainer.timesteps=256", "backend=eager", "tags=[timed]", f"run_dir={run}"]
        subprocess.run([*RLTOOL, "train", *words], stdout=subprocess.DEVNULL, check=True)
        for index in range(RUNS):
            copy = folder / f"sweep-{index // 50}" / f"seed={index % 50}"
            shutil.copytree(run, copy, copy_function=os.link)
        for filters in ([], ["tags=timed", "trainer.timesteps=256"]):
            times = [seconds_to_list(folder, *filters) for _ in range(REPEATS)]
            command = " ".join(["rltool runs DIR", *filters])
            clock, processor = map(median, zip(*times, strict=True))
            print(f"{command}: {clock:.2f} s ({processor:.2f} s of processor time)")


if __name__ == "__main__":
    main()
