"""Starts one of NVIDIA's simulators, and makes one of its tasks. `wrap_env` takes the result.

Without `num_envs` a task has as many copies as its own config says.
"""

import atexit
import contextlib
import functools
import importlib
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium

from rltool.errors import UsageError, suggest

_ISAAC_GYM = "Isaac Gym", "https://developer.nvidia.com/isaac-gym"
_ISAAC_GYM_ENVS = "Isaac Gym's tasks", "https://github.com/isaac-sim/IsaacGymEnvs"
_OMNIVERSE = "Omniverse Isaac Gym", "https://github.com/isaac-sim/OmniIsaacGymEnvs"
_ISAAC_LAB = "Isaac Lab", "https://isaac-sim.github.io/IsaacLab"


def load_isaaclab_env(
    task_name: str,
    num_envs: int | None = None,
    headless: bool = True,
    device: str = "cuda:0",
    render_mode: str | None = None,
) -> Any:
    """Finds the simulator under any of its names: isaaclab, omni.isaac.lab or omni.isaac.orbit."""
    app = _import(_ISAAC_LAB, "isaaclab.app", "omni.isaac.lab.app", "omni.isaac.orbit.app")
    _launch(app, headless and render_mode != "human", render_mode == "rgb_array")
    # Only a running app lets these be imported, which registers the tasks.
    utils = _import(_ISAAC_LAB, f"{app.__name__.removesuffix('.app')}_tasks.utils")
    if task_name not in gymnasium.registry:
        known = [name for name in gymnasium.registry if name.startswith("Isaac")]
        raise UsageError(f"Isaac Lab has no task {task_name}. {suggest(task_name, known)}".strip())
    place = {"use_gpu": device != "cpu"} if "orbit" in app.__name__ else {"device": device}
    config = utils.parse_env_cfg(task_name, num_envs=num_envs, **place)
    return gymnasium.make(task_name, disable_env_checker=True, cfg=config, render_mode=render_mode)


@functools.cache
def _launch(app: Any, headless: bool, cameras: bool) -> None:
    launcher = app.AppLauncher({"headless": headless, "enable_cameras": cameras})
    atexit.register(launcher.app.close)


def load_omniverse_isaacgym_env(
    task_name: str,
    num_envs: int | None = None,
    headless: bool = True,
    cli_args: Sequence[str] = (),
) -> Any:
    """`cli_args` are overrides of the task's own config, such as `task.env.episodeLength=500`."""
    package = _import(_OMNIVERSE, "omniisaacgymenvs")
    _import(_OMNIVERSE, "omniisaacgymenvs.utils.hydra_cfg.hydra_utils")  # registers resolvers
    reformat = _import(_OMNIVERSE, "omniisaacgymenvs.utils.hydra_cfg.reformat")
    hydra = _import(_OMNIVERSE, "hydra")  # the simulator's own config is in Hydra's form
    overrides = [f"task={task_name}", f"headless={headless}", *cli_args]
    if num_envs:
        overrides.append(f"num_envs={num_envs}")
    with hydra.initialize_config_dir(str(Path(package.__path__[0], "cfg")), version_base=None):
        config = reformat.omegaconf_to_dict(hydra.compose("config", overrides))
    envs = _import(_OMNIVERSE, "omniisaacgymenvs.envs.vec_env_rlgames")
    env = envs.VecEnvRLGames(headless=headless, sim_device=config["device_id"])  # starts the app
    _import(_OMNIVERSE, "omniisaacgymenvs.utils.task_util").initialize_task(config, env)
    return env


def load_isaacgym_env_preview4(
    task_name: str,
    num_envs: int | None = None,
    headless: bool = True,
    device: str = "cuda:0",
) -> Any:
    import_isaacgym()
    return _import(_ISAAC_GYM_ENVS, "isaacgymenvs").make(
        seed=0,  # it seeds nothing with it
        task=task_name,
        num_envs=num_envs,
        sim_device=device,
        rl_device=device,
        graphics_device_id=-1 if headless else 0,
        headless=headless,
    )


load_isaacgym_env_preview3 = load_isaacgym_env_preview4


def load_isaacgym_env_preview2(
    task_name: str,
    num_envs: int | None = None,
    headless: bool = True,
    cli_args: Sequence[str] = (),
) -> Any:
    """Preview 2 keeps its tasks in the folder `rlgpu`, as scripts that read the command line."""
    folder = Path(import_isaacgym().__path__[0]).parent / "rlgpu"
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    config, tasks = _import(_ISAAC_GYM, "utils.config"), _import(_ISAAC_GYM, "utils.parse_task")
    with as_script_in(folder, task_name, num_envs, headless, cli_args):
        arguments = config.get_args()
        task, training, _ = config.load_cfg(arguments)
        physics = config.parse_sim_params(arguments, task, training)
        return tasks.parse_task(arguments, task, training, physics)[1]


@contextlib.contextmanager
def as_script_in(
    folder: Path, task_name: str, num_envs: int | None, headless: bool, cli_args: Sequence[str]
) -> Iterator[None]:
    """For tasks that take their settings from `sys.argv`, and their assets by relative paths."""
    arguments = ["--task", task_name]
    if headless:
        arguments.append("--headless")
    arguments += cli_args
    if num_envs:
        arguments += ["--num_envs", str(num_envs)]
    own_arguments, sys.argv = sys.argv, [sys.argv[0], *arguments]
    try:
        with contextlib.chdir(folder):
            yield
    finally:
        sys.argv = own_arguments


def import_isaacgym() -> ModuleType:
    """It refuses to be imported after torch."""
    return _import(_ISAAC_GYM, "isaacgym")


def _import(simulator: tuple[str, str], *names: str) -> Any:
    """The first of those modules that is installed."""
    for name in names:
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise  # the module is there, and one of its own imports failed
    title, address = simulator
    raise UsageError(f"This needs {title}, and there is no module {names[0]}. Get it at {address}")
