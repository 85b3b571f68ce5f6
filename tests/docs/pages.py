"""Reading the manual: its pages, their fenced blocks and their tables."""

import re
from typing import NamedTuple

from tests.wire import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
_FENCED = re.compile(r"^```(.*)\n((?:.*\n)*?)```$", re.M)


class Block(NamedTuple):
    kind: str
    text: str
    line: int


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def read(name):
    return (ROOT / name).read_text("utf-8")


def blocks_of(text):
    assert not re.search("```|~~~", prose_of(text)), "a fence is indented or is never closed"
    return [
        Block(found[1], found[2], text.count("\n", 0, found.start()) + 1)
        for found in _FENCED.finditer(text)
    ]


def prose_of(text):
    return _FENCED.sub("", text)


def table_under(name, heading):
    """The rows of the first table below a heading, each as its cells."""
    section = read(name).split(f"# {heading}\n")[1]
    rows = re.search(r"(^\|.*\n)+", section, re.M)[0].splitlines()[2:]
    return [
        [cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", row)[1:-1]]
        for row in rows
    ]


def code_in(cell):
    return re.findall("`([^`]+)`", cell)
