"""Every env as one batched form, in which the ends of episodes are settled."""

from rltool.envs.batched import BatchedEnv, Episode, Step
from rltool.envs.bidexhands import load_bidexhands_env
from rltool.envs.isaac_loaders import (
    load_isaacgym_env_preview2,
    load_isaacgym_env_preview3,
    load_isaacgym_env_preview4,
    load_isaaclab_env,
    load_omniverse_isaacgym_env,
)
from rltool.envs.making import make_env
from rltool.envs.registry import canonical_env_id as canonical_env_id
from rltool.envs.settings import EnvSettings
from rltool.envs.wrapping import wrap_env

__all__ = [
    "BatchedEnv",
    "EnvSettings",
    "Episode",
    "Step",
    "load_bidexhands_env",
    "load_isaacgym_env_preview2",
    "load_isaacgym_env_preview3",
    "load_isaacgym_env_preview4",
    "load_isaaclab_env",
    "load_omniverse_isaacgym_env",
    "make_env",
    "wrap_env",
]
