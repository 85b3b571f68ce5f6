"""A value is right or refused, and never misread."""

import io
import sqlite3
from collections import UserString, deque, namedtuple
from collections.abc import Mapping
from ipaddress import IPv4Address, IPv6Network, ip_interface, ip_network
from pathlib import Path
from typing import Annotated, Any, Literal

import attrs
import msgspec
import pandas as pd
import PIL.Image
import pydantic
import pytest

from mcpkit import Field, Image
from tests.real_work.support import received, text_for
from tests.wire import Peer, write_module


@attrs.define
class Parcel:
    grams: int = attrs.field(validator=attrs.validators.gt(0))
    _tags: list[str] = attrs.Factory(list)
    pin: str = attrs.field(default="1234", metadata={"exclude": True})
    _token: str = attrs.field(init=False, default="secret")


class Cat(msgspec.Struct, tag=True, rename="camel"):
    first_name: Annotated[str, msgspec.Meta(min_length=1)]
    age: int | msgspec.UnsetType = msgspec.UNSET
    toys: list[str] = []


class Dog(Cat): ...


def test_attrs_classes_are_types():
    assert received({"grams": "5", "tags": ["a"]}, Parcel) == Parcel(5, ["a"])
    assert "must be > 0" in received({"grams": 0}, Parcel)
    assert text_for(Parcel(5)) == text_for(Parcel(5), Parcel) == '{"grams":5,"tags":[]}'


def test_msgspec_structs_are_types():
    assert received({"type": "Dog", "firstName": "Rex"}, Cat | Dog) == Dog("Rex")
    assert "at least 1 character" in received({"type": "Cat", "firstName": ""}, Cat)
    for pet in (Cat("Tom", 3), Dog("Rex")):
        assert text_for(pet) == text_for(pet, Cat | Dog) == msgspec.json.encode(pet).decode()


class OnlyIterable:
    def __iter__(self):
        return iter("ab")


class OnlyKeyed:
    def keys(self):
        return ["a"]

    def __getitem__(self, key):
        return 1


class Record(tuple, Mapping):
    """As Neo4j's driver has it: iterating gives the values."""

    def items(self):
        return zip("ab", self, strict=True)


def row(query):
    connection = sqlite3.connect(":memory:")
    connection.row_factory = sqlite3.Row
    found = connection.execute(query).fetchone()
    connection.close()
    return found


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (deque([1]), "[1]"),
        (range(2), "[0,1]"),
        ({"a": 1}.values(), "[1]"),
        ({"a": 1}.keys(), '["a"]'),
        (UserString("ab"), '"ab"'),
        (ip_network("192.0.2.0/30"), '"192.0.2.0/30"'),
        (ip_interface("::1/64"), '"::1/64"'),
        (pd.DataFrame({"n": [5, 7]}), '[{"n":5},{"n":7}]'),
        (pd.DataFrame({"n": [5]}, index=range(2024, 2025)), '[{"index":2024,"n":5}]'),
        (pd.DataFrame({"n": [5, 7]}, index=[1, 0]), '[{"index":1,"n":5},{"index":0,"n":7}]'),
    ],
)
def test_what_says_what_it_is(value, text):
    assert text_for([value]) == f"[{text}]"


@pytest.mark.parametrize("value", [OnlyIterable(), OnlyKeyed()])
@pytest.mark.parametrize("hint", [..., list[Any], dict[str, Any]])
def test_anything_else_is_an_error_that_names_its_type(value, hint):
    text = text_for(value, hint)
    assert text[0] == "!" and type(value).__name__ in text


@pytest.mark.parametrize("hint", [..., list[dict], list[dict[str, int]]])
def test_rows(hint):
    for value in (row("SELECT 1 AS a, 2 AS b"), Record((1, 2)), namedtuple("Row", "a b")(1, 2)):
        assert text_for([value], hint) == '[{"a":1,"b":2}]'
    assert "two columns or keys are called 'a'" in text_for([row("SELECT 1 AS a, 2 AS a")], hint)


def test_addresses_as_arguments():
    assert received("192.0.2.1", IPv4Address) == IPv4Address("192.0.2.1")
    assert "expected an IPv6Network" in received("192.0.2.0/30", IPv6Network)


@pytest.mark.parametrize("value", [b"a", bytearray(b"a"), io.BytesIO(b"a")])
@pytest.mark.parametrize("hint", [str, str | None, str | Image])
def test_bytes_are_no_text(value, hint):
    assert "these are bytes" in text_for(value, hint)


@pytest.mark.parametrize("format", ["png", "jpeg", "gif", "webp", "bmp", "tiff"])
def test_an_image_must_be_one_of_its_type(format):
    picture, file = PIL.Image.new("RGB", (2, 2)), io.BytesIO()
    picture.save(file, format)
    assert Image(file, f"image/{format}")
    for data, kind in ((picture.tobytes(), format), (file.getvalue(), "svg+xml")):
        with pytest.raises(ValueError, match="these bytes are no image/"):
            Image(data, f"image/{kind}")


def test_the_official_sdks_result_is_refused():
    types = pytest.importorskip("mcp.types", reason="the official SDK needs Python 3.11")
    block = types.TextContent(type="text", text="The disk is full.")
    for value in (types.CallToolResult(content=[block], isError=True), [block]):
        assert "is another framework's" in text_for(value)


class Sheet(pydantic.BaseModel):
    name: str


@pytest.mark.parametrize(
    ("sent", "hint", "got"),
    [
        (2024, str, "2024"),
        (1 - 2**53, str | None, str(1 - 2**53)),
        ([1, "a"], list[str], ["1", "a"]),
        (2024, Literal["2024"], "2024"),
        (2024, Annotated[str, Field(pattern=r"^\d{4}$")], "2024"),
        (2024, Path, Path("2024")),
        ({"name": 2024}, Sheet, Sheet(name="2024")),
        (2024, int | str, 2024),
    ],
)
def test_a_whole_number_for_a_string_is_repaired(sent, hint, got):
    assert received(sent, hint) == got


@pytest.mark.parametrize("sent", [2**53, -(2**53), 1.5, True])
def test_any_other_number_is_refused(sent):
    assert "expected a string" in received(sent, str)


@pytest.mark.slow
def test_a_decimal_keeps_its_digits_or_is_refused(tmp_path):
    source = """
        from decimal import Decimal
        import mcpkit, pydantic

        class Sum(pydantic.BaseModel):
            amount: Decimal

        @mcpkit.tool
        def pay(plain: list[Decimal] = (), model: Sum | None = None, rate: float = 0) -> str:
            return str(model.amount if model else plain[0])
    """
    kept = ["12.5", "0.30000000000000004", "123456789012345678901234567890"]
    lost = ["1.234567890123456789", "1.00000000000000000001", "-9007199254740993.0", "1e-400"]
    forms = [
        '"plain":[%s],"rate":3.14159265358979323846',
        '"plain":"[%s]"',
        '"model":{"amount":%s}',
    ]
    with Peer(write_module(tmp_path, source)) as peer:
        for number, form in ((number, form) for number in kept + lost for form in forms):
            params = f'{{"name":"pay","arguments":{{{form % number}}}}}'
            peer.write(
                f'{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}\n'.encode()
            )
            text = peer.reply(1)["result"]["content"][0]["text"]
            assert text == number if number in kept else "send it as a string" in text, form
