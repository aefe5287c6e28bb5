"""Times TQC and CrossQ beside SB3-Contrib's, in turns, with the same networks and settings.

    python benchmarks/contrib.py --env HalfCheetah-v5

A step is one of the env and one update. Both libraries have one thread, and the figures are medians
of processor time, so a busy machine disturbs them little.
"""

import argparse
import time

import sb3_contrib

from turns import peers_turn, rltools_turn, seconds_a_step, using_threads

# The agent and its critics' width. The last is SB3-Contrib's default for CrossQ.
CASES = (("TQC", 256), ("CrossQ", 256), ("CrossQ", 1024))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", default="Pendulum-v1")
    parser.add_argument("--turns", type=int, default=20)
    arguments = parser.parse_args()
    for name, width in CASES:
        critics = [width, width]
        networks = {"net_arch": {"pi": [256, 256], "qf": critics}}
        with using_threads(1):
            turns = [
                rltools_turn(name, arguments.env, critic_model={"hidden": critics}),
                peers_turn(getattr(sb3_contrib, name), arguments.env, policy_kwargs=networks),
            ]
            ours, theirs = seconds_a_step(turns, arguments.turns, time.process_time)
        print(
            f"{name}, critics {width} wide: {1000 * ours:.1f} ms a step; "
            f"SB3-Contrib {1000 * theirs:.1f} ms; {theirs / ours:.2f} times as fast",
            flush=True,
        )


if __name__ == "__main__":
    main()
