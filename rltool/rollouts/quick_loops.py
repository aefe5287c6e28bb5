"""Which agents and envs can do without `run_steps`."""

from typing import TYPE_CHECKING, Any

from rltool.agents.base.agent import Agent
from rltool.envs import BatchedEnv
from rltool.envs.adapters.serial import SerialEnvs
from rltool.envs.compiled.batch import CompiledEnvs

if TYPE_CHECKING:
    from rltool.rollouts.in_place import ChainedLoop


def quick_loop(player: Any, env: BatchedEnv) -> "ChainedLoop | None":
    """A loop that gives the same results sooner, if there is one."""
    if not (isinstance(player, Agent) and isinstance(env, SerialEnvs) and player.only_runs_actor()):
        return None
    is_native = isinstance(env, CompiledEnvs) and env.why_not_native() is None
    if getattr(env.step, "__func__", None) is not SerialEnvs.step:
        return None
    if not (is_native or env.can_step_in_place):
        return None
    memory = player.memory
    if memory.idle or memory.buffers_in_order(player.columns.recorded) is None:
        return None
    if (program := player.actor.program_for(env.observation, env.first)) is None:
        return None
    # Imported late, so that eager runs do not load LLVM.
    from rltool.rollouts.in_place import InPlaceLoop
    from rltool.rollouts.native import NativeLoop

    return (NativeLoop if is_native else InPlaceLoop)(player, env, program)
