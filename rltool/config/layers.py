"""Precedence: whose values count once a later layer has picked another component.

A preset tuned for the MLP sets `model.hidden`. Under `model=lstm` that value would clash, or worse,
apply. So values for a section count only from the layer that made the final pick onwards.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from rltool.config.catalog import SECTIONS
from rltool.config.plain import as_dict
from rltool.storage.flat import flatten

# These are nearly always typed, and a file that names neither is meant for any.
_PORTABLE_SECTIONS = ("agent", "env")


def target_key(section: str) -> str:
    """The setting that says what a section is about."""
    return "env.id" if section == "env" else f"{section}._target_"


@dataclass
class Layer:
    """One YAML file, or the command line."""

    values: DictConfig
    options: dict[str, str | None] = field(default_factory=dict)  # what it picks, by group
    group: str | None = None  # the group through which the file came in
    file: Path | None = None

    def settings(self) -> dict[str, Any]:
        return flatten(as_dict(self.values))

    def sets(self, section: str) -> bool:
        return section in self.values.keys()  # noqa: SIM118 (`in` would interpolate)

    def picks(self, section: str) -> bool:
        return bool(self.options.get(section) or self.target(section))

    def target(self, section: str) -> str | None:
        """The class, or for an env the id, that the values name."""
        return self.settings().get(target_key(section))

    def names_in(self, section: str) -> set[str]:
        return {key.split(".")[1] for key in self.settings() if key.startswith(f"{section}.")}

    def yield_to(self, others: list["Layer"], section: str) -> None:
        """Gives up those of the section's settings that the others have too."""
        for name in self.names_in(section):
            if any(name in other.names_in(section) for other in others):
                del self.values[section][name]


def drop_outvoted_sections(
    layers: list[Layer],
    defaults: dict[str, str | None],
    agents_choice: Callable[[str], str | None],
) -> None:
    """`layers` run from the weakest to the strongest; `defaults` are the options before them.

    `agents_choice` gives the class that the agent takes for a section where no layer picks one.
    """
    for section in SECTIONS:
        option_files = [layer for layer in layers if layer.group == section]
        outvoted, target = _count_votes(section, layers, option_files, defaults.get(section))
        if section in _PORTABLE_SECTIONS:
            outvoted = [layer for layer in outvoted if layer.picks(section)]
        # Values that name no component were written for the agent's own, and suit any of its kind.
        is_same_class = (
            any(layer.sets(section) for layer in outvoted)
            and not any(layer.picks(section) for layer in outvoted)
            and target is not None
            and target == agents_choice(section)
        )
        for layer in outvoted:
            if is_same_class:
                layer.yield_to(option_files, section)
            elif layer.sets(section):
                del layer.values[section]


def drop_outvoted_critics(
    layers: list[Layer], defaults: dict[str, str | None], agents_choice: Callable[[str], str | None]
) -> None:
    """Beyond the rule for every section, two picks outvote a `critic_model` below them.

    One is `critic_model=none`. The other is another `model`, where no layer names the critics'
    class, since their settings are then changes to that model.
    """
    voters = [layer for layer in layers if layer.group != "critic_model"]
    refusals = [
        index for index, layer in enumerate(voters) if layer.options.get("critic_model", "") is None
    ]
    outvoted = voters[: max(refusals, default=0)]
    unnamed = not any(layer.picks("critic_model") for layer in layers)
    if unnamed and any(layer.sets("critic_model") for layer in layers):
        model_files = [layer for layer in layers if layer.group == "model"]
        earlier, target = _count_votes("model", layers, model_files, defaults.get("model"))
        is_named = any(layer.picks("model") for layer in earlier)
        if earlier and (is_named or target != agents_choice("model")):
            outvoted += earlier
    for layer in outvoted:
        if layer.sets("critic_model"):
            del layer.values["critic_model"]


def drop_copies_before_exclusive(layers: list[Layer]) -> None:
    """`env.exclusive=true` outvotes the copies and processes that a weaker layer asks for."""
    votes = [layer.settings().get("env.exclusive") for layer in layers]
    if [vote for vote in votes if vote is not None][-1:] != [True]:
        return
    for layer in layers[: votes.index(True)]:
        for name in layer.names_in("env") & {"num_envs", "processes"}:
            del layer.values.env[name]


def _count_votes(
    section: str, layers: list[Layer], option_files: list[Layer], default: str | None
) -> tuple[list[Layer], str | None]:
    """The layers that were written for an earlier pick, and the class or env of the final one."""
    voters = [layer for layer in layers if layer.group != section]
    targets = (layer.target(section) for layer in reversed(option_files))
    option_target = next(filter(None, targets), None)

    option, target, winner = default, option_target, 0
    for index, layer in enumerate(voters):
        implied = option_target if section in layer.options else target
        pick = layer.options.get(section, option), layer.target(section) or implied
        if pick != (option, target):
            (option, target), winner = pick, index

    is_option_replaced = target != option_target and section not in voters[winner].options
    return voters[:winner] + (option_files if is_option_replaced else []), target
