import functools
import sys
from fractions import Fraction

import pytest

from rltool.errors import UsageError
from rltool.storage import Recipe, build_nested, locate
from rltool.storage.imports import name_of

SOURCE = """
class Cake:
    def __init__(self, tin, eggs: int = 2, topping=None):
        self.parts = tin, eggs, topping
"""


@pytest.fixture
def bakery(tmp_path, monkeypatch):
    (tmp_path / "bakery.py").write_text(SOURCE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield tmp_path / "bakery.py"
    sys.modules.pop("bakery", None)


def test_every_spelling_finds_the_same_class(bakery):
    cake = locate("bakery.py:Cake")
    spellings = [f"{bakery}:Cake", "bakery:Cake", "bakery.Cake", name_of(cake)]
    assert {locate(name) for name in spellings} == {cake}


def test_a_recipe_is_complete_and_holds_from_any_folder(bakery):
    recipe = Recipe.of({"_target_": "bakery.py:Cake", "eggs": 3.0}, "cake", leading=1)
    assert recipe.describe() == {"_target_": f"{bakery}:Cake", "eggs": 3, "topping": None}
    assert recipe.build("round").parts == ("round", 3, None)


def test_a_recipe_inherits_from_a_default_of_its_own_class(bakery):
    default = {"_target_": "bakery.Cake", "eggs": 5, "topping": "jam"}
    spec = functools.partial(locate("bakery.Cake"), eggs=1)
    assert Recipe.of(spec, "cake", default, leading=1).build("flat").parts == ("flat", 1, "jam")
    assert Recipe.of("fractions.Fraction", "cake", default).build() == 0


def test_nested_descriptions_are_built():
    half = {"_target_": "fractions.Fraction", "numerator": 1, "denominator": 2}
    built, later = build_nested({"parts": [half, half | {"_partial_": True}]})["parts"]
    assert (built, later(denominator=3)) == (Fraction(1, 2), Fraction(1, 3))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("bakery.Cak", "bakery has no Cak. Did you mean Cake"),
        ("bakry.Cake", "There is no module bakry"),
        ("bakry.py:Cake", "There is no file"),
        ("Cake", r"Write package\.module\.Cake or file\.py:Cake"),
        ("math.pi", "cake must name a class or a function"),
        ({"eggs": 1}, "cake needs a _target_"),
    ],
)
def test_a_wrong_name_is_explained(bakery, spec, message):
    with pytest.raises(UsageError, match=message):
        Recipe.of(spec, "cake")


@pytest.mark.parametrize("name", ["bakery.Cake", "bakery.py:Cake"])
def test_a_failure_inside_the_users_module_stays_theirs(bakery, name):
    bakery.write_text("import absent_flour")
    with pytest.raises(ModuleNotFoundError, match="absent_flour"):
        locate(name)


class Oven:
    class Tray:
        pass


def test_a_class_inside_another_is_found_by_its_saved_name():
    assert locate(Recipe.of(Oven.Tray, "tray").describe()["_target_"]) is Oven.Tray
