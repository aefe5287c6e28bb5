"""A Stable-Baselines3 network as an rltool `Policy`, with that library's conventions kept."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space, preprocess_obs
from torch import Tensor, nn

from rltool.arrays import Observation
from rltool.errors import UsageError
from rltool.models import DeterministicHead, Head, QHead, VaryingGaussianHead
from rltool.models.model import usual_head
from rltool.policy.policy import Policy
from rltool.spaces import ActionCodec, Layout


class SB3Policy(Policy):
    """`source` is the library's own policy, and `normalizer` its VecNormalize or None."""

    def __init__(self, source: Any, normalizer: Any) -> None:
        actions = _actions_as_predicted(source.action_space)
        network: nn.Module
        head: Head
        if hasattr(source, "q_net"):
            extractor, network = source.q_net.features_extractor, source.q_net.q_net
            head = QHead(actions)
        elif hasattr(source, "actor_target"):  # TD3 and DDPG, whose last layer is the head's tanh
            extractor, network = source.actor.features_extractor, source.actor.mu[:-1]
            head = _DeterministicHead(actions)
        else:
            actor = getattr(source, "actor", source)  # SAC keeps its own apart
            extractor = getattr(actor, "pi_features_extractor", actor.features_extractor)
            network = _Distribution(actor)
            is_box = actions.continuous
            head = _GaussianHead(actions, source.squash_output) if is_box else usual_head(actions)
        observations = _EitherChannelOrder(source.observation_space)
        super().__init__(observations, head, network, form="vector")
        self.encoder = _Encoder(source, observations, extractor, normalizer)
        self.eval()

    def build_network(self, model: Any, role: str, outputs: int) -> Any:
        return model


def _actions_as_predicted(space: Any) -> ActionCodec:
    """A codec that changes nothing: `predict` rounds no integer Box, and adds no `start`."""
    plain = space
    if isinstance(space, spaces.Box):
        plain = spaces.Box(-np.inf, np.inf, space.shape, _float_type(space.dtype))
    elif isinstance(space, spaces.Discrete):
        plain = spaces.Discrete(space.n)
    elif isinstance(space, spaces.MultiDiscrete):
        plain = spaces.MultiDiscrete(space.nvec)
    codec = ActionCodec(Layout.of(plain, "action"))
    codec.layout = Layout.of(space, "action")
    return codec


class _Bounds(nn.Module):
    """Stretches a squashed action over the bounds, and clips any other."""

    low: Tensor
    high: Tensor

    def __init__(self, actions: ActionCodec, squashed: bool) -> None:
        super().__init__()
        (leaf,), self._squashed = actions.layout.leaves, squashed
        for name, bound in (("low", leaf.low), ("high", leaf.high)):
            self.register_buffer(name, torch.tensor(bound.ravel().astype(_float_type(leaf.dtype))))

    def forward(self, action: Tensor) -> Tensor:
        if self._squashed:
            return self.low + 0.5 * (action + 1) * (self.high - self.low)
        return action.to(self.low.dtype).clamp(self.low, self.high)


def _float_type(dtype: Any) -> Any:
    """What NumPy makes of a network's float32 and bounds of this type."""
    return np.result_type(dtype, np.float32).type


class _GaussianHead(VaryingGaussianHead):
    def __init__(self, actions: ActionCodec, squashed: bool) -> None:
        super().__init__(actions, squashed)
        self.bounds = _Bounds(actions, squashed)

    def log_spread(self, output: Tensor) -> Tensor:
        return output[:, self.actions.size :]

    def act(self, output: Tensor, noise: Tensor, legal: Tensor | None = None) -> Tensor:
        return self.bounds(super().act(output, noise))


class _DeterministicHead(DeterministicHead):
    def __init__(self, actions: ActionCodec) -> None:
        super().__init__(actions)
        self.bounds = _Bounds(actions, squashed=True)

    def act(self, output: Tensor, noise: Tensor, legal: Tensor | None = None) -> Tensor:
        return self.bounds(super().act(output, noise))


class _Distribution(nn.Module):
    """From features to logits, or to means and then log standard deviations."""

    def __init__(self, actor: Any) -> None:
        super().__init__()
        if hasattr(actor, "latent_pi"):
            self.body, self.output = actor.latent_pi, actor.mu
        else:
            self.body, self.output = actor.mlp_extractor, actor.action_net
        self.log_std: Any = getattr(actor, "log_std", None)
        self._gsde = actor.action_dist if actor.use_sde else None

    def forward(self, features: Tensor) -> Tensor:
        latent = getattr(self.body, "forward_actor", self.body)(features)
        output = self.output(latent)
        if self.log_std is None:
            return output
        if self._gsde is not None:
            variance = latent.square() @ self._gsde.get_std(self.log_std).square()
            log_std = (variance + self._gsde.epsilon).log() / 2
        elif callable(self.log_std):
            log_std = self.log_std(latent).clamp(-20, 2)
        else:
            log_std = self.log_std.expand_as(output)
        return torch.cat([output, log_std], -1)


class _Encoder(nn.Module):
    """VecNormalize, the library's preprocessing, and then its features extractor."""

    def __init__(self, source: Any, layout: Layout, extractor: nn.Module, normalizer: Any) -> None:
        super().__init__()
        self.extractor, self._layout = extractor, layout
        self._space, self._normalizes_images = source.observation_space, source.normalize_images
        self._shapes = [leaf.pick(self._space).shape for leaf in layout.leaves]
        statistics = normalizer.obs_rms if normalizer and normalizer.norm_obs else {}
        if not isinstance(statistics, Mapping):
            statistics = {None: statistics}
        keys = [next(iter(leaf.path), None) for leaf in layout.leaves]
        self.normalizers = nn.ModuleList(
            _Normalizer(statistics[key], normalizer) if key in statistics else nn.Identity()
            for key in keys
        )

    @property
    def scaler(self) -> nn.Module | None:
        return self.normalizers[0] if len(self.normalizers) == 1 else None

    def forward(self, observation: Sequence[Tensor]) -> tuple[Tensor]:
        parts = []
        for part, normalize, shape in zip(observation, self.normalizers, self._shapes, strict=True):
            part = normalize(part)
            parts.append(part if part.shape[1:] == shape else part.permute(0, 3, 1, 2))
        nested = self._layout.nest(parts)
        return (self.extractor(preprocess_obs(nested, self._space, self._normalizes_images)),)


class _Normalizer(nn.Module):
    """In float64, as VecNormalize is."""

    mean: Tensor
    scale: Tensor

    def __init__(self, statistics: Any, normalizer: Any) -> None:
        super().__init__()
        self._clip = float(normalizer.clip_obs)
        self.register_buffer("mean", torch.tensor(statistics.mean))
        self.register_buffer("scale", torch.tensor(np.sqrt(statistics.var + normalizer.epsilon)))

    def forward(self, values: Tensor) -> Tensor:
        return ((values.double() - self.mean) / self.scale).clamp(-self._clip, self._clip).float()

    def inverse(self, scaled: Tensor) -> Tensor:
        return scaled * self.scale + self.mean


class _EitherChannelOrder(Layout):
    """A model's images have channels first, whichever order the env had, so `predict` takes both.

    It describes itself with channels last, as most envs are.
    """

    def __init__(self, space: Any) -> None:
        super().__init__(Layout.of(_channels_last(space), "observation").description)
        self._as_saved = Layout.of(space, "observation")

    def split(self, observation: Any) -> tuple[Observation, bool]:
        try:
            return self._as_saved.split(observation)
        except UsageError:
            return super().split(observation)

    def fits(self, other: Layout) -> bool:
        return super().fits(other) or self._as_saved.fits(other)


def _channels_last(space: Any) -> Any:
    if isinstance(space, spaces.Dict):
        return spaces.Dict({key: _channels_last(part) for key, part in space.items()})
    if is_image_space(space):
        return spaces.Box(0, 255, (*space.shape[1:], space.shape[0]), np.uint8)
    return space
