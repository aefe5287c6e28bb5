"""Opens the .zip files of Stable-Baselines3. They hold pickles, so callers see to trust first."""

import logging
import pickle
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.vec_env import VecNormalize

from rltool.envs.adapters.gym import as_gymnasium_space
from rltool.errors import UsageError
from rltool.policy.shipping.export_check import draw_leaf
from rltool.policy.shipping.sb3_policy import SB3Policy
from rltool.spaces import Layout

# Acting needs none of these, and pickled functions break between versions of Python.
_UNREAD = dict.fromkeys(
    ["lr_schedule", "learning_rate", "clip_range", "clip_range_vf", "exploration_schedule", "env"]
)
_SUPPORTED = "rltool opens the models of PPO, A2C, DQN, DDPG, TD3 and SAC"


def read_model(path: Path, vec_normalize: Path | None) -> tuple[SB3Policy, str]:
    """The policy, and the name of the algorithm that trained it."""
    with _unpickling(path):
        data, weights, _ = load_from_zip_file(path, custom_objects=_UNREAD, device="cpu")
        algorithm = _algorithm(data, path)
        source = _build(data, weights["policy"], algorithm)
    normalizer = None
    if vec_normalize is not None:
        normalizer = _read_normalizer(vec_normalize, source.observation_space)
    elif _saw_a_normalizer(data, algorithm):
        logging.getLogger("rltool").warning(
            "%s was trained behind VecNormalize, whose statistics are a file apart. If it "
            "normalized observations, give that file as vec_normalize=.",
            path,
        )
    policy = SB3Policy(source, normalizer)
    if not _acts_alike(policy, source, normalizer):
        raise UsageError(
            f"The {type(source).__name__} in {path} chooses its actions in a way of its own. "
            f"{_SUPPORTED} with any layers and features extractor, but not with other acting code."
        )
    return policy, algorithm


@contextmanager
def _unpickling(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except UsageError:
        raise
    except ModuleNotFoundError as error:
        raise UsageError(
            f"{path} was made with the module {error.name}, which is missing. Install it, or put "
            "its folder on PYTHONPATH."
        ) from error
    except Exception as error:  # a pickle can fail in any way
        raise UsageError(
            f"Cannot read {path} as Stable-Baselines3 saves it ({type(error).__name__}: {error}). "
            "It is damaged, or needs code that is not here."
        ) from error


def _algorithm(data: dict[str, Any], path: Path) -> str:
    """The file does not name it, but its settings tell."""
    is_contrib = any(
        base.__module__.startswith("sb3_contrib") for base in data["policy_class"].__mro__
    )
    if is_contrib or "cg_max_steps" in data:
        raise UsageError(f"{path} is a model of SB3-Contrib. {_SUPPORTED}.")
    if "policy_delay" in data:
        return "DDPG" if (data["policy_delay"], data["target_noise_clip"]) == (1, 0) else "TD3"
    signs = {"n_epochs": "PPO", "vf_coef": "A2C", "exploration_fraction": "DQN", "tau": "SAC"}
    for setting, algorithm in signs.items():
        if setting in data:
            return algorithm
    raise UsageError(f"{path} is from an algorithm of its own. {_SUPPORTED}.")


def _saw_a_normalizer(data: dict[str, Any], algorithm: str) -> bool:
    """Off-policy algorithms keep this observation in any case, so their files cannot tell."""
    return algorithm in ("PPO", "A2C") and data.get("_last_original_obs") is not None


def _build(data: dict[str, Any], weights: dict[str, Any], algorithm: str) -> Any:
    """The policy alone: the algorithm's `load` would allocate its replay buffer too."""
    options = data["policy_kwargs"] | {"optimizer_class": lambda *_, **__: None}
    if algorithm in ("PPO", "A2C"):
        options["use_sde"] = data["use_sde"]
    # Files from before version 2 hold the spaces of the old Gym.
    spaces = [as_gymnasium_space(data[f"{role}_space"]) for role in ("observation", "action")]
    source = data["policy_class"](*spaces, lambda _: 0.0, **options)
    # Files from before version 1.7 list a shared features extractor only once.
    shared = {
        f"{role}_{name}": weight
        for name, weight in weights.items()
        for role in ("pi", "vf")
        if name.startswith("features_extractor.") and algorithm in ("PPO", "A2C")
    }
    source.load_state_dict(shared | weights)
    return source


def _read_normalizer(path: Path, space: Any) -> Any:
    if not path.is_file():
        raise UsageError(f"There is no file {path}. vec_normalize= takes what VecNormalize saved.")
    with _unpickling(path):
        normalizer = pickle.loads(path.read_bytes())
    if not isinstance(normalizer, VecNormalize):
        raise UsageError(f"{path} holds a {type(normalizer).__name__}, not a VecNormalize.")
    own = Layout.of(as_gymnasium_space(normalizer.observation_space), "observation")
    model = Layout.of(space, "observation")
    if normalizer.norm_obs and _sizes(own) != _sizes(model):
        raise UsageError(f"{path} is for observations of {own}, and the model takes {model}.")
    return normalizer


def _sizes(layout: Layout) -> list[tuple[Any, int]]:
    return [(leaf.path, leaf.size) for leaf in layout.leaves]


def _acts_alike(policy: SB3Policy, source: Any, normalizer: Any) -> bool:
    """Only the layers are taken over, so a subclass's own methods would be lost unseen."""
    rows, generator = 16, np.random.default_rng(0)
    parts = [draw_leaf(leaf, rows, generator, False) for leaf in policy.observations.leaves]
    observation = policy.observations.nest(parts)
    seen = normalizer.normalize_obs(observation) if normalizer else observation
    expected = source.predict(seen, deterministic=True)[0]
    tensors = list(map(torch.from_numpy, policy.observations.split(observation)[0]))
    first, no_noise = torch.ones(rows, dtype=torch.bool), torch.zeros(rows, policy.head.noise_size)
    with torch.no_grad():
        found = policy.act(tensors, (), first, no_noise)[0].numpy()
    return np.allclose(found.reshape(expected.shape), expected, rtol=1e-3, atol=1e-3)
