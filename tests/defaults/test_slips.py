"""A habit from another framework works or is refused. It never drops a guard in silence."""

import sys
from dataclasses import asdict, dataclass, make_dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import annotated_types
import pydantic
import pydantic_settings
import pytest

from mcpkit import Context, DefinitionError, Depends, Field, Secret, Within, settings, tool
from mcpkit.testing import Client
from tests.real_work.test_within import Here, server_with
from tests.wire import Peer, write_module


@pytest.mark.parametrize("wrap", [lambda function: function, partial])
def test_a_marked_function_keeps_its_options_when_it_is_added(server, wrap):
    @tool(name="other", confirm="Sure?", title="Pay", description="Old.")
    def pay() -> str:
        return "paid"

    server.tool(wrap(pay), description="New.")
    with Client(server, answers=[False, True]) as client:
        [listed] = client.list_tools()
        assert (listed["name"], listed["title"], listed["description"]) == ("pay", "Pay", "New.")
        assert "was not run" in client.call("pay", expect_error=True).text
        assert client.call("pay").text == "paid"


def test_options_that_are_marked_too_late_stop_the_start(server):
    @tool(scopes=["pay"])
    @server.tool
    def pay() -> None: ...

    with pytest.raises(DefinitionError, match="give scopes= to @server"), Client(server):
        pass


def test_run_names_a_marked_function_that_it_does_not_serve(tmp_path):
    source = """
        from mcpkit import Server, tool
        server = Server("shop")

        @tool
        def stray() -> None: ...

        @server.tool
        @tool
        def added() -> None: ...

        server.run()
    """
    with Peer(command=[sys.executable, write_module(tmp_path, source)]) as peer:
        peer.finish()
        said = peer.stderr
    assert "stray is marked, but not added" in said and "added is" not in said


@dataclass
class Plain:
    a: Path = Within(".")  # noqa: RUF009


@pytest.mark.parametrize(
    ("hint", "default", "said"),
    [
        (int, Annotated[int, Field(le=5)], "belongs in the hint"),
        (int, pydantic.conint(le=5), "belongs in the hint"),
        (int, annotated_types.Le(5), "belongs in the hint"),
        (str, Annotated[str, Depends(str)], "belongs in the hint"),
        (pydantic.create_model("M", a=(Plain, ...)), ..., "belongs in the hint"),
        (list[Path, Within(".")], ..., "takes one type"),
        (set[int, Field(le=5)], ..., "takes one type"),
        (dict[str, int, Field(le=5)], ..., "takes two types"),
        (Here | str, ..., "as a str"),
        (list[Here] | list[Path], ..., "as a str"),
        (pydantic.create_model("M", a=(int, Field(le=5))), ..., "pydantic's own Field"),
        (make_dataclass("Config", [("key", Secret)]), ..., "@settings"),
        (pydantic.create_model("Config", key=(Secret, "sk-live-1")), ..., "@settings"),
        (pydantic.create_model("C", __base__=pydantic_settings.BaseSettings), ..., "@settings"),
    ],
)
@pytest.mark.filterwarnings("ignore:Default value")
def test_a_marker_in_the_wrong_place_is_refused(hint, default, said):
    with pytest.raises(DefinitionError, match=said):
        server_with(hint, default)


@pytest.mark.parametrize("hint", [Here | Literal["-"], Here | list[Here], Here | int])
def test_a_union_that_lets_no_path_through_is_taken(hint):
    with Client(server_with(hint)[0]) as client:
        assert client.call("take", x="..", expect_error=True).is_error


def test_our_field_holds_inside_a_pydantic_model():
    class Refund(pydantic.BaseModel):
        cents: Annotated[int, Field("In cents.", ge=1, le=500)]
        code: Annotated[str | None, Field(pattern="^[A-Z]+$", max_length=3)] = None

    server, seen = server_with(Refund)
    with Client(server) as client:
        cents = client.list_tools()[0]["inputSchema"]["properties"]["x"]["properties"]["cents"]
        assert (cents["description"], cents["minimum"], cents["maximum"]) == ("In cents.", 1, 500)
        for bad in ({"cents": -1}, {"cents": 1, "code": "a"}, {"cents": 1, "code": "ABCD"}):
            client.call("take", x=bad, expect_error=True)
        client.call("take", x={"cents": 5, "code": "AB"})
    assert [(each.cents, each.code) for each in seen] == [(5, "AB")]


@pytest.mark.parametrize(
    ("base", "field", "said"),
    [
        (pydantic_settings.BaseSettings, 5, "derive it from pydantic.BaseModel"),
        (pydantic.BaseModel, pydantic.Field(5, alias="MAX_PAY"), "is read from PAY_LIMIT"),
    ],
)
def test_settings_with_variables_of_their_own_are_refused(base, field, said):
    with pytest.raises(DefinitionError, match=said):
        server_with(settings("PAY_")(pydantic.create_model("C", __base__=base, limit=(int, field))))


@settings(prefix="PAY_")
@dataclass
class Config:
    limit: int = 5000
    key: Secret = Secret("tiny key")  # noqa: RUF009


def test_depending_on_the_settings_class_reads_the_settings(server, monkeypatch):
    monkeypatch.setenv("PAY_LIMIT", "5")

    @server.tool
    def limit(config: Annotated[Config, Depends(Config)]) -> int:
        return config.limit

    with Client(server) as client:
        assert client.call("limit").value == 5


@pytest.mark.parametrize("hint", [Any, dict, list[dict[str, Any]]])
def test_a_secret_in_dumped_settings_stays_hidden(server, hint):
    @server.tool
    def show(config: Config) -> hint:
        return asdict(config) if hint is dict else [asdict(config)] * 50

    with Client(server) as client:
        text = client.call("show").text
    assert "***" in text and "tiny key" not in text


def test_choices_may_be_given_as_a_list(server):
    @server.tool
    def pick(ctx: Context) -> str:
        return ctx.elicit("Which?", ["red", "blue"])

    with Client(server, answers=["blue"]) as client:
        assert client.call("pick").text == "blue"
        assert client.questions[0]["requestedSchema"]["properties"]["value"]["enum"] == [
            "red",
            "blue",
        ]
