"""Starts one of NVIDIA's simulators, and makes one of its tasks. `wrap_env` takes the result.

Without `num_envs` a task has as many copies as its own config says.
"""

import contextlib
import importlib
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium

from rltool.envs.adapters.isaac_app import gpu_of_rank, launch_app, launch_for, launches_from_config
from rltool.errors import UsageError, suggest

_ISAAC_GYM = "Isaac Gym", "https://developer.nvidia.com/isaac-gym"
_ISAAC_GYM_ENVS = "Isaac Gym's tasks", "https://github.com/isaac-sim/IsaacGymEnvs"
_OMNIVERSE = "Omniverse Isaac Gym", "https://github.com/isaac-sim/OmniIsaacGymEnvs"
_ISAAC_LAB = "Isaac Lab", "https://isaac-sim.github.io/IsaacLab"
_APPS = "isaaclab.app", "omni.isaac.lab.app", "omni.isaac.orbit.app"


def load_isaaclab_env(
    task_name: str,
    num_envs: int | None = None,
    headless: bool = True,
    device: str = "cuda",
    render_mode: str | None = None,
) -> Any:
    """Finds the simulator under any of its names: isaaclab, omni.isaac.lab or omni.isaac.orbit."""
    app = _import(_ISAAC_LAB, *_APPS)
    if not launches_from_config(app):
        launch_app(app, headless, device, render_mode)
    utils = _import(_ISAAC_LAB, f"{app.__name__.removesuffix('.app')}_tasks.utils")
    task = _registered_task(task_name)  # that import has registered them
    is_orbit = "orbit" in app.__name__
    place = {"use_gpu": device != "cpu"} if is_orbit else {"device": gpu_of_rank(device)}
    config = utils.parse_env_cfg(task, num_envs=num_envs, **place)
    if launches_from_config(app):
        launch_for(app, config, headless, device, render_mode)
    if getattr(config, "seed", 0) is None:  # it reaches generators that are not torch's too
        import torch

        config.seed = int(torch.randint(2**31, ()))
    return gymnasium.make(task, disable_env_checker=True, cfg=config, render_mode=render_mode)


def start_isaaclab_app(kwargs: Mapping[str, Any], render_mode: str | None) -> None:
    """Starts the app that `load_isaaclab_env` will want, for callers who have yet to import torch.

    Isaac Sim can crash if it starts after torch. Isaac Lab 3 sees to that itself.
    """
    app = _import(_ISAAC_LAB, *_APPS)
    if not launches_from_config(app):
        mode = render_mode or kwargs.get("render_mode")
        launch_app(app, kwargs.get("headless", True), kwargs.get("device", "cuda"), mode)


def _registered_task(name: str) -> str:
    """Isaac Lab 3 has dropped the `-v0` of its ids, and either spelling finds either."""
    bare = name.removesuffix("-v0")
    for spelling in (name, bare, f"{bare}-v0"):
        if spelling in gymnasium.registry:
            return spelling
    known = [each for each in gymnasium.registry if each.startswith("Isaac")]
    raise UsageError(f"Isaac Lab has no task {name}. {suggest(name, known)}".strip())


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
    overrides = [f"task={task_name}", f"headless={headless}", *cli_args]
    if num_envs:
        overrides.append(f"num_envs={num_envs}")
    config = reformat.omegaconf_to_dict(_own_config(package, overrides))
    envs = _import(_OMNIVERSE, "omniisaacgymenvs.envs.vec_env_rlgames")
    env = envs.VecEnvRLGames(headless=headless, sim_device=config["device_id"])  # starts the app
    _import(_OMNIVERSE, "omniisaacgymenvs.utils.task_util").initialize_task(config, env)
    return env


def load_isaacgym_env_preview4(
    task_name: str,
    num_envs: int | None = None,
    headless: bool = True,
    device: str = "cuda",
) -> Any:
    """Makes a task of IsaacGymEnvs. Without `num_envs`, it keeps the task's own count."""
    import_isaacgym()
    package, device = _import(_ISAAC_GYM_ENVS, "isaacgymenvs"), gpu_of_rank(device)
    # Its `make` would put even None in the place of the task's count.
    num_envs = num_envs or _own_config(package, [f"task={task_name}"]).task.env.numEnvs
    return package.make(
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


def _own_config(package: ModuleType, overrides: list[str]) -> Any:
    hydra = importlib.import_module("hydra")  # the simulator's own config is in Hydra's form
    with hydra.initialize_config_dir(str(Path(package.__path__[0], "cfg")), version_base=None):
        return hydra.compose("config", overrides)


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
