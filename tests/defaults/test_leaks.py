"""What reaches the model: results, errors, schemas, and the values of a template."""

import json
import re
import sqlite3
from base64 import b64encode
from collections import namedtuple
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple
from urllib.parse import quote, quote_plus

import pydantic
import pytest
from typing_extensions import TypedDict

from mcpkit import Image, ProtocolError, Result, ToolError
from mcpkit.testing import Client

ROW = {"name": "a", "password_hash": "hidden"}
SECRET = "s3cr/et+ va=lue&'"


class User(TypedDict):
    name: str


@dataclass
class UserClass:
    name: str


class UserTuple(NamedTuple):
    name: str


class UserModel(pydantic.BaseModel):
    name: str


class Team(TypedDict):
    lead: User
    members: list[UserClass]


@dataclass
class StoredUser(UserClass):
    password_hash: str


class WithAHandle(User):
    handle: sqlite3.Connection | None


def sqlite_row():
    db = sqlite3.connect(":memory:")
    db.row_factory = sqlite3.Row
    row = db.execute("SELECT 'a' AS name, 'hidden' AS password_hash").fetchone()
    db.close()
    return row


def returning(hint, value):
    def function():
        return value

    function.__annotations__ = {} if hint is None else {"return": hint}
    return function


FILTERED = [
    *((hint, ROW) for hint in (User, UserClass, UserTuple, UserModel, User | None, User | str)),
    (User, sqlite_row()),
    (UserClass, namedtuple("Row", ROW)(**ROW)),
    (UserClass, StoredUser("a", "hidden")),
    (list[User], [ROW]),
    (tuple[User, ...], (ROW,)),
    (dict[str, list[User]], {"all": [ROW]}),
    (Team, {"lead": ROW, "members": [ROW], "budget": "hidden"}),
    (Team | User, ROW),
    (dict[str, Any] | User, ROW),
    (list[dict] | list[UserModel], [ROW]),
    (Annotated[User, "The user."], ROW),
]


@pytest.mark.parametrize(("hint", "value"), FILTERED)
def test_a_return_hint_is_a_filter(server, hint, value):
    server.tool(returning(hint, value), name="typed")
    server.tool(returning(hint, value), name="plain", structured_output=False)
    server.resource("x://user")(returning(hint, value))
    with Client(server) as client:
        seen = [client.call("typed").raw, client.call("plain").raw, client.read("x://user")]
    assert all('"name":"a"' in str(each) and "hidden" not in str(each) for each in seen)


@pytest.mark.parametrize(
    ("hint", "value", "options"),
    [
        (list[User | Image], [ROW, Image(b"\x89PNG", "image/png")], {}),
        (User | Image, ROW, {}),
        (tuple[User, dict, Image], (ROW, {"n": 1}, Image(b"\x89PNG", "image/png")), {}),
        (WithAHandle, {**ROW, "handle": None}, {"structured_output": False}),
        (User, Result(structured=ROW), {}),
        (User, ROW, {"output_schema": {"type": "object"}}),
    ],
)
def test_it_filters_beside_content_and_a_schema_of_ones_own(server, hint, value, options):
    server.tool(returning(hint, value), name="get", **options)
    with Client(server) as client:
        seen = str(client.call("get").raw)
    assert '"name":"a"' in seen and "hidden" not in seen


@pytest.mark.parametrize("hint", [None, Any, dict, dict[str, str]])
def test_a_hint_that_names_no_fields_drops_none(server, hint):
    server.tool(returning(hint, ROW), name="get")
    with Client(server) as client:
        assert json.loads(client.call("get").text) == ROW


@pytest.mark.parametrize("hint", [list[User] | list[StoredUser], list[StoredUser] | list[User]])
def test_a_union_keeps_what_any_fitting_branch_declares(server, hint):
    server.tool(returning(hint, [{**ROW, "other": 1}]), name="get")
    with Client(server) as client:
        assert client.call("get").value == [ROW]


@pytest.mark.parametrize("value", [ROW, [[ROW]], [sqlite_row()], StoredUser(**ROW)])
def test_a_hint_that_cannot_be_resolved_sends_no_keys_that_it_might_lack(server, value):
    server.tool(returning("ImportedForCheckers", value), name="get")
    server.tool(returning("list[models.UserClass]", [UserClass("a")]), name="named")
    with Client(server) as client:
        assert client.call("named").text == '[{"name":"a"}]'
        text = client.call("get", expect_error=True).text
    assert "ImportedForCheckers" in text and "hidden" not in text


@dataclass
class ByAnnotation:
    name: str
    password_hash: Annotated[str, pydantic.Field(exclude=True)]


@dataclass
class ByMetadata:
    name: str
    password_hash: str = field(metadata={"exclude": True})


@pydantic.dataclasses.dataclass
class ByDefault:
    name: str
    password_hash: str = pydantic.Field(exclude=True)


class InAModel(pydantic.BaseModel):
    name: str
    password_hash: str = pydantic.Field(exclude=True)


@pytest.mark.parametrize("cls", [ByAnnotation, ByMetadata, ByDefault, InAModel])
def test_an_excluded_field_stays_out_under_any_hint(server, cls):
    hints = [None, Any, dict, dict[str, Any], dict[str, list[cls]]]
    for number, hint in enumerate(hints):
        server.tool(returning(hint, {"all": [cls(**ROW)]}), name=f"get{number}")
    with Client(server) as client:
        texts = {client.call(f"get{number}").text for number in range(len(hints))}
    assert texts == {'{"all":[{"name":"a"}]}'}


def test_it_stays_out_under_its_base_class_and_inside_a_model(server):
    class Base(pydantic.BaseModel):
        name: str
        password_hash: str = ""
        more: Any = None

    class Private(Base):
        password_hash: str = pydantic.Field("", exclude=True)

    server.tool(
        returning(list[Base], [Private(**ROW, more={"a": [ByMetadata(**ROW)]})]), name="get"
    )
    with Client(server) as client:
        assert client.call("get").text == '[{"name":"a","more":{"a":[{"name":"a"}]}}]'


def test_a_secret_that_was_shortened_is_hidden_too(server, monkeypatch):
    monkeypatch.setenv("API_KEY", key := "sk-abcdefghijklmnopqrstuvwxyz0123456789")
    assert error_text(server, ToolError(f"got '{key[:12]}...{key[-20:]}'")) == "got '***...***'"


def error_text(server, error):
    @server.tool
    def fail():
        raise error

    with Client(server) as client:
        return client.call("fail", expect_error=True).text


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        (
            "404 for url 'https://a.test/v1?key=abc&q=x'",
            "for url 'https://a.test/v1?key=***&q=***'",
        ),
        ("no way to postgres://app:p@ss@db.test:5432/x.", "postgres://***@db.test:5432/x."),
        ("retries exceeded with url: /v1?appid=abc (Caused", "url: /v1?appid=*** (Caused"),
        ("see https://a.test/cb#access_token=abc", "https://a.test/cb#access_token=***"),
        ("bad '/w?q=New York&appid=abc' (a space)", "'/w?q=*** York&appid=***' (a space)"),
        ("at https://a.test/x?0123456789abc", "https://a.test/x?***"),
        ("at postgres://u:ab#cd@db.test/x", "postgres://***@db.test/x"),
        (
            "502 for 'https://proxy.test/get/https%3A%2F%2Fa.test%2Fv1%3Fkey%3Dabc%26q%3Dx'",
            "'https://proxy.test/get/https%3A%2F%2Fa.test%2Fv1%3F***'",
        ),
        ("at /r/https%3A//a.test/v1%3Fkey%3Dabc", "/r/https%3A//a.test/v1%3F***"),
        ("no way to amqp%3a%2f%2fapp%3apw%40db.test%2fx", "amqp%3a%2f%2f***%40db.test%2fx"),
        ("is x=1? Write to help@a.test", "is x=1? Write to help@a.test"),
    ],
)
def test_an_exception_shows_no_credentials_in_a_url(server, said, shown):
    text = error_text(server, OSError(said))
    assert text.startswith("OSError: ") and text.endswith(shown.partition("for url")[2] or shown)


@pytest.mark.parametrize("kind", [ValueError, ToolError])
@pytest.mark.parametrize(
    "encode", [str, repr, quote, quote_plus, json.dumps, lambda s: repr(repr(s))]
)
def test_an_error_shows_no_secret_variable(server, monkeypatch, kind, encode):
    monkeypatch.setenv("WEATHER_API_KEY", SECRET)
    text = error_text(server, kind(f"refused {encode(SECRET)} today"))
    assert re.sub("[\"']", "", text).endswith("refused *** today")


@pytest.mark.parametrize("user", ["", "a:", "ab:", "abc:"])
def test_nor_in_base64(server, monkeypatch, user):
    monkeypatch.setenv("DB_PASSWORD", SECRET)
    encoded = b64encode(f"{user}{SECRET}".encode()).decode()
    text = error_text(server, ValueError(f"Basic {encoded}"))
    assert "***" in text and encoded[8:-4] not in text


@pytest.mark.parametrize(
    ("name", "value", "is_secret"),
    [
        ("GITHUB_TOKEN", "12345678", True),
        ("client_secret", "12345678", True),
        ("PGPASSWORD", "12345678", True),
        ("SMTP_PASS", "12345678", True),
        ("GITHUB_TOKEN", "1234567", False),
        ("MAX_TOKENS", "1000", False),
        ("KEYBOARD", "12345678", False),
    ],
)
def test_which_variables_are_secret(server, monkeypatch, name, value, is_secret):
    monkeypatch.setenv(name, value)
    assert error_text(server, ToolError(value)) == ("***" if is_secret else value)


def test_every_kind_of_error_hides_a_secret(server, monkeypatch):
    monkeypatch.setenv("API_KEY", "swordfish")
    server.tool(lambda: Result("bad swordfish", is_error=True), name="returned")

    @server.tool
    def raised():
        raise ProtocolError(1, "bad swordfish", {"key": ["swordfish"]})

    @server.resource("x://it")
    def read():
        raise ValueError("bad swordfish")

    with Client(server) as client:
        assert client.call("returned", expect_error=True).text == "bad ***"
        with pytest.raises(ProtocolError, match=r"bad \*\*\*") as caught:
            client.call("raised")
        assert caught.value.data == {"key": ["***"]}
        with pytest.raises(ProtocolError, match=r"bad \*\*\*"):
            client.read("x://it")


def test_a_secret_that_is_a_key_of_an_errors_data_is_hidden(server, monkeypatch):
    monkeypatch.setenv("WEATHER_API_KEY", SECRET)

    @server.resource("x://quota")
    def quota() -> str:
        raise ProtocolError(4000, "Over quota", {"calls by key": {SECRET: 12, 7: 1}})

    with Client(server) as client, pytest.raises(ProtocolError) as raised:
        client.read("x://quota")
    assert raised.value.data == {"calls by key": {"***": 12, "7": 1}}


def test_a_secret_default_is_used_but_not_published(server, monkeypatch):
    monkeypatch.setenv("API_KEY", "swordfish")
    headers = {"authorization": "Bearer swordfish"}

    class Login(pydantic.BaseModel):
        key: str = "swordfish"

    @server.tool
    def fetch(login: Login, key: str = "swordfish", sent: dict = headers, mode: str = "published"):
        return login.key == key == "swordfish" and sent == headers

    with Client(server) as client:
        listed = str(client.list_tools())
        assert "swordfish" not in listed and "published" in listed
        assert client.call("fetch", login={}).text == "true"


@pytest.fixture
def files(server):
    for template in ("a://x/{value}", "b://x/{+value}", "c://x{?value}", "file://{+value}"):
        server.resource(template, name=template)(lambda value="": f"<{value}>")
    with Client(server) as client:
        yield client


@pytest.mark.parametrize(
    "uri",
    [
        "a://x/..",
        "a://x/..%2Fprivate",
        "a://x/%2e%2e%5Cprivate",
        "a://x/%2Fetc%2Fpasswd",
        "a://x/C:%5CWindows",
        "a://x/%5C%5Chost%5Cshare",
        "b://x/docs/../../private",
        "b://x//etc/passwd",
        "c://x?value=../private",
        "file:///srv/../etc/passwd",
    ],
)
def test_a_value_that_leaves_its_folder_is_refused(files, uri):
    with pytest.raises(ProtocolError, match="absolute path") as caught:
        files.read(uri)
    assert caught.value.code == -32602


@pytest.mark.parametrize(
    ("uri", "value"),
    [
        ("a://x/feature%2Flogin", "feature/login"),
        ("a://x/v1..v2", "v1..v2"),
        ("a://x/.hidden", ".hidden"),
        ("file:///srv/notes.txt", "/srv/notes.txt"),
        ("a://x/name#part", "name"),
        ("b://x/a/b#part", "a/b"),
        ("c://x?value=1#part", "1"),
        ("a://x/C%23", "C#"),
    ],
)
def test_other_values_arrive_without_the_fragment(files, uri, value):
    assert files.read(uri) == f"<{value}>"
