"""Wall time from typing the command to a solved env."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from measure import best_threads, train_rltool
from plan import Job, Plan
from processes import call
from results import Row
from tables import TOOL_NAMES, by_tool, grouped, middle, table, times, with_range
from venvs import TORCH
from workloads import WORKLOADS

EPISODES = 10


class Goal(NamedTuple):
    target: float
    timesteps: int  # the budget of both rltool's preset and the Zoo
    interval: int  # between evaluations, as rltool's is by default


# By the workload with the same agent and env, whose probe gives Stable-Baselines3 its threads.
GOALS = {"ppo-cartpole": Goal(475, 100_000, 10_000), "sac-pendulum": Goal(-200, 20_000, 2_000)}
_OTHER_AGENTS = {"ppo-cartpole": ["dqn", "pqn"], "sac-pendulum": ["tqc", "crossq", "xqc"]}


def jobs(plan: Plan) -> Iterator[Job]:
    for seed in range(plan.rounds):
        for workload in (each for each in GOALS if each in plan.workloads):
            players = [(tool, WORKLOADS[workload].agent) for tool in plan.tools(["sb3"])]
            for tool, agent in [*players, *(("rltool", each) for each in _OTHER_AGENTS[workload])]:
                key = {"workload": workload, "tool": tool, "agent": agent, "seed": seed}
                yield Job(key, partial(_solve, plan, **key))


def _solve(plan: Plan, workload: str, tool: str, agent: str, seed: int) -> Row:
    work, goal = WORKLOADS[workload], GOALS[workload]
    timesteps, interval = (max(1, round(n * plan.scale)) for n in (goal.timesteps, goal.interval))
    if tool == "rltool":
        arguments = [f"agent={agent}", f"env={work.env}", f"seed={seed}", "device=cpu"]
        arguments += [f"trainer.timesteps={timesteps}", f"trainer.target_return={goal.target}"]
        arguments += [f"trainer.eval_interval={interval}", f"trainer.eval_episodes={EPISODES}"]
        row = train_rltool(arguments)
        row["mean_return"] = row["selection_return"]  # what stopped the run, as for the peer
    else:
        threads = best_threads(plan, tool, workload)
        result, cost = call(
            "peers.zoo:solve",
            python=TORCH.python(),
            **{"env": work.env, "target": goal.target, "timesteps": timesteps},
            **{"interval": interval, "episodes": EPISODES, "seed": seed, "threads": threads},
        )
        row = result | cost._asdict() | {"threads": threads}
    return row | {"solved": row["mean_return"] >= goal.target}


def report(rows: list[Row]) -> str:
    lines = []
    for workload, of_workload in grouped(rows, "workload").items():
        work, tools = WORKLOADS[workload], by_tool(of_workload)
        sb3 = tools.get("sb3")
        for runs in (each for own in tools.values() for each in grouped(own, "agent").values()):
            lines.append(
                [
                    f"{work.env} to {GOALS[workload].target}",
                    TOOL_NAMES[runs[0]["tool"]],
                    runs[0]["agent"],
                    f"{sum(run['solved'] for run in runs)} of {len(runs)}",
                    with_range(runs, "process_s", ".1f"),
                    times(middle(sb3, "process_s") / middle(runs, "process_s")) if sb3 else "",
                    with_range(runs, "timesteps"),
                ]
            )
    intervals = " and ".join(f"{g.interval:,} on {WORKLOADS[n].env}" for n, g in GOALS.items())
    legend = (
        "Medians over the seeds, and their ranges. Seconds are of the whole command, evaluations "
        "included. rltool has its presets, and Stable-Baselines3 the settings of "
        "[RL Baselines3 Zoo](https://github.com/DLR-RM/rl-baselines3-zoo), so the networks and the "
        f"work can differ. Each stops once the mean of {EPISODES} deterministic episodes reaches "
        f"the goal. The timesteps between evaluations are {intervals}. A run that never gets there "
        "counts with its whole time."
    )
    return table(
        ["Goal", "Tool", "Agent"], ["Solved", "Seconds", "To SB3", "Timesteps"], lines, legend
    )
