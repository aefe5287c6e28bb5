"""What composing gives, and its errors in the user's terms."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from rltool.errors import UsageError, suggest


@dataclass(frozen=True)
class Composition:
    config: DictConfig
    options: dict[str, str | None]  # the option in use, by group
    picked: set[str]  # the groups for which the user or a file chose an option, or chose none
    origins: dict[str, Path]  # the last file to set each key
    why_no_preset: str | None = None  # where the user may expect one


@contextmanager
def hydra_errors_explained() -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except MissingConfigException as error:
        cause = str(error).splitlines()[0]
        name = str(error.missing_cfg_file).partition("/")[2]
        raise UsageError(f"{cause} {suggest(name, error.options or [])}".strip()) from None
    except OmegaConfBaseException as error:
        where = f"{error.full_key}: " if error.full_key else ""
        raise UsageError(where + str(error).splitlines()[0]) from None
    except (HydraException, ValueError) as error:  # a malformed defaults list is a ValueError
        reason = str(error.__cause__ or "").partition("\n")[0]
        raise UsageError(f"{error}\n{reason}".strip()) from None
