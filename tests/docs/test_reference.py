import pytest

from docs import generate
from tests.docs.pages import PAGES, ROOT, anchors, links


def test_the_settings_page_is_up_to_date():
    pytest.importorskip("mpe2")
    assert generate.PAGE.read_text() == generate.render(), "Run `make docs`."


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
