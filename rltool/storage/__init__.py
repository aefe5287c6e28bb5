"""Tensors and JSON in files, versioned and atomic; objects from plain descriptions.

The file formats are public. This package's Python is not.
"""

# ruff: noqa: F401
from rltool.storage.files import write_atomically, write_json
from rltool.storage.imports import import_file, import_module, locate, split_file_target
from rltool.storage.recipes import Recipe, Spec, build_nested
