"""Small policies of every kind, with weights and statistics far from their first ones."""

import os

import numpy as np
import torch
from gymnasium import spaces
from torch import nn

from rltool import models
from rltool.policy import Policy
from rltool.policy.policy import model_recipe
from rltool.preprocessors import RunningStandardScaler
from rltool.spaces import ActionCodec, Layout
from rltool.storage import Recipe

VECTOR = spaces.Box(-np.inf, np.inf, (3,))
FAR_AWAY = spaces.Box(990, 1010, (3,), np.float64)
IMAGE = spaces.Box(0, 255, (8, 8, 3), np.uint8)
NESTED = spaces.Dict(
    vel=FAR_AWAY,
    parts=spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiDiscrete([2, 3], start=[5, 0])]),
    switches=spaces.MultiBinary(2),
    level=spaces.Box(0, 9, (), np.int32),
)
LOPSIDED = spaces.Box(np.float32([0, -100]), np.float32([1, 300]))
OFFSET = spaces.Discrete(3, start=-1)
CHOICES = spaces.MultiDiscrete([2, 3], start=[1, -2])
AMOUNTS = spaces.Dict(
    gear=spaces.Box(-5, 5, (1,), np.int64),
    rest=spaces.Tuple([spaces.Box(0.1, 0.7, (2, 2), np.float64), spaces.Box(0, np.inf, ())]),
)


class Own(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.norm, self.layer = nn.LayerNorm(inputs), nn.Linear(inputs, outputs)

    def forward(self, features):
        return self.layer(self.norm(features.view(len(features), -1)).sin())


def make_policy(observations, actions, head, model=models.MLP, masked=False, **options):
    torch.manual_seed(0)
    layout, codec = (
        Layout.of(observations, "observation"),
        ActionCodec(Layout.of(actions, "action")),
    )
    scaler = Recipe.of(RunningStandardScaler, "scaler", leading=1)
    policy = Policy(layout, head(codec), model_recipe(model), scaler, **options)
    policy.masked = masked
    if policy.encoder.scaler is not None:
        observations.seed(0)
        for _ in range(20):
            policy.encoder.update([torch.tensor(x) for x in layout.split(observations.sample())[0]])
    for weight in policy.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    return policy


def dueling(actions):
    return models.QHead(actions, dueling=True)


def squashed(actions):
    return models.VaryingGaussianHead(actions, squashed=True)


def gsde(actions):
    return models.GSDEHead(actions, noise_steps=4)


CASES = {
    "nested lstm": lambda: make_policy(NESTED, AMOUNTS, squashed, models.LSTM),
    "masked history": lambda: make_policy(
        IMAGE, CHOICES, dueling, models.CNN, masked=True, history_len=3
    ),
    "lopsided": lambda: make_policy(FAR_AWAY, LOPSIDED, models.GaussianHead, extra_outputs=1),
    "offset": lambda: make_policy(VECTOR, OFFSET, models.CategoricalHead, masked=True),
    "mask in the observation": lambda: make_policy(
        spaces.Dict(action_mask=spaces.MultiBinary(3), x=VECTOR), OFFSET, models.QHead, masked=True
    ),
    "table": lambda: make_policy(
        spaces.Tuple([OFFSET, CHOICES]), OFFSET, models.QHead, models.Table, True, form="state"
    ),
    "gru choices": lambda: make_policy(
        VECTOR, CHOICES, models.MultiCategoricalHead, models.GRU, masked=True
    ),
    "rnn switches": lambda: make_policy(
        OFFSET, spaces.MultiBinary(3), models.BernoulliHead, models.RNN, masked=True
    ),
    "gsde": lambda: make_policy(VECTOR, LOPSIDED, gsde),
    "multivariate": lambda: make_policy(VECTOR, VECTOR, models.MultivariateGaussianHead),
    "vector history": lambda: make_policy(
        FAR_AWAY, LOPSIDED, models.DeterministicHead, history_len=2
    ),
    "image beside a vector": lambda: make_policy(
        spaces.Dict(image=spaces.Box(0, 1, (3, 40, 40)), x=VECTOR),
        spaces.Tuple([OFFSET, spaces.MultiDiscrete([4, 4], np.int8)]),
        models.MultiCategoricalHead,
        models.LSTM,
    ),
    "mixed": lambda: make_policy(
        VECTOR,
        spaces.Dict(a=OFFSET, b=LOPSIDED, c=spaces.Tuple([CHOICES, spaces.MultiBinary(2)])),
        models.MixedHead,
        models.GRU,
        masked=True,
    ),
    "lookup and codes": lambda: make_policy(
        spaces.Dict(room=spaces.Discrete(1500, start=-7), map=spaces.Box(0, np.inf, (32, 32, 2))),
        LOPSIDED,
        models.GaussianHead,
        models.CNN,
    ),
    "own class": lambda: make_policy(VECTOR, LOPSIDED, models.DeterministicHead, Own),
    "narrow numbers": lambda: make_policy(
        spaces.Box(0, 9, (2,), np.int16),
        spaces.Tuple([spaces.Box(0, 200, (2,), np.uint8), spaces.Box(-1, 3, (1,), np.float16)]),
        models.GaussianHead,
    ),
}


def open_onnx(path):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    return onnxruntime.InferenceSession(path)
