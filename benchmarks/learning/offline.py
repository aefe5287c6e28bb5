"""BC, IQL and TD3+BC on data that rltool has made, beside that data and beside d3rlpy."""

import json
from functools import partial
from pathlib import Path
from statistics import fmean

from learning.sweeps import FIRST_SEED, compare, provenance, rltool, sweep
from machine import usable_cores
from processes import call
from results import Results, Row
from tables import mean_and_each, score, table, times
from venvs import D3RLPY

ENVS = ("Hopper-v5", "HalfCheetah-v5")
AGENTS = {"bc": "BC", "iql": "IQL", "td3_bc": "TD3BC"}  # and their classes
KINDS = ("half-trained", "trained", "replay")
SEEDS, UPDATES, EPISODES = 3, 20_000, 10
_TEACHERS_STEPS, _SAVES, _RECORDED_EPISODES = 100_000, 20, 100


def dataset(folder: Path, env: str, kind: str) -> Path:
    """Made from one run of XQC, unless it is there already."""
    run, output = folder / "teachers" / env, folder / "data" / f"{env}-{kind}"
    if output.exists():
        return output
    interval = _TEACHERS_STEPS // _SAVES
    rltool(
        *("train", "agent=xqc", f"env={env}", f"trainer.timesteps={_TEACHERS_STEPS}", "seed=0"),
        *(f"trainer.{name}_interval={interval}" for name in ("eval", "checkpoint")),
        *(f"trainer.keep_checkpoints={_SAVES}", "trainer.eval_episodes=3", "threads=1"),
        *("resume=auto", f"run_dir={run}"),
    )
    if kind == "replay":
        rltool("record", f"replay={run}", f"output={output}")
    else:
        policy = run / "best" if kind == "trained" else _half_trained(run)
        playing = (f"episodes={_RECORDED_EPISODES}", "deterministic=false")
        rltool("record", f"checkpoint={policy}", *playing, f"output={output}")
    return output


def _half_trained(run: Path) -> Path:
    """The checkpoint whose evaluation is nearest to half of the best."""
    rows = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    scores = {row["timesteps"]: row["eval/return"] for row in rows if "eval/return" in row}
    steps = min(scores, key=lambda steps: abs(scores[steps] - max(scores.values()) / 2))
    return run / "checkpoints" / f"step-{steps:010}" / "agent-xqc.safetensors"


def _scores(folder: Path, env: str, kind: str) -> dict[str, list[float]]:
    runs, data = folder / "runs" / f"{env}-{kind}", dataset(folder, env, kind)
    words = [f"agent={','.join(AGENTS)}", f"env={env}", f"dataset={data}"]
    sweep(runs, [*words, f"trainer.updates={UPDATES}"], SEEDS, EPISODES)
    return {group.agent: group.scores for group in compare(runs)}


def section(folder: Path) -> str:
    lines = []
    for env in ENVS:
        for kind in KINDS:
            scores = _scores(folder, env, kind)
            facts = call("learning.logged:describe", path=str(dataset(folder, env, kind)))[0]
            cells = [f"{facts['steps']:,}", score(facts["mean_return"])]
            lines.append([env, kind, *cells, *(mean_and_each(scores[x]) for x in AGENTS.values())])
    figures = ["Steps", "Return of the data", "BC", "IQL", "TD3+BC"]
    return table(["Env", "Data"], figures, lines, provenance())


def peer_section(folder: Path) -> str:
    """On the replay data of `section`, with one seed for d3rlpy."""
    source, results, lines = folder.with_name("offline"), Results(folder / "d3rlpy.jsonl"), []
    for env in ENVS:
        ours = _scores(source, env, "replay")
        for agent, name in AGENTS.items():
            train = partial(_train_peer, folder, dataset(source, env, "replay"), env, agent)
            theirs = results.once({"env": env, "agent": agent}, train)["score"]
            lines.append([env, name, score(fmean(ours[name])), score(theirs)])
    legend = f"Returns on the replay data, after the same updates. {_versions()} {provenance()}"
    return table(["Env", "Agent"], ["rltool", "d3rlpy"], lines, legend)


def _arrays(folder: Path, data: Path) -> str:
    folder.mkdir(parents=True, exist_ok=True)
    arrays = str(folder / f"{data.name}.npz")
    call("learning.logged:write_arrays", path=str(data), output=arrays)
    return arrays


def _train_peer(folder: Path, data: Path, env: str, agent: str) -> Row:
    policy = str(folder / f"{env}-{agent}.pt")
    work = {"agent": agent, "updates": UPDATES, "seed": FIRST_SEED, "output": policy}
    call("peers.d3rlpy:train", python=D3RLPY.python(), arrays=_arrays(folder, data), **work)
    return {"score": call("learning.logged:score", policy=policy, env=env, episodes=EPISODES)[0]}


def speed_section(folder: Path) -> str:
    """IQL's updates a second, on a quiet machine."""
    data = dataset(folder.with_name("offline"), "HalfCheetah-v5", "replay")
    arrays, lines = _arrays(folder, data), []
    ours = partial(call, "learning.logged:rate", path=str(data))
    theirs = partial(call, "peers.d3rlpy:rate", python=D3RLPY.python(), arrays=arrays)
    for width in (128, 256):
        for threads in sorted({1, usable_cores()}):
            rounds = [
                [tool(width=width, threads=threads)[0] for tool in (ours, theirs)] for _ in "ab"
            ]
            rates = [*map(max, zip(*rounds, strict=True))]
            cells = [f"{rate:,.0f}" for rate in rates]
            lines.append([f"{width}x{width}", str(threads), *cells, times(rates[0] / rates[1])])
    legend = (
        "IQL's updates a second on HalfCheetah's data, with minibatches of 256 and their sampling. "
        f"The tools take two turns each, and keep the better. {_versions()} {provenance()}"
    )
    return table(["Networks"], ["Threads", "rltool", "d3rlpy", "Lead"], lines, legend)


def _versions() -> str:
    return f"d3rlpy is at {D3RLPY.versions()['d3rlpy']}."
