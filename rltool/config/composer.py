"""Hydra's composition, with presets that load by themselves.

Hydra allows no `override` inside an interpolated default, so `preset: ${agent}/${env}` could pick
no components. Instead a run is composed twice: to learn its agent and env, then with their preset.
"""

from dataclasses import replace

from hydra import version
from hydra.core.default_element import GroupDefault
from hydra.core.override_parser.types import Override, OverrideType, ValueType
from hydra.core.plugins import Plugins
from omegaconf import DictConfig, OmegaConf

from rltool.config.catalog import GROUPS, MAIN_KEYS, SECTIONS, Catalog
from rltool.config.choices import LAUNCHER, choose
from rltool.config.composition import Composition, hydra_errors_explained
from rltool.config.hydra_internals import DefaultsList, Loader, apply_override, with_value
from rltool.config.layers import (
    Layer,
    drop_copies_before_exclusive,
    drop_outvoted_critics,
    drop_outvoted_sections,
)
from rltool.config.plain import as_dict
from rltool.config.preset_choice import choose_preset, why_none_over
from rltool.config.saved import saved_layer, without_replaced_sections
from rltool.config.sources import CatalogSource
from rltool.envs import canonical_env_id
from rltool.errors import UsageError, suggest
from rltool.storage.flat import flatten
from rltool.storage.key_paths import KeyPart, with_keys_of

_PRIMARY, _USUAL_ENV = "config", "CartPole-v1"
# The ends of the keys that decide which values of the layers below still count.
_DECIDING = ("._target_", ".id", "env.exclusive")


class Composer:
    def __init__(self, catalog: Catalog) -> None:
        version.setbase("1.3")
        Plugins.instance()  # launchers add their configs when they are discovered
        self.catalog = catalog
        self._loader = Loader(CatalogSource(catalog))
        self.files = self._loader.files

    def compose(self, overrides: list[Override]) -> Composition:
        with hydra_errors_explained():
            self._check_primary()
            saved = saved_layer(overrides)
            options, settings = self._split([o for o in overrides if o.key_or_group != "config"])
            is_preset_typed = "preset" in options
            if saved is not None:
                options.setdefault("preset", None)  # what it set is among the saved values
            # What `~key` deletes may be the preset's, and so not there yet.
            additions = [setting for setting in settings if not setting.is_delete()]
            composition = self._compose(options, additions, saved)
        preset, why_none = None, None
        if saved is not None and not is_preset_typed:
            why_none = why_none_over(saved, composition, self.catalog)
        elif "preset" not in composition.picked:
            preset, why_none = choose_preset(composition, self.catalog)
        if preset or additions != settings:
            with hydra_errors_explained():
                options |= {"preset": preset} if preset else {}
                composition = self._compose(options, settings, saved)
        return replace(composition, why_no_preset=why_none)

    def options(self, group: str) -> list[str]:
        return self.files.get_group_options(group)

    def _check_primary(self) -> None:
        if missing := [group for group in GROUPS if group not in self._picks(_PRIMARY)]:
            raise UsageError(
                f"{self.catalog.find(_PRIMARY)} replaces rltool's own config.yaml, but its "
                f"defaults list lacks {', '.join(missing)}.\nTo choose components and set values, "
                "move it to experiment/NAME.yaml in that folder and type experiment=NAME."
            )

    def _split(self, overrides: list[Override]) -> tuple[dict[str, str | None], list[Override]]:
        """The options picked and the other overrides. Neither needs a `+`."""
        options, settings = {}, []
        for override in overrides:
            key, value = override.key_or_group, override.value()
            if key in (*GROUPS, LAUNCHER) and not isinstance(value, dict) and not override.package:
                options[key] = choose(
                    key, None if override.is_delete() else value, self.options(key)
                )
            elif key in MAIN_KEYS and isinstance(value, str):
                named = replace(override, key_or_group=MAIN_KEYS[key])
                settings.append(replace(named, type=OverrideType.FORCE_ADD))
            elif override.is_delete() or self._is_users_group(key):
                settings.append(override)
            else:
                # Most keys are in no file, since defaults live in Python, which names wrong ones.
                settings.append(replace(override, type=OverrideType.FORCE_ADD))
        return options, settings

    def _is_users_group(self, key: str) -> bool:
        return key not in GROUPS and self.files.group_exists(key)

    def _compose(
        self, options: dict[str, str | None], settings: list[Override], saved: Layer | None
    ) -> Composition:
        picks = [_group_override(group, option) for group, option in options.items()]
        plan = self._loader.select(_PRIMARY, picks + settings)
        chosen = plan.overrides.known_choices
        in_use = {group: chosen.get(group) for group in (*GROUPS, LAUNCHER)}

        layers = self._file_layers(plan)
        command_line = Layer(_named_targets(plan.config_overrides), options)
        under: list[Layer] = []
        if saved is not None:  # which takes the place of the options that nobody has picked
            picked = {group for layer in [*layers, command_line] for group in layer.options}
            layers = [each for each in layers if each.group not in set(SECTIONS) - picked]
            under = [without_replaced_sections(saved, [*layers, command_line])]

        # A run on a dataset has an env only if someone has named one, in place of the default.
        voters = [each for each in [*under, *layers, command_line] if each.group != "env"]
        names_env = any(each.picks("env") for each in voters) or in_use["env"] != _USUAL_ENV
        is_critic_refused = options.get("critic_model", "") is None

        def merged() -> DictConfig:
            # Null is stated, so that resuming sees that it differs from a saved critic_model.
            config = OmegaConf.create({"critic_model": None} if is_critic_refused else {})
            for layer in under + layers:
                config.merge_with(layer.values)
            if not names_env and _has_dataset(config, plan.config_overrides):
                _forget_usual_env(config)
            for override in plan.config_overrides:
                _check_launcher_key(override.key_or_group, config)
                apply_override(_with_own_keys(override, config), config)
            if names_env or OmegaConf.select(config, "dataset") is None:
                _settle_env_id(config, in_use["env"])
            return config

        def agents_choice(section: str) -> str | None:
            return _agents_choice(section, merged())

        defaults = self._picks(_PRIMARY)
        drop_outvoted_critics([*under, *layers, command_line], defaults, agents_choice)
        drop_outvoted_sections([*layers, command_line], defaults, agents_choice)
        drop_copies_before_exclusive([*under, *layers, command_line])
        origins = {
            key: layer.file for layer in under + layers if layer.file for key in layer.settings()
        }
        overridden = {*plan.overrides.override_choices, *plan.overrides.deletions}
        if in_use["preset"] is not None:  # by the user's own config.yaml
            overridden.add("preset")
        return Composition(merged(), in_use, overridden, origins)

    def _file_layers(self, plan: DefaultsList) -> list[Layer]:
        """The files that Hydra selected, from the weakest to the strongest."""
        parents = {default.config_path: default.parent for default in plan.defaults}
        under, over = [], []
        for default in plan.defaults:
            name = root = str(default.config_path)
            while (parent := parents.get(root)) not in (None, _PRIMARY):
                root = str(parent)
            group = root.partition("/")[0]
            picks = {} if name == _PRIMARY else self._picks(name)
            layer = Layer(self._loader.values_of(default), picks, group, self.catalog.find(name))
            # What a user wrote in a file of their own beats the presets that rltool ships.
            is_packaged = self.catalog.is_packaged(root if group == "preset" else name)
            if group in (*SECTIONS, "preset") and is_packaged:
                under.append(layer)
            else:
                over.append(layer)
        return under + over

    def _picks(self, name: str) -> dict[str, str | None]:
        """The options that a file's defaults list names, by group."""
        loaded = self.files.load_config(name)
        entries = (loaded.defaults_list if loaded else None) or []
        return {
            entry.group.lstrip("/"): entry.value
            for entry in entries
            if isinstance(entry, GroupDefault) and entry.group and not isinstance(entry.value, list)
        }


def _has_dataset(config: DictConfig, settings: list[Override]) -> bool:
    typed = [each.value() for each in settings if each.key_or_group in ("dataset", "dataset.path")]
    return bool(typed[-1] if typed else OmegaConf.select(config, "dataset"))


def _forget_usual_env(config: DictConfig) -> None:
    config.env = {
        key: value for key, value in as_dict(config).get("env", {}).items() if key != "id"
    }


def _group_override(group: str, option: str | None) -> Override:
    if option is None:
        return Override(OverrideType.DEL, group, None, None)
    return Override(OverrideType.CHANGE, group, ValueType.ELEMENT, option)


def _named_targets(settings: list[Override]) -> DictConfig:
    values = OmegaConf.create()
    for setting in settings:
        key = setting.key_or_group
        if not setting.is_delete() and (key in SECTIONS or key.endswith(_DECIDING)):
            OmegaConf.update(values, key, setting.value())
    return values


def _with_own_keys(setting: Override, config: DictConfig) -> Override:
    """Hydra would give `env.kwargs.pay.1=7` a new key "1", beside the number 1 that is there."""
    section, *parts = setting.key_or_group.split(".")
    if setting.is_delete() or section != "env" or parts[:1] != ["kwargs"] or len(parts) < 3:
        return setting
    value = setting.value()
    for part in reversed(parts):
        value = {KeyPart(part): value}
    return with_value(setting, with_keys_of(as_dict(config).get("env"), value), key_or_group="env")


def _agents_choice(section: str, config: DictConfig) -> str | None:
    from rltool.trainers import complete_config  # imports torch

    if section == "critic_model":  # without a class of its own, it is a changed model
        return OmegaConf.select(config, "model._target_") or _agents_choice("model", config)
    run = {
        key: value for key, value in as_dict(config).items() if key in ("agent", "env", "dataset")
    }
    run["trainer"] = {"eval_video": OmegaConf.select(config, "trainer.eval_video", default=False)}
    try:
        return flatten(complete_config(run)).get(f"{section}._target_")
    except UsageError:  # reported, with hints, when the whole config is checked
        return None


def _check_launcher_key(key: str, config: DictConfig) -> None:
    """A launcher would take a misspelt setting in silence."""
    if key.startswith("hydra.launcher."):
        name, known = key.split(".")[2], OmegaConf.select(config, "hydra.launcher", default={})
        if name not in list(known):
            advice = suggest(name, known) if known else f"Choose a launcher: {LAUNCHER}=joblib"
            raise UsageError(f"There is no setting {key}. {advice}")


def _settle_env_id(config: DictConfig, option: str | None) -> None:
    """An env file that names no id is about the env that it is named for."""
    env_id = OmegaConf.select(config, "env.id", default=option)
    OmegaConf.update(config, "env.id", canonical_env_id(str(env_id)))
