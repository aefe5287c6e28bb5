"""The peers' venvs."""

import json
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distributions, version
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# Every venv gets the same version of these, so that only the libraries under test differ.
COMMON_PACKAGES = ("torch", "numpy", "gymnasium", "mujoco", "ale-py")


@dataclass(frozen=True)
class Venv:
    group: str  # of pyproject.toml
    reported: tuple[str, ...]
    pinned: tuple[str, ...]

    @property
    def folder(self) -> Path:
        return ROOT / f".venv-{self.group}"

    def python(self) -> Path:
        """Installs first, unless the same requirements are installed already."""
        python, stamp = self.folder / "bin" / "python", self.folder / ".requirements"
        groups = tomllib.loads((ROOT / "pyproject.toml").read_text())["dependency-groups"]
        pins = [f"{name}=={version(name)}" for name in self.pinned]
        wanted = json.dumps([groups[self.group], pins])
        if not stamp.exists() or stamp.read_text() != wanted:
            print(f"Installing {self.folder.name}", file=sys.stderr)
            for command in (
                ["make", "-s", "venv", f"VENV={self.folder.name}", f"PYTHON={sys.executable}"],
                [str(python), "-m", "pip", "install", "--quiet", "--group", self.group, *pins],
            ):
                subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=True)
            stamp.write_text(wanted)
        return python

    def versions(self) -> dict[str, str]:
        path = [str(each) for each in self.folder.glob("lib/*/site-packages")]
        return {
            name: each.version
            for name in self.reported
            for each in distributions(name=name, path=path)
        }


@cache
def install_tasks() -> None:
    """The packages of other people's envs, for rltool and for its peers alike."""
    for python in (sys.executable, str(TORCH.python())):
        command = [python, "-m", "pip", "install", "--quiet", "--group", "tasks"]
        subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=True)


TORCH = Venv("peers", ("stable-baselines3", "sb3-contrib", "skrl"), COMMON_PACKAGES)
JAX = Venv("jax", ("sbx-rl", "rejax", "gymnax", "jax"), ("torch", "numpy", "gymnasium", "mujoco"))
D3RLPY = Venv("d3rlpy", ("d3rlpy",), ("torch",))
RLTOOLS = Venv("rltools", ("rltools", "mkl"), ("numpy", "gymnasium"))
VENV_OF = {"sb3": TORCH, "skrl": TORCH, "sbx": JAX, "rejax": JAX, "rltools": RLTOOLS}
