"""Times TQC and CrossQ beside SB3-Contrib's, in turns, with the same networks and settings.

    python benchmarks/contrib.py --env HalfCheetah-v5

A step is one of the env and one update. Both libraries have one thread, and the figures are medians
of processor time, so a busy machine disturbs them little.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial

import gymnasium
import sb3_contrib
import torch

from rltool import agents
from rltool.backends.threads import using_kernel_threads
from rltool.cli.process import tune_process
from rltool.envs import wrap_env
from rltool.rollouts import collect_rollouts

# The agent and its critics' width. The last is SB3-Contrib's default for CrossQ.
CASES = (("TQC", 256), ("CrossQ", 256), ("CrossQ", 1024))
_WARM_UP = 300
_STEPS_IN_A_TURN = 12  # which CrossQ's policy delay divides

Turn = Callable[[], object]


def rltools_turn(name: str, env: str, width: int) -> Turn:
    game = wrap_env(gymnasium.make(env))
    agent = getattr(agents, name)(
        game.observation_space,
        game.action_space,
        critic_model={"hidden": [width, width]},
        learning_starts=_WARM_UP,
        backend="native",
        device="cpu",
        seed=0,
    )
    collect_rollouts(agent, game, _WARM_UP)

    def turn() -> None:
        for _ in range(_STEPS_IN_A_TURN):
            collect_rollouts(agent, game, 1)
            agent.learn()

    return turn


def peers_turn(name: str, env: str, width: int) -> Turn:
    networks = {"net_arch": {"pi": [256, 256], "qf": [width, width]}}
    model = getattr(sb3_contrib, name)(
        "MlpPolicy", env, policy_kwargs=networks, learning_starts=_WARM_UP, device="cpu", seed=0
    )
    model.learn(_WARM_UP)
    return partial(model.learn, _STEPS_IN_A_TURN, reset_num_timesteps=False)


def seconds_a_step(turn: Turn) -> float:
    began = time.process_time()
    turn()
    return (time.process_time() - began) / _STEPS_IN_A_TURN


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", default="Pendulum-v1")
    parser.add_argument("--turns", type=int, default=20)
    arguments = parser.parse_args()
    tune_process()
    torch.set_num_threads(1)
    for name, width in CASES:
        with using_kernel_threads(1):
            turns = [make(name, arguments.env, width) for make in (rltools_turn, peers_turn)]
            for turn in turns:
                turn()  # in which rltool's step is captured
            rounds = [[*map(seconds_a_step, turns)] for _ in range(arguments.turns)]
        ours, theirs = map(statistics.median, zip(*rounds, strict=True))
        print(
            f"{name}, critics {width} wide: {1000 * ours:.1f} ms a step; "
            f"SB3-Contrib {1000 * theirs:.1f} ms; {theirs / ours:.2f} times as fast",
            flush=True,
        )


if __name__ == "__main__":
    main()
