"""A run's config.yaml: what is written there, and when it may be run again."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from yaml.representer import RepresenterError

from rltool.errors import UsageError
from rltool.runs.upgrades import under_rules_of
from rltool.storage.checkpoints import find_checkpoint
from rltool.storage.documents import dump_yaml, parse_yaml
from rltool.storage.objects import look_in
from rltool.storage.search_path import open_folders
from rltool.storage.signed_config import NAME as NAME
from rltool.storage.signed_config import SignedConfig, config_beside

ASSEMBLED = "assembled_in_python"  # Such a config describes a run, and cannot build it.
# Left out, so that the file holds in a folder that is moved, or for another run.
_OF_ONE_START = {"run_dir": None, "resume": None, "trust": False}


def as_text(config: Mapping[str, Any]) -> str:
    lasting = {key: _OF_ONE_START.get(key, value) for key, value in config.items()}
    try:
        return dump_yaml(lasting)
    except RepresenterError as error:
        raise UsageError(
            f"The config is saved as YAML, which cannot hold {error.args[-1]!r}. Use only dicts, "
            "lists, text, numbers, booleans and None."
        ) from None


def as_saved(config: Mapping[str, Any]) -> dict[str, Any]:
    """What reading it back would give."""
    return parse_yaml(as_text(config), "The config")


class SavedConfig(SignedConfig):
    @classmethod
    def to_resume(cls, run_dir: str | Path, trust: bool) -> Self:
        if not (Path(run_dir).expanduser() / NAME).exists():
            raise UsageError(
                f"There is no run in {run_dir}. resume= takes a run directory, or auto; to start "
                "from a checkpoint's weights, use init_from=."
            )
        saved = cls.open(run_dir)
        if saved.values.get("policy"):
            raise UsageError(f"{run_dir} holds a baseline, which has nothing to train.")
        if saved.values.get(ASSEMBLED):
            raise UsageError(
                f"The objects of the run in {run_dir} were built in Python. Run that code again, "
                f"with RunDirectory({str(run_dir)!r}, resume=True)."
            )
        if not (trust or saved.is_own):
            raise UsageError(
                f"{saved.file} was not made by you on this machine, or has been edited. Resuming "
                "would run the code that it names, and unpickle the env's state.\nIf you trust "
                "the run, add trust=true. init_from= takes its weights and runs none of its code."
            )
        return saved

    @classmethod
    def beside(cls, checkpoint: str | Path) -> Self | None:
        """That of the run which a checkpoint is from, if it still lies in its run directory."""
        path = Path(checkpoint).expanduser()
        file = path / NAME if (path / NAME).is_file() else config_beside(find_checkpoint(path))
        return None if file is None else cls.open(file)

    def adopt(self, trust: bool = False) -> dict[str, Any]:
        """The values, to run. The user's modules were importable from where the run started."""
        look_in(self.file.parent, trust)
        if self.working_directory is None:  # no run wrote it
            return self.values
        open_folders(Path(self.working_directory))
        return under_rules_of(self.values, self.values)
