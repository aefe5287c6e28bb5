"""Where Hydra finds configs: the catalog's files, any env by its id, and its own launchers."""

import io
import re
from pathlib import Path

import yaml
from hydra._internal.config_repository import ConfigRepository
from hydra._internal.core_plugins.structured_config_source import StructuredConfigSource
from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rltool.config.catalog import GROUPS, WHOLE_RUN_GROUPS, Catalog, declared_package, read_text
from rltool.config.plain import as_dict
from rltool.config.presets import in_hydras_form
from rltool.errors import UsageError
from rltool.storage.documents import check_bounds


class Repository(ConfigRepository):
    def __init__(self, catalog: Catalog) -> None:
        self.sources = [CatalogSource(catalog), StructuredConfigSource("schema", "structured://")]


class CatalogSource(ConfigSource):
    """Unlike Hydra's search path, it prefers the user's files, and answers every `env/<id>`."""

    def __init__(self, catalog: Catalog) -> None:
        super().__init__("rltool", f"{self.scheme()}://")
        self.catalog = catalog

    @staticmethod
    def scheme() -> str:
        return "catalog"

    def available(self) -> bool:
        return True

    def is_group(self, config_path: str) -> bool:
        folders = (folder / config_path for folder in self.catalog.folders)
        return config_path in GROUPS or any(folder.is_dir() for folder in folders)

    def is_config(self, config_path: str) -> bool:
        return config_path.startswith("env/") or self.catalog.find(config_path) is not None

    def load_config(self, config_path: str) -> ConfigResult:
        group, _, option = config_path.partition("/")
        if file := self.catalog.find(config_path):
            text = read_text(file)
            config, package = _parse(text, file), declared_package(text)
        else:
            config, package = OmegaConf.create({"id": option}), None
        if group == "experiment" and not config:
            raise UsageError(f"{file} is empty, so experiment={option} would have no effect.")
        if group in WHOLE_RUN_GROUPS and (package := package or "_global_") == "_global_":
            try:
                config = in_hydras_form(as_dict(config), self.catalog)
            except UsageError as error:
                raise UsageError(f"{file}: {error}") from None
        return ConfigResult(self.provider, str(file), config, header={"package": package})

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        return [*self.catalog.options(config_path)]


def _parse(text: str, file: Path) -> DictConfig:
    # Text from a web page has these, and YAML would take them for part of a name.
    if odd_space := re.search(r"^[^#\"'\n]*\N{NO-BREAK SPACE}", text, re.MULTILINE):
        line = text.count("\n", 0, odd_space.end()) + 1
        raise UsageError(f"{file}, line {line}: replace the no-break space with a plain one.")
    try:
        check_bounds(text, str(file))
        config = OmegaConf.load(io.StringIO(text))
    except UsageError:
        raise
    except yaml.MarkedYAMLError as error:
        raise UsageError(_locate(error, text, file)) from None
    except (yaml.YAMLError, OmegaConfBaseException, ValueError) as error:
        raise UsageError(f"{file}: {str(error).splitlines()[0]}") from None
    except OSError:  # OmegaConf's word for a file that holds one number
        config = None
    if not isinstance(config, DictConfig):
        raise UsageError(f"{file} must hold `key: value` lines.")
    return config


def _locate(error: yaml.MarkedYAMLError, text: str, file: Path) -> str:
    lines = text.rstrip().split("\n")
    mark = error.problem_mark
    # An unclosed bracket or quote is noticed only at the end of the file: point to its opening.
    if mark is None or mark.index >= len(text.rstrip()):
        mark = error.context_mark or mark
    index = min(mark.line if mark else 0, len(lines) - 1)
    problem = "YAML allows spaces here, but no tab" if "\t" in lines[index] else error.problem
    return f"{file}, line {index + 1}: {problem}.\n  {lines[index].strip()}"
