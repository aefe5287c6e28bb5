"""Networks, and the heads that turn their outputs into actions.

A network is an `nn.Module` that is built as `Network(inputs, outputs, **settings)` and maps
`[batch, inputs]` to `[batch, outputs]`. An agent builds one for each role that it has. A network
with an `images` argument gets their shapes, and the images as further arguments of `forward`.
"""

from rltool.models.action_values import QHead
from rltool.models.cnn import CNN
from rltool.models.discrete import BernoulliHead, CategoricalHead, MultiCategoricalHead
from rltool.models.gaussian import (
    GaussianHead,
    GSDEHead,
    MultivariateGaussianHead,
    VaryingGaussianHead,
)
from rltool.models.head import DeterministicHead, Head, StochasticHead
from rltool.models.mixed import MixedHead
from rltool.models.mlp import MLP
from rltool.models.model import (
    Model,
    categorical_model,
    deterministic_model,
    gaussian_model,
    multi_categorical_model,
    tabular_model,
)
from rltool.models.modes import batch_statistics
from rltool.models.recurrent import GRU, LSTM, RNN
from rltool.models.table import Table

__all__ = [
    "CNN",
    "GRU",
    "LSTM",
    "MLP",
    "RNN",
    "BernoulliHead",
    "CategoricalHead",
    "DeterministicHead",
    "GSDEHead",
    "GaussianHead",
    "Head",
    "MixedHead",
    "Model",
    "MultiCategoricalHead",
    "MultivariateGaussianHead",
    "QHead",
    "StochasticHead",
    "Table",
    "VaryingGaussianHead",
    "batch_statistics",
    "categorical_model",
    "deterministic_model",
    "gaussian_model",
    "multi_categorical_model",
    "tabular_model",
]
