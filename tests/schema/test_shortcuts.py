"""Each quick way gives what the library that it stands in for would give."""

import inspect
import json
import random
from typing import TypedDict

import pytest
from docstring_parser import google

from mcpkit._schema.docstrings import split_docstring
from mcpkit._schema.signature import EMPTY, Signature
from tests.real_work.support import text_for


@pytest.mark.parametrize(
    "parameters",
    ["", "a, b: int = 1", "a, /, b=None, *, c: str, d=()", "a=1, /", "*, a", "a, *b, c=1, **d"],
)
@pytest.mark.parametrize("word", ["def", "async def"])
def test_a_signature_is_what_inspect_reads(word, parameters):
    names = {}
    exec(f"{word} f({parameters}) -> int:\n    local = 1", names)
    ours, theirs = Signature(names["f"]), inspect.signature(names["f"])

    def written(value):
        return EMPTY if value is theirs.empty else value

    assert [(p.name, p.kind, p.default, p.annotation) for p in ours.parameters] == [
        (p.name, p.kind.name, written(p.default), written(p.annotation))
        for p in theirs.parameters.values()
    ]
    assert (ours.returns, ours.is_async) == (int, word != "def")


def test_entries_are_what_docstring_parser_reads():
    choose = random.Random(25)
    heads = ["{}: ", "{} (int): ", "{} (list[str], optional): ", "{}:  ", "{}:", "{} (a: b): "]
    words = ["Words.", "a: b", "See http://a (b).", "é", "Defaults to 1."]
    more = ["", "", "\n        more", "\n          - a: b\n            c", "\n\n      after a gap"]
    for _ in range(500):
        parts = (
            (head, choose.choice(words), choose.choice(more)) for head in choose.sample(heads, 3)
        )
        entries = (f"    {h.format(n)}{w}{m}" for n, (h, w, m) in zip("abc", parts, strict=True))
        text = "Do it.\n\nArgs:\n" + "\n".join(entries)
        theirs = {p.arg_name: p.description.strip() for p in google.parse(text).params}
        if list(theirs) == list("abc"):
            description, ours = split_docstring(text, "abc")
            # The library flattens nested lists and paragraphs, which we keep.
            ours, theirs = ({n: each[n].split() for n in each} for each in (ours, theirs))
            assert (description, ours) == ("Do it.", theirs), text


Row = TypedDict("Row", {"100%s": str, "n": int, "x": float, "ok": bool, 'é"': None})


def test_a_table_is_written_as_json_writes_it():
    choose = random.Random(25)
    columns = {
        "100%s": ["", "%d", 'a"\\\n', "한\u2028😀"],
        "n": [0, -1, 2**70],
        "x": [0.1, -0.0, 1e22, 1e-7],
        "ok": [True, False],
        'é"': [None],
    }
    for count in (7, 8, 50):
        rows = [{key: choose.choice(cells) for key, cells in columns.items()} for _ in range(count)]
        assert text_for(rows, list[Row]) == json.dumps(rows, ensure_ascii=False, separators=",:")
    for spoilt in ({"n": True}, {"x": float("nan")}, {"100%s": None}):
        assert text_for([*rows, rows[0] | spoilt], list[Row]).startswith("!")
    assert "hidden" not in text_for([row | {"hidden": 1} for row in rows], list[Row])
