"""Trains the user of a CoopIHC bundle to point, and puts the result back into the bundle.

python examples/coopihc_pointing.py
python examples/coopihc_pointing.py stable_baselines3

docs/shipping.md says how to install CoopIHC.
"""

import sys
import tempfile
from pathlib import Path

import gymnasium
import numpy as np
import torch
from coopihc import BaseAgent, BasePolicy, Bundle, State, discrete_array_element
from coopihc.bundle.wrappers.Train import TrainGym
from coopihc.examples.simplepointing.envs import SimplePointingTask
from coopihc.examples.simplepointing.users import CarefulPointer

from rltool.agents import PPO
from rltool.envs.adapters.gym import GymEnv
from rltool.policy.coopihc import RLPolicy
from rltool.trainers import SequentialTrainer

TIMESTEPS = 2048
MOVES = [-5, -1, 1, 5]


class Direction(gymnasium.ObservationWrapper):
    """Which way the goal lies, and whether it is far."""

    def __init__(self, env):
        super().__init__(env)
        self.observation_space = gymnasium.spaces.Box(-1, 1, (2,))

    def observation(self, observation):
        distance = (observation["goal"] - observation["position"]).item()
        return np.sign(distance) * np.float32([1, abs(distance) > 3])


class Moves(gymnasium.ActionWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.action_space = gymnasium.spaces.Discrete(len(MOVES))

    def action(self, action):
        return {"user_action": np.array([MOVES[action]])}


WRAPPERS = {"observation_wrappers": [Direction], "action_wrappers": [Moves]}


def make_action_state():
    action_state = State()
    action_state["action"] = discrete_array_element(low=-5, high=5)
    return action_state


def make_bundle(policy):
    task = SimplePointingTask(gridsize=31, number_of_targets=8)
    user = CarefulPointer(override_policy=(policy, {}))
    # A gain of 1. The package's own ConstantCDGain draws 0 or 1 at random in version 0.0.2.
    gain = State()
    gain["action"] = discrete_array_element(init=1, low=1, high=1, shape=(1, 1))
    assistant = BaseAgent("assistant", agent_policy=BasePolicy(action_state=gain))
    return Bundle(task=task, user=user, assistant=assistant)


def train(env, library, folder):
    env = Moves(Direction(GymEnv(env)))
    if library == "rltool":
        spaces = env.observation_space, env.action_space
        agent = PPO(*spaces, learn_step=256, learning_rate=1e-3, gamma=0.8, seed=0)
        SequentialTrainer(env, agent, {"timesteps": TIMESTEPS}).train()
        path = folder / "user.safetensors"
    else:
        import stable_baselines3

        agent = stable_baselines3.PPO(
            "MlpPolicy", env, n_steps=256, learning_rate=1e-3, gamma=0.8, seed=0
        )
        agent.learn(TIMESTEPS)
        path = folder / "user.zip"
    agent.save(path)
    return path


def mean_steps(bundle, episodes=20):
    steps = 0
    for _ in range(episodes):
        bundle.reset(go_to=1)
        done = False
        while not done:
            _, _, done = bundle.step()
            steps += 1
    return steps / episodes


def main(library="rltool"):
    torch.set_num_threads(1)  # more only slow a network this small
    np.random.seed(0)  # the task draws from it
    random_bundle = make_bundle(BasePolicy(action_state=make_action_state()))
    print("Steps of a random user:", mean_steps(random_bundle))
    env = TrainGym(random_bundle, train_user=True)
    with tempfile.TemporaryDirectory() as folder:
        path = train(env, library, Path(folder))
        policy = RLPolicy(make_action_state(), path, "PPO", env, WRAPPERS, library)
    print("Steps of the trained user:", mean_steps(make_bundle(policy)))


if __name__ == "__main__":
    main(*sys.argv[1:])
