"""Envs of two plain functions, which Numba compiles. Importing this registers the shipped ones."""

import gymnasium

for _name, _limit, _solved_at in (("CartPole", 500, 475.0), ("Pendulum", 200, None)):
    gymnasium.register(
        f"compiled/{_name}-v1",
        f"rltool.envs.compiled.classic:{_name}",
        reward_threshold=_solved_at,
        max_episode_steps=_limit,
    )
