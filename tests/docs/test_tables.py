"""The manual's tables say what the code does."""

import inspect
import json
import re

import pytest

from mcpkit import Field, Server
from mcpkit._features.tools import Tool
from mcpkit.plugins import budget, tasks
from mcpkit.testing import Client
from tests.docs.pages import blocks_of, code_in, read, table_under
from tests.wire import cli

TYPES = "docs/types.md"


def server_with(parameter):
    """A tool `f(x: ...)` that gives the `repr` of what it got. Types are the page's own."""
    names = {"__name__": __name__}
    exec("from collections.abc import *; from typing import *; from collections import *", names)
    exec("from datetime import *; from decimal import Decimal; from uuid import UUID", names)
    exec("from pathlib import Path; from ipaddress import *; from mcpkit import Field", names)
    exec(blocks_of(read(TYPES))[0].text, names)
    exec(f"def f(x: {parameter}): return repr(x)", names)
    server = Server("table")
    server.tool(names["f"])
    return server


def cases(page, heading):
    return [(hint, row[1]) for row in table_under(page, heading) for hint in code_in(row[0])]


@pytest.mark.parametrize(
    ("parameter", "cell"), cases(TYPES, "From type to schema") + cases(TYPES, "Constraints")
)
def test_a_type_has_the_schema_beside_it(parameter, cell):
    with Client(server_with(parameter)) as client:
        schema = client.list_tools()[0]["inputSchema"]["properties"]["x"]
    assert schema == json.loads(code_in(cell)[0])


@pytest.mark.parametrize("row", table_under("docs/arguments.md", "Repairs"), ids=str)
def test_a_value_is_repaired_as_shown(row):
    parameter, sent, received = (code_in(cell)[0] for cell in row[:3])
    with Client(server_with(parameter)) as client:
        assert client.call("f", x=json.loads(sent)).text == received


@pytest.mark.parametrize("row", table_under("docs/arguments.md", "What is refused"), ids=str)
def test_a_value_is_refused_in_the_words_shown(row):
    parameter, sent, words = (code_in(cell)[0] for cell in row)
    with Client(server_with(parameter)) as client:
        refusal = client.call("f", x=json.loads(sent), expect_error=True)
    assert refusal.text == f"Invalid arguments for f:\n{words}"


def test_every_tool_option_is_in_its_table():
    rows = table_under("docs/tools.md", "Options")
    assert {name for row in rows for name in code_in(row[0])} == Tool.option_names


def test_every_field_option_is_on_its_page():
    for name in inspect.signature(Field).parameters:
        assert re.search(rf"\b{name}[=`]", read(TYPES)), name


@pytest.mark.parametrize(
    ("page", "heading", "function"),
    [
        ("docs/limits.md", "Settings", Server),
        ("docs/large-results.md", "Options", budget.setup),
        ("docs/tasks.md", "Options", tasks.setup),
    ],
)
def test_defaults_are_the_real_ones(page, heading, function):
    parameters = inspect.signature(function).parameters
    for name, default, *_ in table_under(page, heading):
        assert parameters[code_in(name)[0]].default == eval(code_in(default)[0]), name


def test_every_command_and_flag_is_documented():
    manual = read("docs/cli.md") + read("docs/http.md") + read("docs/sharing.md")
    commands = re.findall(r"^    (\w+)\s", cli("--help").stdout, re.M)
    assert commands == [
        code_in(row[0])[0].split()[0] for row in table_under("docs/cli.md", "Commands")
    ]
    for command in commands:
        for flag in set(re.findall(r"--[a-z][a-z-]+", cli(command, "--help").stdout)):
            assert re.search(rf"`{flag}[ `]", manual), flag


def test_every_make_target_is_documented():
    targets = re.search(r"^\.PHONY: (.*)", read("Makefile"), re.M)[1].split()
    rows = table_under("docs/architecture.md", "Make targets")
    assert {code_in(row[0])[0] for row in rows} == {f"make {target}" for target in targets}
