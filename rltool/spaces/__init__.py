"""Gymnasium's spaces as flat lists of arrays, and actions as the agents see them."""

# ruff: noqa: F401
from rltool.spaces.actions import ActionCodec
from rltool.spaces.layout import Layout
from rltool.spaces.leaf import Leaf
