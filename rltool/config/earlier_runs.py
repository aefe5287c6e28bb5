"""The runs that a sweep's folder holds already, and which job each one is."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from rltool.config.composition import Composition
from rltool.config.jobs import check_job
from rltool.errors import UsageError
from rltool.runs.saved_config import NAME, SavedConfig, as_saved
from rltool.runs.upgrades import has_former_defaults
from rltool.trainers.setup.resuming import differences

Config = dict[str, Any]


class EarlierRuns:
    """`named` are the folders that the jobs would have by their names."""

    def __init__(self, named: list[Path], now: datetime) -> None:
        files = (file for top in {path.parent for path in named} for file in top.glob(f"*/{NAME}"))
        self._found, self._now = {file.parent for file in files}, now
        self._stored: dict[Path, Config] = {}
        for folder in self._found:
            with suppress(UsageError):  # what cannot be read is no job's
                self._stored[folder] = SavedConfig.open(folder).values
        self._spare = sorted(self._stored.keys() - set(named))

    def take_up(self, config: Config, composition: Composition, path: Path) -> tuple[Path, Config]:
        """The job's folder, and its config with the defaults of the release that began it.

        Names follow what varies, so a job may have run already under another one.
        """

        def config_for(folder: Path) -> Config:
            if not has_former_defaults(stored := self._stored.get(folder, {})):
                return config
            return check_job(composition, self._now, sweeping=True, stored=stored).config

        if path in self._found:
            return path, config_for(path)
        for folder in self._spare:
            stored = self._stored[folder]
            # The seed spares most of the comparing.
            if folder.parent == path.parent and stored.get("seed") == config["seed"]:
                with suppress(UsageError):  # Another run's rules may not suit this job.
                    if not differences(stored, as_saved(own := config_for(folder))):
                        self._spare.remove(folder)
                        return folder, own
        return path, config
