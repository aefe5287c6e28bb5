"""The names of the settings and envs, for shell completion."""

from dataclasses import dataclass
from typing import TypeAlias

Keys: TypeAlias = dict[str, list[str]]  # by dotted key, its values where they are few


@dataclass(frozen=True)
class Vocabulary:
    envs: list[str]
    top_level: Keys
    by_class: dict[str, Keys]
    by_agent: dict[str, Keys]  # by the agent's class, a whole run with its usual components

    def settings(self, section: str, chosen: str | None, agent: str | None) -> Keys:
        """Of the `chosen` class, or else of the one that the agent takes for that section."""
        if section == "critic_model":
            keys = self.settings("model", chosen, agent)
            return {f"critic_{key}": values for key, values in keys.items()}
        if chosen is not None:
            return self.by_class.get(chosen, {})
        run = self.by_agent.get(str(agent), self.by_agent[""])
        return {key: values for key, values in run.items() if key.startswith(f"{section}.")}
