"""What `init_from` adds to a config, where it names a policy that was learned from a dataset."""

from collections.abc import Mapping
from typing import Any

from rltool.agents import OffPolicyAgent
from rltool.agents.base import clones
from rltool.errors import UsageError
from rltool.policy.policy import described_observations, model_recipe
from rltool.storage import Recipe
from rltool.storage.checkpoints import Checkpoint
from rltool.storage.eval_env import merged
from rltool.storage.recipes import split_spec


def sections_for_clone(
    source: str, trust: bool, given: Mapping[str, Any], usual_agent: str
) -> dict[str, Any]:
    """`given`, an agent's sections, over those that make it fit the clone and treat it gently."""
    try:
        checkpoint = Checkpoint.open(source, trust)
    except UsageError:  # A resumed run needs it no more, and any other is told when it loads.
        return dict(given)
    agent_class = split_spec(given["agent"], "agent", {"_target_": usual_agent})[0]
    if not clones.is_clone_for(agent_class, checkpoint.description):
        return dict(given)
    policy, settings = (
        checkpoint.description["policy"],
        clones.settings_for(agent_class, checkpoint),
    )
    settings["observe_as"] = checkpoint.description["agent"]["observe_as"]
    usual: dict[str, Any] = {"preprocessor": {"observations": "none"}}
    with checkpoint.building():  # A stranger's file may name rltool's own classes only.
        if policy["model"]:
            usual["model"] = model_recipe(policy["model"]).describe()
        if scaler := policy["scaler"]:
            recipe = Recipe.of(scaler, "preprocessor.observations", leading=1)
            usual["preprocessor"] = {"observations": recipe.describe()}
    if policy["history_len"] > 1:
        history = {"history_len": policy["history_len"]}
        usual["memory"] = {"_target_": "rltool.memories.FrameMemory", **history}
    if issubclass(agent_class, OffPolicyAgent) and len(agent_class.roles) > 1:
        # They are the agent's own, where they would otherwise be built like the clone.
        defaults = agent_class.default_components(described_observations(policy))
        usual["critic_model"] = defaults["model"]
    sections = {
        name: usual.get(name) if own is None else merged(usual.get(name), own)
        for name, own in given.items()
    }
    return sections | {"agent": settings | dict(given["agent"] or {})}
