import inspect

import pytest

from docs import api, generate
from docs.public import public_modules
from rltool.settings import Settings
from tests.docs.pages import PAGES, ROOT, anchors, links


def test_the_settings_page_is_up_to_date():
    pytest.importorskip("mpe2")
    assert generate.PAGE.read_text() == generate.render(), "Run `make docs`."


def test_the_api_page_is_up_to_date():
    assert api.PAGE.read_text() == api.render(), "Run `make docs`."


def test_every_public_name_is_described():
    things = [getattr(module, name) for module in public_modules() for name in module.__all__]
    others = [x for x in things if not (inspect.isclass(x) and issubclass(x, Settings))]
    assert [x.__name__ for x in others if not api.description(x)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    def leads_somewhere(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [link for link in links(page) if not leads_somewhere(link)] == []


def test_the_readme_lists_every_page():
    listed = {ROOT / link for link in links(PAGES[0])}
    assert [page.name for page in PAGES[1:] if page not in listed] == []
