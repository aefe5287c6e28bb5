"""The look that all of rltool's plots share."""

from typing import Any

# Okabe and Ito's colours but for the pale yellow. Dashes tell the lines apart in grey as well.
LOOKS: list[tuple[str, Any]] = [
    ("#0072B2", "solid"),
    ("#D55E00", (0, (4, 1.2))),
    ("#009E73", (0, (1, 1))),
    ("#CC79A7", (0, (5, 1, 1, 1))),
    ("#E69F00", (0, (2, 1))),
    ("#56B4E9", (0, (8, 1.5))),
    ("#000000", (0, (3, 1, 1, 1, 1, 1))),
]
STYLE: dict[Any, Any] = {
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "font.size": 9,
    "grid.color": "0.92",
    "legend.fontsize": 8,
    "legend.frameon": False,
    "legend.handlelength": 2.8,
    "legend.title_fontsize": 8,
    "savefig.dpi": 300,
    "text.parse_math": False,  # a name may hold dollar signs
    "text.usetex": False,
}
