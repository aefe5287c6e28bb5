"""Logged episodes: reading them from Minari's folders and from tables, and writing them."""

from rltool.datasets.dataset import Dataset
from rltool.datasets.loading import load_dataset, read_dataset
from rltool.datasets.settings import DatasetSettings

__all__ = ["Dataset", "DatasetSettings", "load_dataset", "read_dataset"]
