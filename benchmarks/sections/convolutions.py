"""`backend=auto` against `backend=eager` on the image networks, and bfloat16 beside them."""

from collections.abc import Iterator
from functools import partial

from plan import Job, Plan
from processes import call
from results import Row
from tables import table, times

_LIGHT = {
    "architecture": "light",
    "image_units": 256,
    "image_norm": "units",
    "motion_frames": 4,
    "centred_filters": True,
}
# By name: an observation's shape and largest value, the model's settings, and the usual batches.
NETWORKS = {
    "Light, on Atari": ([4, 64, 64], 255, _LIGHT, [256]),
    "Tiny, on MinAtar": ([10, 10, 4], 1, {"architecture": "tiny"}, [32, 128]),
    "Small, on MiniGrid": ([7, 7, 3], 255, {}, [64, 256]),
    "Nature, on Atari": ([4, 84, 84], 255, {}, [32, 256]),
}


def jobs(plan: Plan) -> Iterator[Job]:
    for name in NETWORKS:
        yield Job({"network": name}, partial(_measure, name, plan.scale))


def _measure(name: str, scale: float) -> Row:
    shape, high, model, batch_sizes = NETWORKS[name]
    options = {"shape": shape, "high": high, "model": model, "batch_sizes": batch_sizes}
    return {"sizes": call("gradient_steps:compare_on_images", **options, seconds=3 * scale)[0]}


def report(rows: list[Row]) -> str:
    lines = [
        [row["network"], size["backend"], str(size["batch_size"])]
        + [f"{1000 * size[name]:,.2f}" for name in ("auto", "eager")]
        + [times(size["eager"] / size["auto"])]
        + [f"{1000 * size['bfloat16']:,.2f}" if "bfloat16" in size else "not on this CPU"]
        for row in rows
        for size in row["sizes"]
    ]
    figures = ["Batch", "auto (ms)", "eager (ms)", "auto's lead", "bfloat16 (ms)"]
    legend = (
        "One gradient step of PPO, from the bytes of a minibatch to Adam's step, in float32 but "
        "for the last column. The backends take turns in one process, and each keeps its best "
        "turn. auto has all cores, and PyTorch the better of one thread and all."
    )
    return table(["Network", "auto picks"], figures, lines, legend)
