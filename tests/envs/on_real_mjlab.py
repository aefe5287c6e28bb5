"""An env for `env=`, in a venv that has mjlab. `test_mjlab.py` trains on it."""

import mjlab.tasks  # noqa: F401 (it registers them)
from mjlab.envs import ManagerBasedRlEnv
from mjlab.tasks.registry import load_env_cfg


def balance(num_envs=1):
    config = load_env_cfg("Mjlab-Cartpole-Balance")
    config.scene.num_envs, config.episode_length_s = num_envs, 5.0
    return ManagerBasedRlEnv(config, device="cpu")
