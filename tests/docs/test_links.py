import re

import pytest

from tests.docs.pages import PAGES, name_of, prose_of, read
from tests.wire import ROOT


def links_of(page):
    prose = re.sub("`[^`]*`", "", prose_of(read(page)))
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose) if "://" not in link]


def anchors_of(page):
    headings = re.findall("^#+ (.*)", prose_of(read(page)), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_relative_links_lead_somewhere_in_the_repository(page):
    for link in links_of(page):
        path, _, anchor = link.partition("#")
        target = (page.parent / path).resolve() if path else page
        assert target.exists() and target.is_relative_to(ROOT), link
        assert not anchor or anchor in anchors_of(target), link


def test_the_manuals_index_lists_every_page():
    index = ROOT / "docs/README.md"
    listed = {(index.parent / link).resolve() for link in links_of(index)}
    assert {*PAGES[1:]} - listed == {index} and "docs/README.md" in links_of(PAGES[0])


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_no_page_installs_the_strangers_package_of_our_name(page):
    assert not re.search(r"""pip install ["']?mcpkit(?![\w-]|(\[.*\])? @ )""", read(page))
