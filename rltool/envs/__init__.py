"""Every env as one batched form, in which the ends of episodes are settled."""

from rltool.envs.adapters.bidexhands import load_bidexhands_env
from rltool.envs.adapters.isaac_loaders import (
    load_isaacgym_env_preview2,
    load_isaacgym_env_preview3,
    load_isaacgym_env_preview4,
    load_isaaclab_env,
    load_omniverse_isaacgym_env,
)
from rltool.envs.adapters.wrapping import wrap_env
from rltool.envs.batched import BatchedEnv
from rltool.envs.compiled.env import CompiledEnv
from rltool.envs.factory.making import make_env
from rltool.envs.factory.registry import canonical_env_id as canonical_env_id
from rltool.envs.factory.settings import EnvSettings
from rltool.envs.steps import Episode, Step

__all__ = [
    "BatchedEnv",
    "CompiledEnv",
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
