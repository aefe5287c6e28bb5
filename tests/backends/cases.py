"""The operations that the property tests try, grouped by the operands that they take."""

import torch
from torch.nn import functional as F

UNARY = {
    **{
        name: getattr(torch, name)
        for name in ("abs", "neg", "exp", "expm1", "tanh", "sigmoid", "erf", "square", "sign")
    },
    **{
        name: getattr(F, name)
        for name in ("relu", "elu", "selu", "silu", "gelu", "leaky_relu", "softplus", "hardtanh")
    },
    **{name: getattr(torch, name) for name in ("floor", "ceil", "round")},
    "logsigmoid": F.logsigmoid,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "softplus_beta": lambda x: F.softplus(x, 2, 3),
    "clamp": lambda x: x.clamp(-0.5, 0.75),
    "clamp_min": lambda x: x.clamp(min=0.1),
    "finite": lambda x: x.where(x.isfinite(), 0) + x.isinf() - 1 * x.isnan(),
    "cube": lambda x: x**3,
    "from_number": lambda x: 2 - 3 * x,
}
OF_POSITIVES = {
    **{
        name: getattr(torch, name)
        for name in ("log", "log1p", "log2", "sqrt", "rsqrt", "reciprocal")
    },
    "real_power": lambda x: x**0.7,
    "inverse_square": lambda x: x**-2,
    "of_number": lambda x: 0.9**x,
    "atanh": lambda x: (x / (1 + x)).atanh(),
}
BINARY = {
    **{name: getattr(torch, name) for name in ("add", "sub", "mul", "minimum", "maximum")},
    "logaddexp": torch.logaddexp,
    "div": lambda a, b: a / (b.abs() + 0.5),
    "pow": lambda a, b: (a.abs() + 0.5) ** b,
    "alpha": lambda a, b: torch.add(a, b, alpha=3),
    "lerp": lambda a, b: torch.lerp(a, b, 0.25) + torch.lerp(a, b, b.sigmoid()),
    "addcmul": lambda a, b: torch.addcmul(a, a, b, value=2) + torch.addcdiv(a, a, b.exp()),
    "where": lambda a, b: torch.where((a > b) | (b <= 0), a, 2.0),
    "masked_fill": lambda a, b: (a + b).masked_fill(~((a < 0) & (b >= 0)), -1e8),
    "logic": lambda a, b: ((a > 0) ^ (b > 0)) * a + (a.round() != b.round()),
    "clamp": lambda a, b: a.clamp(b - 1, b + 0.5),
    "fused": lambda a, b: a - b * (a / (b.square().add(1).sqrt() + 1)),
}
LOSSES = {
    "mse": F.mse_loss,
    "l1": F.l1_loss,
    "smooth_l1": lambda *args, **options: F.smooth_l1_loss(*args, beta=0.5, **options),
    "huber": lambda *args, **options: F.huber_loss(*args, delta=0.7, **options),
    "logistic": lambda x, y, **options: F.binary_cross_entropy_with_logits(
        x, y.detach().sigmoid(), **options
    ),
}
ALONG_AN_AXIS = {
    **{
        name: getattr(torch, name)
        for name in ("sum", "mean", "amax", "amin", "argmax", "argmin", "logsumexp", "max", "min")
    },
    "softmax": torch.softmax,
    "log_softmax": torch.log_softmax,
    "everything": lambda x, dim: (x.sum(), x.mean(), x.max(), x.min(), x.argmax(), x.norm()),
    "two_axes": lambda x, dim: x.sum(tuple({0, dim % x.ndim}), keepdim=True),
    "var": lambda x, dim: x.var(dim, correction=0),
    "var_mean": lambda x, dim: torch.var_mean(x + 3, dim, correction=0),
    "any": lambda x, dim: ((x > 1).any(dim), (x > -1).all(dim), (x > 2).any(), (x > 0).sum(dim)),
    "layer_norm": lambda x, dim: F.layer_norm(x, x.shape[dim:], eps=0.1),
    "cat": lambda x, dim: torch.cat([x, x.exp(), x], dim),
    "stack": lambda x, dim: torch.stack([x.tanh(), x], dim),
    "chunk": lambda x, dim: [part * k for k, part in enumerate(x.chunk(3, dim))],
    "unbind": lambda x, dim: x.unbind(dim)[-1],
    "select": lambda x, dim: sum(x.select(dim, k) * k for k in range(-1, x.shape[dim])),
    "slice": lambda x, dim: (x.transpose(0, dim)[::2], x.transpose(0, dim)[-2:], x[..., :1] * 2),
    "expand": lambda x, dim: x.unsqueeze(dim).expand(3, *x.unsqueeze(dim).shape) * 2,
    "reshape": lambda x, dim: x.transpose(0, dim).reshape(-1),
    "repeat": lambda x, dim: x.repeat(2, *[1] * (x.ndim - 1), 3),
    "flip": lambda x, dim: (x.flip(dim), x.roll(2, dim), x.roll(-1)),
    "triangles": lambda x, dim: (x[None].tril(), x[None].triu(1), x[None].diagonal(0, -1, -2)),
    "pad": lambda x, dim: (F.pad(x, (0, 2)), F.pad(x[None], (2, -1, 1, 0), value=1.5)),
    "diag_embed": lambda x, dim: x.diag_embed(),
    "in_place": lambda x, dim: x.clone().mul_(2).add_(x).transpose(0, dim).relu_(),
}
INDEXED = {
    "gather": lambda x, dim, i: x.gather(dim, spread(i, x, dim)),
    "index_select": lambda x, dim, i: x.index_select(dim, i),
    "index": lambda x, dim, i: x[(slice(None),) * dim + (i - x.shape[dim],)],
    "index_grid": lambda x, dim, i: x.transpose(0, dim)[i[:, None].expand(-1, 2)],
    "index_pair": lambda x, dim, i: x.transpose(0, dim)[:, None][i, i * 0],
    "scatter_add": lambda x, dim, i: x.scatter_add(dim, spread(i, x, dim), x.index_select(dim, i)),
    "scatter_number": lambda x, dim, i: x.scatter(dim, spread(i, x, dim), 1.0),
    "embedding": lambda x, dim, i: F.embedding(i, x.transpose(0, dim).reshape(x.shape[dim], -1), 0),
    "one_hot": lambda x, dim, i: (i[:, None] == torch.arange(x.shape[dim])).float(),
    "other_dtypes": lambda x, dim, i: [y.index_select(dim, i) for y in (x > 0, x.long())],
}
INTEGERS = {
    "arithmetic": lambda a, b: (a + b, a - 3, a * b, -a, a.abs(), a // 7, a % 7, a.clamp(-5, 9)),
    "comparisons": lambda a, b: (a == b, a != 0, a < b, a >= b, torch.where(a > b, a, b)),
    "reductions": lambda a, b: (a.sum(), a.sum(0), a.amax(-1), a.min(), a.argmax(-1), b.argmin(0)),
    "conversions": lambda a, b: (a.bool(), a.float(), (b % 256).to(torch.uint8), (b % 9) / 2),
    "bytes": lambda a, b: [
        ((x := (a % 256).to(torch.uint8)) + x),
        x * (b > 0),
        x - 9,
        x / 255,
        x.sum(),
        x.amax(0),
    ],
}


def spread(index, x, dim):
    shape = [-1 if axis == dim else length for axis, length in enumerate(x.shape)]
    return index.view([-1 if n == -1 else 1 for n in shape]).expand(shape)
