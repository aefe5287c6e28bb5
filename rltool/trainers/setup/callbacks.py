"""The `callbacks` of a config."""

from collections.abc import Sequence
from typing import Any

from rltool.errors import UsageError
from rltool.storage import Recipe, Spec
from rltool.trainers.callbacks import Callback, check_callbacks
from rltool.trainers.setup.plain_env import check_plain


def complete_callbacks(specs: Sequence[Spec]) -> list[dict[str, Any]]:
    """With their arguments checked, and the defaults filled in."""
    described = [recipe.describe() for recipe in _recipes(specs)]
    check_plain(described, "callbacks")
    return described


def build_callbacks(specs: Sequence[Spec]) -> list[Callback]:
    callbacks = [recipe.build() for recipe in _recipes(specs)]
    check_callbacks(callbacks)
    return callbacks


def _recipes(specs: Sequence[Spec]) -> list[Recipe]:
    recipes = []
    for index, spec in enumerate(specs):
        if isinstance(spec, Callback):
            raise UsageError("A config is plain data. Give a callback object to rltool.train.")
        recipes.append(Recipe.of(spec, f"callbacks[{index}]"))
    return recipes
