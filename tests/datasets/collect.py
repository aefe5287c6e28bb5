"""Has Minari's own `DataCollector` write the datasets in collected/.

It needs `minari[create]`, which brings JAX. Run it with `python -m tests.datasets.collect`.
"""

import os
import shutil
from pathlib import Path

import gymnasium
import minari

from tests.datasets.kit import HERE, turn_up

FOLDER = Path(__file__).with_name("collected")

if __name__ == "__main__":
    shutil.rmtree(FOLDER, ignore_errors=True)
    os.environ["MINARI_DATASETS_PATH"] = str(FOLDER)
    gymnasium.register("Dial-v0", f"{HERE}:Dial")
    for data_format in ("hdf5", "arrow"):
        env = minari.DataCollector(gymnasium.make("Dial-v0"), data_format=data_format)
        for falls in (False, True):
            env.unwrapped.falls, is_over = falls, False
            observation, _ = env.reset(seed=0)
            while not is_over:
                observation, _, *ends, _ = env.step(turn_up(observation))
                is_over = any(ends)
        env.create_dataset(f"{data_format}-v0")
