"""The `dataset` section of a config."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal

from rltool.errors import UnknownSetting
from rltool.settings import Range, Settings

ROLES = (
    *("episode", "step", "observation", "action", "reward", "terminated", "truncated"),
    *("next_observation", "action_mask"),
)
OF_TABLES = ("columns", "action_space", "observation_space", "decimal")

HeldOutShare = Annotated[float, Range("0 or more, and below 1", lambda value: 0 <= value < 1)]
BatchShare = Annotated[float, Range("above 0 and below 1", lambda value: 0 < value < 1)]


@dataclass(kw_only=True)
class DatasetSettings(Settings):
    section: ClassVar[str] = "dataset"

    path: str
    """A Minari dataset's folder or local id, or a .csv or .parquet file. `dataset=` sets this."""
    held_out: HeldOutShare | None = None
    """For an offline agent: the share of episodes that only judge it. Without an env, 0.1."""
    share: BatchShare | None = None
    """For an agent that also plays: how much of each minibatch is from the data. By default 0.5."""
    columns: dict[str, Any] = field(default_factory=dict)
    """A table's own names, as in {observation:[level,price],action:order,episode:week}."""
    action_space: Any = None
    """For a table without an env: a count of choices, [low,high], or a mapping of those by key."""
    observation_space: Any = None
    """The same for its observations. A part that is not named holds plain numbers."""
    decimal: Literal["point", "comma"] = "point"
    """What a table's numbers have before their fractions."""
    digest: str | None = None
    """The hash of the files. rltool fills it in, to notice when they change."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.path = str(self.path)
        for role in self.columns if isinstance(self.columns, Mapping) else ():
            if role not in ROLES:
                raise UnknownSetting(f"dataset.columns.{role}", ROLES)
