"""Prompts, and the completion of their arguments and of templates'."""

from enum import Enum
from typing import Literal

import pytest

from mcpkit import Context, DefinitionError, EmbeddedResource, Image, Message
from mcpkit.testing import Client
from tests.components.support import error_of, texts


class Colour(Enum):
    RED = "red"
    GREEN = "green"


def review(code: str, depth: int = 1, colour: Colour | None = None):
    """Review some code.

    Args:
        code: What to review.
    """
    return f"{code} {depth!r} {colour}"


def test_a_prompt_is_described_by_its_docstring(server):
    server.prompt(review)
    with Client(server) as client:
        [listed] = client.list_prompts()
    assert listed["description"] == "Review some code."
    assert listed["arguments"] == [
        {"name": "code", "description": "What to review.", "required": True},
        {"name": "depth", "required": False},
        {"name": "colour", "required": False},
    ]


def test_arguments_arrive_as_text_and_are_typed(server, era, style):
    server.prompt(style(review))
    with Client(server, protocol=era) as client:
        assert texts(client.get("review", code="5", depth="2", colour="red")) == ["5 2 Colour.RED"]
        assert texts(client.get("review", code="", depth="", colour="")) == [" 1 None"]
        for arguments, said in [({}, "code"), ({"code": "", "depth": "deep"}, "depth")]:
            error = error_of(client.get, "review", arguments)
            assert (error.code, said in error.message) == (-32602, True)
        error = error_of(client.get, "reveiw")
        assert (error.code, "review" in error.message) == (-32602, True)


def test_messages_carry_roles_images_and_resources(server):
    parts = [
        "a",
        Message("b", "assistant"),
        Image(b"\x89PNG", "image/png"),
        EmbeddedResource("x:d", "d"),
    ]
    server.prompt(lambda: parts, name="mixed")
    server.prompt(lambda: 5, name="wrong")
    with Client(server) as client:
        shown = [f"{m['role']} {m['content']['type']}" for m in client.get("mixed")]
        assert shown == ["user text", "assistant text", "user image", "user resource"]
        assert error_of(client.get, "wrong").code == -32603


def complete(client, reference, name, typed, **others):
    params = {"ref": reference, "argument": {"name": name, "value": typed}}
    result = client.request("completion/complete", {**params, "context": {"arguments": others}})
    return result["completion"]


PROMPT = {"type": "ref/prompt", "name": "choose"}


@pytest.mark.parametrize("reference", [PROMPT, {"type": "ref/resource", "uri": "x:{?a,b,c,d}"}])
def test_fixed_choices_complete_by_themselves(server, era, reference):
    @server.prompt
    @server.resource("x:{?a,b,c,d}")
    def choose(a: Literal["Up", "under", 1] = 1, b: Colour = None, c: bool = True, d: str = ""): ...

    with Client(server, protocol=era) as client:
        assert complete(client, reference, "a", "u")["values"] == ["Up", "under"]
        assert complete(client, reference, "b", "")["values"] == ["red", "green"]
        assert complete(client, reference, "c", "f")["values"] == ["false"]
        assert complete(client, reference, "d", "") == {"values": [], "total": 0, "hasMore": False}


def test_a_function_completes_the_rest(server, style):
    def numbers(typed, others, ctx: Context):
        return [f"{ctx.server.name}-{others['first']}-{typed}{n}" for n in range(150)]

    @server.prompt(complete={"second": style(numbers)})
    def choose(first: str, second: str): ...

    with Client(server) as client:
        found = complete(client, PROMPT, "second", "x", first="a")
        assert found["values"] == [f"test-a-x{n}" for n in range(100)]
        assert (found["total"], found["hasMore"]) == (150, True)
        assert error_of(complete, client, {**PROMPT, "name": "absent"}, "a", "").code == -32602
        assert error_of(complete, client, PROMPT, "second", None).code == -32602


def test_a_completer_needs_its_parameter(server):
    with pytest.raises(DefinitionError, match="'absent'"):
        server.prompt(review, complete={"absent": lambda typed: []})
