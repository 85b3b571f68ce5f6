"""`check` on patterns that backtrack, what a schema does not enforce, and URIs that fail."""

import json

import pytest

from tests.wire import cli, write_module

WORDS = r"^(\w+\s?)*$"
SLOW = [
    *(WORDS, r"(a+)+$", r"(a|aa)+$", r"(.*,)*x", r"(x+x+)+y", r"^(\w+\s*,?\s*)+$"),
    *(r"^(?=(a+)+$)", r"(?i)(a+A)+$", r"^(\s*,\s*)*$"),
    *(r"^(\w+\s?){1,50}$", r"^(a+){20}$", r"^(\w{1,30}\s?){1,30}$"),
]
QUICK = [
    *(r"^[a-z]+(-[a-z]+)*$", r"^(\d+\.)*\d+$", r"^(/[^/]+)+$", r'^"([^"\\]|\\.)*"$'),
    *(r"^([A-Z][a-z]+)+$", r"^(?:[A-Za-z0-9+/]{4})*$", r"^\w+(, ?\w+)*$", r"^(\d{1,3}\.?){4}$"),
]


def hinted(hint, kind="tool"):
    return f"@server.{kind}(description='d')\ndef f(x: Annotated[{hint}, 'd']): ..."


def matching(pattern, field="Field"):
    return f"Annotated[str, {field}(pattern={pattern!r})]"


def published(option, **keywords):
    schema = {"type": "object", "properties": {"x": {"type": "string", "description": "d"}}}
    schema["properties"]["x"].update(keywords)
    return f"@server.tool(description='d', {option}={schema!r})\ndef f(x: Annotated[str, 'd']): ..."


def resource(uri, parameters=""):
    return f"@server.resource({uri!r}, description='d')\ndef f({parameters}): ..."


#: Each definition, with words from its one finding, or None if it has none.
CASES = {
    **{f"slow {p}": (hinted(matching(p)), "backtrack") for p in SLOW},
    **{f"quick {p}": (hinted(matching(p)), None) for p in QUICK},
    "slow in a list": (hinted(f"list[{matching(WORDS)}]"), "backtrack"),
    "slow in a prompt": (hinted(matching(WORDS), "prompt"), "backtrack"),
    "slow in input_schema": (published("input_schema", pattern=WORDS), "backtrack"),
    "on pydantic's engine": (hinted(matching(WORDS, "pydantic.Field")), None),
    "too much for pydantic's engine": (
        hinted(matching("(?!x)" + WORDS, "pydantic.Field")),
        "backtrack",
    ),
    **{
        f"{option} {case}": (published(option, **keywords), words and f"{option}: {words}")
        for option in ("input_schema", "output_schema")
        for case, keywords, words in [
            ("enforced", {"allOf": [{"not": {"maxLength": 1}}], "format": "date", "x-a": 1}, None),
            ("unknown", {"allOf": [{"maxlength": 1}]}, "the keyword maxlength is not enforced"),
            ("another dialect", {"pattern": r"\p{L}"}, "the keyword pattern is not enforced"),
            ("nowhere", {"$ref": "#/$defs/a"}, 'the reference "#/$defs/a" is not enforced'),
            ("elsewhere", {"$ref": "a.json"}, 'the reference "a.json" is not enforced'),
        ]
    },
    "scheme": (resource("my_app://a"), "scheme 'my_app'"),
    "no port": (resource("db://table:users"), "a host and a port"),
    "high port": (resource("db://a:99999/b"), "a host and a port"),
    "space in a host": (resource("notes://my notes"), "a host and a port"),
    "space in a path": (resource("notes:///my notes"), "space"),
    **{uri: (resource(uri), None) for uri in ("urn:a:b", "file:///é", "db://a:b@[::1]:80/c")},
    "template": (resource("db://{host}:{port}/a{?b}", "host: str, port: int, b: str = ''"), None),
}


@pytest.fixture(scope="module")
def problems(tmp_path_factory):
    lines = ["from typing import Annotated", "import pydantic", "from mcpkit import Field, Server"]
    lines.append("server = Server('s')")
    starts = {}
    for number, (case, (source, _)) in enumerate(CASES.items()):
        starts[case] = len(lines) + 1
        lines += source.replace("def f(", f"def f{number}(").splitlines()
    done = cli("check", write_module(tmp_path_factory.mktemp("check"), "\n".join(lines)), "--json")
    assert done.returncode == 1, done.stderr
    # What one host makes of a `$ref` is another rule's business.
    findings = [f for f in json.loads(done.stdout)["findings"] if "Gemini" not in f["problem"]]
    return {
        case: [f["problem"] for f in findings if f["line"] == at] for case, at in starts.items()
    }


@pytest.mark.parametrize("case", CASES)
def test_what_is_found(problems, case):
    words = CASES[case][1]
    assert len(problems[case]) == (words is not None), problems[case]
    assert all(words in problem for problem in problems[case])
