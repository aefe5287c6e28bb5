"""Times rltool beside its peers, and writes the tables and the chart of docs/performance.md.

Each measurement is kept as it finishes, so the same command continues an interrupted run. The docs
get only whole sections, measured on the CPU at scale 1 with 3 rounds or more.
"""

import sys
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path

import machine
import report
from plan import ROUNDS, Job, Plan
from results import Results, Row
from sections import SECTIONS
from venvs import ROOT, VENV_OF
from workloads import WORKLOADS

RESULTS_FILE = ROOT / "benchmarks" / "results" / "measurements.jsonl"
_EVERYTHING = {"sections": [*SECTIONS], "workloads": [*WORKLOADS], "peers": [*VENV_OF]}
_ON_A_GPU = {"sections": ["speed"], "workloads": ["sac-pendulum", "ppo-pong"], "peers": ["sb3"]}


def parse_arguments(words: list[str] | None) -> Namespace:
    parser = ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--sections", nargs="+", choices=SECTIONS, help="default: all")
    add("--workloads", nargs="+", choices=WORKLOADS, help="default: all")
    add("--peers", nargs="*", choices=VENV_OF, help="default: all; may be empty")
    add("--rounds", type=int, default=ROUNDS, help="runs of each tool, each with its own seed")
    add("--scale", type=float, default=1.0, help="multiplies the timesteps of learning")
    add("--device", choices=("cpu", "cuda"), default="cpu", help="cuda: SAC and Pong beside sb3")
    add("--results", type=Path, default=RESULTS_FILE, metavar="FILE", help="keeps the measurements")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--fresh", action="store_true", help="measure what is chosen again")
    mode("--report", action="store_true", help="only write the report, from the results file")
    arguments = parser.parse_args(words)
    if not (arguments.rounds > 0 and arguments.scale > 0):
        parser.error("--rounds and --scale must be above 0")
    for name, possible in (_ON_A_GPU if arguments.device == "cuda" else _EVERYTHING).items():
        if (chosen := getattr(arguments, name)) is None:
            setattr(arguments, name, possible)
        elif not {*chosen} <= {*possible}:
            parser.error(f"--device {arguments.device} takes only --{name} {' '.join(possible)}")
    return arguments


def jobs_of(plan: Plan, sections: list[str]) -> list[Job]:
    return [
        Job({"section": name} | job.key, job.measure)
        for name in dict.fromkeys(sections)
        for job in SECTIONS[name].jobs(plan)
    ]


def forget(plan: Plan, jobs: list[Job]) -> None:
    keys = [job.key for job in jobs]
    probes = [
        {"section": "threads", "tool": key["tool"], "workload": key["workload"]}
        for key in keys
        if key["section"] == "speed"
    ]
    plan.results.forget(keys + probes)
    if not any(plan.results.find(section=name) for name in SECTIONS):
        plan.results.forget([{}])


def measure_missing(plan: Plan, jobs: list[Job]) -> None:
    results = plan.results
    missing = [job for job in jobs if not results.find(**job.key)]
    if kept := len(jobs) - len(missing):
        _tell(f"Keeping {kept} of {len(jobs)} from {results.path}. --fresh measures them again.")
    if not missing:
        return
    hardware = machine.hardware(plan.device)
    if any(row["hardware"] != hardware for row in results.find(section="machine")):
        raise SystemExit(f"{results.path} is from other hardware. Remove it, or set --results.")
    for venv in {VENV_OF.get(job.key.get("tool")) for job in missing} - {None}:
        venv.python()
    results.add({"section": "machine", "hardware": hardware, "versions": machine.versions()})
    for number, job in enumerate(missing, 1):
        began = time.perf_counter()
        row = results.once(job.key, job.measure)
        facts = [" ".join(map(str, job.key.values())), f"{time.perf_counter() - began:.0f} s"]
        facts += [f"{row['steps_per_s']:,.0f} steps/s"] if "steps_per_s" in row else []
        _tell(f"{number}/{len(missing)} {', '.join(facts)}")


def rows_of(plan: Plan, section: str) -> list[Row]:
    return [row for job in jobs_of(plan, [section]) for row in plan.results.find(**job.key)]


def write_report(plan: Plan, sections: list[str], is_for_docs: bool) -> None:
    measured = {name: rows for name in sections if (rows := rows_of(plan, name))}
    if not measured:
        raise SystemExit(f"{plan.results.path} has no such measurements.")
    parts = {name: SECTIONS[name].report(rows) for name, rows in measured.items()}
    parts["machine"] = machine.report(plan.results.find(section="machine"))
    print("\n\n".join(f"## {name}\n\n{part}" for name, part in parts.items()))

    everything = Plan(plan.results, rounds=plan.rounds)
    whole = [name for name in measured if len(measured[name]) == len(jobs_of(everything, [name]))]
    if not (is_for_docs and whole):
        _tell("\nThe docs are left alone: they take whole sections, at full scale and rounds.")
        return
    report.rewrite(report.PAGE, {name: parts[name] for name in (*whole, "machine")})
    if "speed" in whole:
        import chart  # matplotlib is large, so not until the measuring is over

        chart.draw(measured["speed"], report.CHART)
    _tell(f"\nWrote {', '.join(whole)} in {report.PAGE}")


def _tell(text: str) -> None:
    print(text, file=sys.stderr)


def main(words: list[str] | None = None) -> None:
    arguments = parse_arguments(words)
    setting = {"scale": arguments.scale, "device": arguments.device}
    chosen = {name: getattr(arguments, name) for name in ("rounds", "workloads", "peers")}
    plan = Plan(Results(arguments.results, **setting), **setting, **chosen)
    is_for_docs = plan.scale == 1 and plan.rounds >= ROUNDS and plan.device == "cpu"
    if is_for_docs:
        report.check_markers(report.PAGE, [*arguments.sections, "machine"])
    jobs = jobs_of(plan, arguments.sections)
    if arguments.fresh:
        forget(plan, jobs)
    if not arguments.report:
        measure_missing(plan, jobs)
    write_report(plan, arguments.sections, is_for_docs)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("\nInterrupted. The same command, without --fresh, continues from here.")
