"""Which Python names are public. The reference describes them, and the tests hold on to them."""

import sys
from functools import cache
from importlib import import_module
from types import SimpleNamespace
from unittest.mock import patch

PACKAGES = """agents backends cli envs functional memories models noises policy policy.coopihc
    optim preprocessors rollouts runs schedulers trainers"""
# The methods that the manual tells users to call or to override.
METHODS = {
    "Callback": """on_start on_episode_end after_learning on_evaluation on_end state_dict
        load_state_dict""",
    "LiveRun": "log set_env_attributes stop",
    "agents.Agent": """learn save load state_dict load_state_dict default_components
        misfit check set_policy set_memory build_network build_optimizer advance_schedule
        finish_epoch choose_head""",
    "agents.Critics": "of_every_action",
    "agents.DQN": "critic_target critic_loss",
    "agents.PPO": "losses policy_loss value_loss",
    "agents.SAC": "critic_target critic_loss policy_loss temperature_loss",
    "agents.ReplayActorCritic": "deterministic_value",
    "agents.RolloutAgent": "shuffled_epochs",
    "agents.Transitions": "mean",
    "agents.OnPolicyAgent": """improve parameters minibatches deal batch_of forward assess
        estimate_values compile_descent""",
    "agents.OffPolicyAgent": """usual_components set_replay update value_of transitions_of
        value_metrics estimate_values improve transitions""",
    "backends.Backend": "compile",
    "backends.CompiledFunction": "scan",
    "backends.Step": "scan",
    "envs.BatchedEnv": "reset step close snapshot restore set_attributes",
    "memories.RandomMemory": "create_tensor add sample update_priorities clear save load",
    "models.Model": "save load",
    "noises.Noise": "draw sample",
    "optim.Adam": "minimize",
    "optim.Targets": "follow copy_of",
    "policy.TrainedPolicy": "sample reset",
    "policy.TrainedTeam": "sample reset",
    "policy.coopihc.RLPolicy": "sample reset",
    "rollouts.Collector": "collect start_episodes end_episodes",
    "rollouts.EnvRunner": "step recent_state",
    "schedulers.Scheduler": "advance observe",
    "trainers.SequentialTrainer": "train eval save",
    "trainers.StepTrainer": "train eval",
    "trainers.Watcher": "started progressed",
}
# Users are handed these, and do not build them.
NOT_BUILT = {"Backend", "BatchedEnv", "CompiledFunction", "Critics", "Draw", "Samples", "Step"}
NOT_BUILT |= {"LiveRun", "Run", "TrainedPolicy", "TrainedTeam", "Transitions", "UsageError"}


@cache
def module_named(name):
    if name != "rltool.policy.coopihc":
        return import_module(name)
    # CoopIHC needs a venv of its own, and a stand-in is enough to read signatures.
    base = type("BasePolicy", (), {"default_value": staticmethod(lambda method: method)})
    import_module("rltool.policy")
    with patch.dict(sys.modules, {"coopihc.policy.BasePolicy": SimpleNamespace(BasePolicy=base)}):
        return import_module(name)


def public_modules():
    return [module_named(name) for name in ["rltool", *(f"rltool.{x}" for x in PACKAGES.split())]]
