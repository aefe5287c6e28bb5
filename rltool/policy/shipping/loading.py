"""From a path to a policy, whether rltool or Stable-Baselines3 wrote the file."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile, ZipFile

from torch import nn

from rltool.errors import UsageError
from rltool.policy.policy import Policy
from rltool.policy.shipping.restoring import restore_policies
from rltool.policy.shipping.team import TrainedTeam
from rltool.policy.shipping.trained import TrainedPolicy
from rltool.seeding import derive_seed, global_streams_seeded
from rltool.storage.checkpoints import Checkpoint
from rltool.storage.extras import require_extra

if TYPE_CHECKING:
    from rltool.policy.shipping.wrappers import WrapperLists


def load_policy(
    path: str | Path,
    *,
    trust: bool = False,
    seed: int | None = None,
    network: nn.Module | Mapping[Any, nn.Module] | None = None,
    vec_normalize: str | Path | None = None,
    env: Any = None,
    wrappers: "WrapperLists | None" = None,
) -> TrainedPolicy | TrainedTeam:
    """Opens a run directory (its last checkpoint), `RUN_DIR/best`, or a file.

    `trust` lets someone else's checkpoint import the code that it names, and any .zip of
    Stable-Baselines3 be opened, with its `vec_normalize` statistics. `seed` makes sampled actions
    repeatable. `network` takes the weights of one that the agent was given as an object. With
    `wrappers`, the policy takes the observations of the bare `env`, and gives its actions.
    A multi-agent run gives a `TrainedTeam`, and takes its networks as a dict by agent.
    """
    if (env is None) != (wrappers is None):
        raise UsageError("wrappers and env go together: env is the one before any of the wrappers.")
    opened = open_policy(path, trust, network=network, vec_normalize=vec_normalize)
    if wrappers is not None:
        return opened.wrapped(env, wrappers, seed)
    with opened.checkpoint.guarded():  # a backend imports its compiler only now
        return _ready_to_act(opened.policy, seed)


def _ready_to_act(
    policy: Policy | dict[Any, Policy], seed: int | None
) -> TrainedPolicy | TrainedTeam:
    if isinstance(policy, Policy):
        return TrainedPolicy(policy, seed)
    return TrainedTeam(
        {
            name: TrainedPolicy(own, None if seed is None else derive_seed(seed, "agent", index))
            for index, (name, own) in enumerate(policy.items())
        }
    )


@dataclass(frozen=True)
class Opened:
    policy: Policy | dict[Any, Policy]  # a team's are by agent
    checkpoint: Checkpoint
    library: str

    @property
    def algorithm(self) -> str:
        description = self.checkpoint.description
        return description.get("team", [description])[0].get("agent", {}).get("name", "")

    def wrapped(self, env: Any, lists: "WrapperLists", seed: int | None = None) -> TrainedPolicy:
        from rltool.policy.shipping.wrappers import WrappedPolicy  # it imports Gymnasium

        if not isinstance(self.policy, Policy):
            raise UsageError(
                f"{self.checkpoint.path} holds a team, and wrappers are for one agent."
            )
        return WrappedPolicy(self.policy, env, lists, seed)


def open_policy(
    location: str | Path,
    trust: bool = False,
    *,
    network: Any = None,
    vec_normalize: str | Path | None = None,
) -> Opened:
    path = _sb3_file(Path(location).expanduser())
    if path is None:
        checkpoint = Checkpoint.open(location, trust)
        if vec_normalize is not None:
            raise UsageError(
                f"vec_normalize is for models of Stable-Baselines3. {checkpoint.path} holds its "
                "own scaler, so leave it out."
            )
        with checkpoint.guarded():
            return Opened(restore_policies(checkpoint, network), checkpoint, "rltool")

    if network is not None:
        raise UsageError(f"{path} builds its own network, so leave network out.")
    if not trust:
        raise UsageError(
            f"{path} is a model of Stable-Baselines3. Those hold pickles, so opening one can run "
            "any code.\nIf you trust the file, add trust=true (in Python, trust=True)."
        )
    require_extra("sb3", "stable_baselines3", str(path))
    from rltool.policy.shipping.sb3 import read_model

    statistics = None if vec_normalize is None else Path(vec_normalize).expanduser()
    with global_streams_seeded(0):  # building draws weights
        policy, algorithm = read_model(path, statistics)
    checkpoint = Checkpoint(path, {"agent": {"name": algorithm}}, {}, trusted=True)
    return Opened(policy, checkpoint, "stable_baselines3")


def _sb3_file(path: Path) -> Path | None:
    """As in that library's `load`, the suffix may be left out."""
    path = path if path.exists() else Path(f"{path}.zip")
    try:
        with ZipFile(path) as archive:
            return path if "policy.pth" in archive.namelist() else None
    except BadZipFile:
        if path.suffix == ".zip":
            raise UsageError(f"{path} is not a zip file, or is cut off or damaged.") from None
    except OSError:  # a folder or no file, which is for `Checkpoint` to judge
        pass
    return None
