"""How rltool's cost grows with the envs, the timesteps and the memory."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from measure import arguments_for, train_rltool
from plan import Job, Plan
from results import Row
from tables import table, times
from workloads import WORKLOADS

FACTOR = 10
_PPO, _DQN = WORKLOADS["ppo-cartpole"], WORKLOADS["dqn-cartpole"]
_PPO_LENGTH = 0.1
_ENTRIES = 20_000
_COMPARED = {"Timesteps": "ppo", "Envs": "ppo", "Memory size": "dqn"}


def jobs(plan: Plan) -> Iterator[Job]:
    short = _PPO.scaled(_PPO_LENGTH * plan.scale)
    longer = replace(short, timesteps=FACTOR * short.timesteps)
    entries = max(_DQN.batch_size, round(_ENTRIES * plan.scale))
    cases = {
        "ppo": (f"{short.timesteps:,} steps of {short.num_envs} envs", arguments_for(short)),
        "Timesteps": ("", arguments_for(longer)),
        "Envs": ("", [*arguments_for(longer), f"env.num_envs={FACTOR * short.num_envs}"]),
        "dqn": (f"{entries:,} entries", _filling(entries)),
        "Memory size": ("", _filling(FACTOR * entries)),
    }
    for case, (size, arguments) in cases.items():
        yield Job({"case": case}, partial(_measure, size, arguments))


def _filling(entries: int) -> list[str]:
    """The warm-up fills the memory, since pages that were never written cost nothing."""
    work = replace(_DQN, timesteps=entries + entries // 4)
    sizes = [f"memory.memory_size={entries}", f"agent.learning_starts={entries}"]
    return [*arguments_for(work), *sizes]


def _measure(size: str, arguments: list[str]) -> Row:
    return train_rltool([*arguments, "seed=0", "device=cpu"]) | {"size": size}


def report(rows: list[Row]) -> str:
    cases = {row["case"]: row for row in rows}
    lines = [
        [
            grown,
            f"{base.upper()}, {small['size']}",
            f"{small['train_s']:.2f}",
            f"{large['train_s']:.2f}",
            times(large["train_s"] / small["train_s"]),
            f"{small['peak_mb']:,.0f}",
            f"{large['peak_mb']:,.0f}",
        ]
        for grown, base in _COMPARED.items()
        if (small := cases.get(base)) and (large := cases.get(grown))
    ]
    figures = ["Seconds at 1x", f"At {FACTOR}x", "Growth", "Peak MB at 1x", f"At {FACTOR}x"]
    legend = (
        f"The training loop on CartPole-v1, one run each. Growth of {FACTOR}x is linear, since the "
        "work grows too: each of the added envs takes as many steps, and DQN fills its memory and "
        "then learns for a quarter as many steps again."
    )
    return table([f"{FACTOR} times the", "From"], figures, lines, legend)
