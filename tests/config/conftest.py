import shutil
import sys
from pathlib import Path
from textwrap import dedent

import pytest

from rltool.config import catalog
from rltool.config.jobs import compose_job


class Folder:
    """A config folder that a test fills: `folder["model/wide"] = "hidden: [512]"`."""

    def __init__(self, path):
        self.path = path
        (path / "experiment").mkdir(parents=True)

    def __setitem__(self, name, text):
        file = self.path / f"{name}.yaml"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(dedent(text), encoding="utf-8")


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in str(getattr(module, "__dict__", {}).get("__file__")):
            del sys.modules[name]


@pytest.fixture
def packaged(tmp_path, monkeypatch):
    """Stands in for conf/, without the presets and experiments, whose values get retuned."""
    copy = tmp_path / "packaged"
    shutil.copytree(
        catalog.PACKAGED, copy, ignore=shutil.ignore_patterns(*catalog.WHOLE_RUN_GROUPS)
    )
    monkeypatch.setattr(catalog, "PACKAGED", copy)
    return Folder(copy)


@pytest.fixture
def own(empty_working_directory):
    return Folder(Path("own"))


@pytest.fixture
def compose(packaged, own):
    return lambda *arguments: compose_job(arguments, [str(own.path)])
