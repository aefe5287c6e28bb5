"""From a plain config to a finished run."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch

from rltool.agents.base.components import KINDS
from rltool.agents.base.ranks import Ranks
from rltool.backends.threads import usable_cores, using_kernel_threads
from rltool.envs import EnvSettings, make_env
from rltool.envs.factory.making import RenderMode
from rltool.envs.factory.normalizers import unlisted_normalizers
from rltool.errors import UsageError
from rltool.policy.placement import can_leave_cpu, is_large
from rltool.runs import RunDirectory
from rltool.runs.saves import Saves
from rltool.seeding import derive_seed, global_streams_seeded
from rltool.storage.flat import budget_of
from rltool.storage.recipes import split_spec
from rltool.trainers.checkup.before_training import warn_of_mismatched_copies
from rltool.trainers.evaluation.env import EvaluationEnvs
from rltool.trainers.evaluation.video import prepare_to_render
from rltool.trainers.progress import Watcher
from rltool.trainers.setup.callbacks import build_callbacks
from rltool.trainers.setup.config import complete_config
from rltool.trainers.setup.datasets import dataset_of, hand_over, warn_of_other_observations
from rltool.trainers.setup.env_config import is_made_once, is_one_a_process
from rltool.trainers.setup.metrics import try_metrics
from rltool.trainers.setup.overview import describe_run
from rltool.trainers.setup.resuming import finished_summary


def train(config: Mapping[str, Any], watcher: Watcher | None = None) -> dict[str, Any]:
    """Trains what the config describes, and returns the summary.

    With `resume`, a run that is finished already returns its own, with `"skipped": True`.
    """
    config, watcher, ranks = complete_config(config), watcher or Watcher(), Ranks()
    if config["resume"] and config["run_dir"] is None:
        raise UsageError("resume=auto looks for the run in run_dir. Add run_dir=DIR.")
    if config["run_dir"] is not None and ranks.is_first and not config["resume"]:
        RunDirectory.check_free(config["run_dir"])
    env_settings = EnvSettings.of(config["env"]) if config["env"] else None
    trainer_class, _, settings = split_spec(config["trainer"], "trainer")
    has_one_env = env_settings is not None and is_made_once(env_settings)
    filming: RenderMode = "rgb_array" if settings["eval_video"] else None
    if env_settings and env_settings.exclusive and ranks.count > 1:
        raise UsageError(
            f"Each of the {ranks.count} ranks would make the env, and env.exclusive=true allows "
            "one copy. Run rltool train without torchrun."
        )
    if env_settings and is_one_a_process(env_settings):
        trainer_class.Settings.of(settings).refuse_evaluations("this simulator allows one env only")

    with ExitStack() as stack:
        cores = config["threads"] or usable_cores()
        stack.enter_context(using_kernel_threads(cores))
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)  # initial weights must not depend on the machine's size
        seed = ranks.own_seed(config["seed"])
        stack.enter_context(global_streams_seeded(derive_seed(seed, "global")))
        mode = _training_mode(settings["headless"]) or (filming if has_one_env else None)
        env: Any = None
        if env_settings:
            env = stack.enter_context(make_env(env_settings, render_mode=mode, cores=cores))
        if has_one_env:
            config = complete_config(config, env)
        if config["resume"] and (
            summary := ranks.from_first(ranks.is_first and finished_summary(config))
        ):
            return summary if ranks.is_first else summary | {"run_dir": None}

        tried_metrics = try_metrics(config)
        agents = _prepare_agents(config, env, ranks)
        large = any(is_large(each) for agent in agents.values() for each in agent.policies)
        torch.set_num_threads(cores if large else 1)
        options: dict[str, Any] = {"watcher": watcher, "evaluation_env": env}
        if config["callbacks"]:  # A user's own trainer may not take any.
            options["callbacks"] = build_callbacks(config["callbacks"])
        evaluation_envs, facts = None, {}
        if ranks.is_first and env_settings:
            evaluation_envs = stack.enter_context(EvaluationEnvs(config, filming))
            options["evaluation_env"] = evaluation_envs.open(env, can_copy=not has_one_env)
            should_differ = config["eval_env"] or env_settings.randomize
            warn_of_mismatched_copies(env, env if should_differ else options["evaluation_env"])
            facts["env_normalizers"] = unlisted_normalizers(env, env_settings)
        if ranks.is_first:  # Claimed last, so that a mistake above leaves nothing behind.
            run = options["run"] = stack.enter_context(_claim_run(config, agents, seed))
            run.env_facts |= facts
        trainer = trainer_class(env, agents, settings, **options)  # resuming sets the run's threads
        trainer.confirm_metrics(tried_metrics)
        if config["threads"] and (large or any(x.backend.name == "eager" for x in agents.values())):
            torch.set_num_threads(config["threads"])
        if evaluation_envs:
            trainer.play_final_episodes_on(evaluation_envs.renew)
        if ranks.is_first:
            watcher.unit = "updates" if settings.get("updates") else "steps"
            parts = describe_run(agents, env, config, run.path)
            if trainer.timesteps:
                parts["resumed"] = f"at {trainer.timesteps:,} {watcher.unit}"
            elif config["init_from"]:
                parts["weights"] = f"from {config['init_from']}"
            watcher.started(parts, budget_of(settings)[1])
        return trainer.train()


def _prepare_agents(config: dict[str, Any], env: Any, ranks: Ranks) -> dict[str, Any]:
    """Builds them, and gives them their data and their starting weights."""
    dataset = dataset_of(config, env)
    agents = _make_agents(config, dataset if env is None else env)
    for agent in agents.values():
        for memory in agent.memories if env is not None else ():
            memory.use_env(env)  # It may refuse the env, which is to leave no run behind.
        if dataset is not None:
            hand_over(dataset, agent, config)
            may_reset = agent.is_offline and env is not None and not config["env"]["exclusive"]
            if may_reset and config["dataset"]["columns"] and ranks.is_first:
                warn_of_other_observations(dataset, env)
    if config["init_from"]:
        _initialize(agents, config, ranks)
    return agents


def _claim_run(config: dict[str, Any], agents: dict[str, Any], seed: int) -> RunDirectory:
    env = config["env"]
    subject = env["id"].rpartition(":")[2] if env else Path(config["dataset"]["path"]).stem
    label = f"{'+'.join(agents)}_{subject}_seed{seed}"
    opening = {"resume": bool(config["resume"]), "trust": config["trust"]}
    return RunDirectory(config["run_dir"], config, label, **opening)


def _initialize(agents: dict[str, Any], config: dict[str, Any], ranks: Ranks) -> None:
    """A run that has checkpoints of its own needs `init_from` no more, which may be gone."""
    if config["resume"] and Saves(Path(config["run_dir"]).expanduser(), ranks.index).has_any:
        return
    source = Path(config["init_from"])
    for name, agent in agents.items():
        agent.load(source / name if (source / name).is_dir() else source)


def _training_mode(headless: bool) -> RenderMode:
    if headless:
        return None
    try:
        prepare_to_render("human")
    except UsageError:
        raise UsageError(
            "trainer.headless=false opens a window, and there is no display. Use "
            "trainer.eval_video=true in its place, to watch in TensorBoard."
        ) from None
    return "human"


def _make_agents(config: dict[str, Any], env: Any) -> dict[str, Any]:
    """`env` may be a dataset, which has spaces too."""
    if "agents" not in config:
        rows = 1 if config["trainer"].get("updates") else env.num_envs
        agent = _make_agent(config | {"scope": rows}, env)
        return {agent.command_name(): agent}
    return {
        name: _make_agent(config | own | {"seed": derive_seed(config["seed"], "scope", index)}, env)
        for index, (name, own) in enumerate(config["agents"].items())
    }


def _make_agent(config: dict[str, Any], env: Any) -> Any:
    agent_class, _, settings = split_spec(config["agent"], "agent")
    components = {kind: config[kind] for kind in KINDS}
    # A user's constructor may take neither a critic_model nor a precision.
    if components.get("critic_model") is None:
        components.pop("critic_model", None)
    if config["precision"] != "float32":
        settings = {**settings, "precision": config["precision"]}
    device = config["device"]
    if device == "auto" and (envs_own := getattr(env, "device", "cpu")) != "cpu":
        is_free = agent_class.can_use_gpu and can_leave_cpu(config["backend"], config["precision"])
        device = envs_own if is_free else device
    return agent_class(
        env.observation_space,
        env.action_space,
        num_envs=config["scope"],
        **components,
        device=device,
        **{key: config[key] for key in ("backend", "seed")},
        **{name: env.attribute(name) for name in agent_class.env_attributes},
        **settings,
    )
