"""Datasets in Minari's format, read and written by the `minari` package."""

import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rltool.datasets.dataset import BadCell, Dataset
from rltool.errors import UsageError
from rltool.spaces import ActionCodec, Layout, Leaf
from rltool.spaces.masks import MaskError
from rltool.storage.documents import read_json
from rltool.storage.extras import require_extra
from rltool.storage.files import failures_explained

METADATA, MASK = "metadata.json", "action_mask"
# What Minari and the libraries under it raise for a file that is not what it says.
_DAMAGE = (
    OSError,
    KeyError,
    ValueError,
    TypeError,
    IndexError,
    AssertionError,
    NotImplementedError,
)


class Episode(NamedTuple):
    """In the env's own terms, with an array for each leaf, and one more observation than steps."""

    observation: list[np.ndarray]
    action: list[np.ndarray]
    reward: np.ndarray
    is_terminated: bool
    mask: np.ndarray | None


def read_minari(
    folder: Path, name: str, spaces: tuple[Layout, ActionCodec] | None, trust: bool
) -> Dataset:
    """`folder` holds the metadata. `spaces` are the env's, if there is one."""
    with _opened(folder, name, trust) as storage:
        return _read(storage, name, spaces)


def minari_spaces(folder: Path, name: str, trust: bool) -> tuple[Layout, ActionCodec]:
    with _opened(folder, name, trust) as storage:
        return _observations_of(storage, name), _actions_of(storage)


@contextmanager
def _opened(folder: Path, name: str, trust: bool) -> Iterator[Any]:
    require_extra("datasets", "minari", "A Minari dataset")
    from minari.dataset.minari_storage import MinariStorage

    if not (trust or {"observation_space", "action_space"} <= read_json(folder / METADATA).keys()):
        raise UsageError(
            f"{name} does not state its spaces. Minari would make its env to learn them, and so "
            "run the code that the dataset names.\nIf you trust it, add trust=true."
        )
    try:
        yield MinariStorage.read(folder)
    except UsageError:
        raise
    except ImportError as error:
        raise UsageError(f"Minari cannot read {name}: {error}") from None
    except _DAMAGE as error:
        raise UsageError(f"{name} is damaged: {type(error).__name__}: {error}") from None


def _read(storage: Any, name: str, spaces: tuple[Layout, ActionCodec] | None) -> Dataset:
    own_actions = _actions_of(storage)
    observations, actions = spaces or (_observations_of(storage, name), own_actions)
    _check_parts(name, observations, storage.observation_space)
    check_same_actions(name, own_actions, actions, "the env")
    count, steps = storage.total_episodes, storage.total_steps
    if not (count and steps):
        raise UsageError(f"{name} holds no steps.")
    dataset = Dataset(name, observations, actions, steps + count, masked=False)
    start = 0
    for episode in storage.get_episodes(range(count)):
        if not start and _masks_of(episode, actions) is not None:
            dataset.mask = np.ones((steps + count, sum(actions.counts)), bool)
        try:
            start += _put(dataset, start, episode)
        except BadCell as error:
            raise UsageError(
                f"In {name}, the {error.role} at step {error.row} of episode {episode['id']} has "
                f"{error.cause}."
            ) from None
        except MaskError as error:
            raise UsageError(
                f"In {name}, the masks of episode {episode['id']}: it {error}."
            ) from None
    if start != len(dataset.valid):
        raise ValueError(f"its episodes do not have the {steps:,} steps that its metadata states")
    dataset.finish()
    return dataset


def _put(dataset: Dataset, start: int, episode: Mapping[str, Any]) -> int:
    """Returns how many entries it took."""
    length = len(episode["rewards"])
    seen, steps = slice(start, start + length + 1), slice(start, start + length)
    observation, action = (
        [np.asarray(leaf.pick(episode[key])) for leaf in layout.leaves]
        for key, layout in [
            ("observations", dataset.observations),
            ("actions", dataset.actions.layout),
        ]
    )
    if {*map(len, observation)} != {length + 1} or {*map(len, action)} != {length} or not length:
        raise ValueError(f"episode {episode['id']} does not have one more observation than steps")
    dataset.put_observations(seen, observation)
    if dataset.mask is not None:
        if (masks := _masks_of(episode, dataset.actions)) is None:
            raise MaskError("has none, though the first episode has them")
        dataset.put_masks(seen, dataset.actions.mask_format.flatten(masks, (length + 1,)))
    dataset.put_steps(steps, action, np.reshape(episode["rewards"], -1))
    dataset.terminated[steps] = np.reshape(episode["terminations"], -1)
    dataset.truncated[steps] = np.reshape(episode["truncations"], -1)
    return length + 1


def _masks_of(episode: Mapping[str, Any], actions: ActionCodec) -> Any:
    """Where a running env would give them: in its observations, or else in its infos."""
    places = [episode["observations"], episode.get("infos")]
    found = (each[MASK] for each in places if isinstance(each, Mapping) and MASK in each)
    return None if actions.continuous else next(found, None)


def _actions_of(storage: Any) -> ActionCodec:
    return ActionCodec(Layout.of(storage.action_space, "action"))


def _observations_of(storage: Any, name: str) -> Layout:
    try:
        return Layout.of(storage.observation_space, "observation")
    except UsageError as error:
        raise UsageError(f"In {name}: {error}\nThose settings need the env: add env=ID.") from None


def _check_parts(name: str, observations: Layout, own_space: Any) -> None:
    """The dataset may have further parts, such as those that `env.ignore_keys` hides."""

    def fits(leaf: Leaf) -> bool:
        try:
            (own,) = Layout.of(leaf.pick(own_space), "observation").leaves
        except (UsageError, ValueError):
            return False
        return (str(own), own.shape) == (str(leaf), leaf.shape)

    if not all(map(fits, observations.leaves)):
        raise UsageError(
            f"{name} has observations of {own_space}, and the env has {observations}.\nGive the "
            "env the wrappers and settings with which the data was recorded."
        )


def check_same_actions(name: str, own: ActionCodec, wanted: ActionCodec, whose: str) -> None:
    """Bounds that the data's space lacks may be supplied."""
    if not own.layout.fits(wanted.layout):
        raise UsageError(f"{name} has actions of {own.layout}, and {whose} has {wanted.layout}.")
    for ours, theirs in zip(own.layout.leaves, wanted.layout.leaves, strict=True):
        is_same = np.allclose(ours.low, theirs.low) and np.allclose(ours.high, theirs.high)
        if not (is_same or ours.label("action") in own.unbounded):
            raise UsageError(
                f"In {name}, {ours.label('action')} runs from {ours.low} to {ours.high}, and "
                f"{whose} has {theirs.low} to {theirs.high}: they are in other units.\nThe wrapper "
                "RescaleAction, in env.wrappers, can make them agree."
            )


def check_free(output: Path) -> None:
    require_extra("datasets", "minari", "Recording")
    if output.exists() and not (output.is_dir() and not any(output.iterdir())):
        raise UsageError(f"{output} exists, and is kept. Choose another folder for output=.")
    with failures_explained(output):
        output.parent.mkdir(parents=True, exist_ok=True)


class MinariWriter:
    """Writes beside `output`, and moves the dataset there once it is whole."""

    _BYTES_AT_ONCE = 2**26

    def __init__(self, output: Path, observations: Layout, actions: Layout) -> None:
        from minari.dataset.minari_storage import MinariStorage

        self._output, self._layouts = output, (observations, actions)
        if any(not isinstance(key, str) for each in self._layouts for key in _dict_keys(each)):
            raise UsageError("Minari stores only Dict spaces whose keys are text.")
        with failures_explained(output):
            self._scratch = tempfile.TemporaryDirectory(".partial", ".", output.absolute().parent)
            self._draft = Path(self._scratch.name, "dataset")
            self._draft.mkdir()
            self._storage = MinariStorage.new(
                self._draft / "data", observations.space(), actions.space(), jpeg_encoding=False
            )
        self._waiting: list[Any] = []
        self._waiting_bytes = 0
        self.returns: list[float] = []
        self.steps = 0

    def add(self, episode: Episode) -> None:
        from minari.data_collector import EpisodeBuffer

        length, (observations, actions) = len(episode.reward), self._layouts
        is_last = np.arange(length) == length - 1
        self._waiting.append(
            EpisodeBuffer(
                observations=observations.nest(episode.observation),
                actions=actions.nest(episode.action),
                rewards=episode.reward,
                terminations=is_last & episode.is_terminated,
                truncations=is_last & (not episode.is_terminated),
                infos={} if episode.mask is None else {MASK: episode.mask},
            )
        )
        self.returns.append(float(episode.reward.sum(dtype=np.float64)))
        self.steps += length
        self._waiting_bytes += sum(part.nbytes for part in episode.observation)
        if self._waiting_bytes > self._BYTES_AT_ONCE:
            self._write_waiting()

    def _write_waiting(self) -> None:
        with failures_explained(self._output):
            self._storage.update_episodes(self._waiting)
        self._waiting, self._waiting_bytes = [], 0

    def finish(self, description: str) -> None:
        import minari

        self._write_waiting()
        name = re.sub(r"[^\w-]+", "-", self._output.name)
        identifier = name if re.search(r"-v\d+$", name) else f"{name}-v0"
        facts = {"dataset_id": identifier, "minari_version": minari.__version__}
        with failures_explained(self._output):
            self._storage.update_metadata(facts | {"description": description})
            self._draft.replace(self._output)

    def close(self) -> None:
        self._scratch.cleanup()


def _dict_keys(layout: Layout) -> Iterable[Any]:
    nodes = [layout.description]
    for node in nodes:
        items = node.get("items", ())
        yield from (key for key, _ in items if node["kind"] == "Dict")
        nodes += [item for _, item in items]
