"""Where Hydra finds configs: the catalog's files, any env by its id, and its own launchers."""

from pathlib import Path

from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rltool.config.catalog import GROUPS, WHOLE_RUN_GROUPS, Catalog, declared_package
from rltool.config.plain import as_dict
from rltool.config.presets import in_hydras_form
from rltool.errors import UsageError
from rltool.storage.documents import read_handwritten_yaml, read_text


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
            config, package = _read_config(file), declared_package(read_text(file))
        else:
            config, package = OmegaConf.create({"id": option}), None
        if config_path == "config":
            _add_critic_model(config)
        if group == "critic_model" and package is not None:
            if package not in ("model", "critic_model", "_group_"):
                raise UsageError(
                    f"{file} has `# @package {package}`, so it would not fill critic_model. Put "
                    f"the network's settings alone in critic_model/{option}.yaml in your folder."
                )
            package = None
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


def _add_critic_model(primary: DictConfig) -> None:
    """A user's own config.yaml may have been written before there was that group."""
    entries = as_dict(primary).get("defaults")
    if isinstance(entries, list) and not any("critic_model" in str(each) for each in entries):
        primary.defaults = [{"critic_model": None}, *entries]


def _read_config(file: Path) -> DictConfig:
    document = read_handwritten_yaml(file)
    try:
        return OmegaConf.create(document)
    except OmegaConfBaseException as error:  # such as a `${` that is not closed
        raise UsageError(f"{file}: {str(error).splitlines()[0]}") from None
