"""A habit from another framework works or is refused. It never drops a guard in silence."""

import inspect
import re
import sys
from collections import deque
from collections.abc import Generator
from dataclasses import asdict, dataclass, make_dataclass
from functools import partial, update_wrapper
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, Literal, Union

import annotated_types
import pydantic
import pydantic_settings
import pytest

from mcpkit import (
    Context,
    DefinitionError,
    Depends,
    Field,
    Secret,
    Server,
    Within,
    settings,
    tool,
)
from mcpkit.auth import Auth, Principal
from mcpkit.plugins.tasks import task
from mcpkit.testing import Client
from tests.components.test_include import listed
from tests.real_work.test_within import Here, server_with
from tests.wire import Peer, write_module


def test_a_marked_function_keeps_its_options_when_it_is_added(server):
    @tool(name="other", confirm="Sure?", title="Pay", description="Old.")
    def pay() -> str:
        return "paid"

    server.tool(pay, description="New.")
    with Client(server, answers=[False, True]) as client:
        [shown] = client.list_tools()
        assert (shown["name"], shown["title"], shown["description"]) == ("pay", "Pay", "New.")
        assert "was not run" in client.call("pay", expect_error=True).text
        assert client.call("pay").text == "paid"


def test_a_partial_of_it_keeps_only_the_guards(server):
    @tool(read_only=True, confirm="Sure?")
    def clean(dry: bool = True) -> None: ...

    server.tool(partial(clean, dry=False), name="purge")
    with Client(server, answers=[False]) as client:
        assert "annotations" not in client.list_tools()[0]
        assert "was not run" in client.call("purge", expect_error=True).text


@pytest.mark.parametrize("first", [{}, {"scopes": ["read"]}])
def test_options_that_are_marked_too_late_stop_the_start(server, first):
    @tool(scopes=["pay"])
    @server.tool(**first)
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


def model(hint):
    return pydantic.create_model("M", a=(hint, ...))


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
        (model(Plain), ..., "belongs in the hint"),
        (list[Path, Within(".")], ..., "goes in Annotated"),
        (set[int, Field(le=5)], ..., "goes in Annotated"),
        (dict[str, int, Field(le=5)], ..., "goes in Annotated"),
        (Here | str, ..., "as a str"),
        (list[Here] | list[Path], ..., "as a str"),
        (pydantic.create_model("M", a=(int, Field(le=5))), ..., "pydantic's own Field"),
        (model(Annotated[int, Field(le=5)]), ..., "pydantic's own Field"),
        (model(list[Annotated[Path, Field(pattern="md$")]]), ..., "pydantic's own Field"),
        (model(make_dataclass("D", [("a", int, Field(le=5))])), ..., "pydantic's own Field"),
        (model(Here | str), ..., "as a str"),
        (model(Path | Here), ..., "as a str"),
        (Annotated[Path | None, Within(".")] | str, ..., "as a str"),
        (dict[str, Here] | dict[str, str], ..., "as a str"),
        (Union[Here, Any], ..., "as a str"),
        (model(Secret | None), ..., "@settings"),
        (
            make_dataclass("C", [("a", Annotated[Secret, pydantic.AfterValidator(str)])]),
            ...,
            "@settings",
        ),
        (Annotated[model(Secret), pydantic.AfterValidator(str)], ..., "@settings"),
        (make_dataclass("Config", [("key", Secret)]), ..., "@settings"),
        (pydantic.create_model("Config", key=(Secret, "sk-live-1")), ..., "@settings"),
        (pydantic.create_model("C", __base__=pydantic_settings.BaseSettings), ..., "@settings"),
    ],
)
@pytest.mark.filterwarnings("ignore:Default value")
def test_a_marker_in_the_wrong_place_is_refused(hint, default, said):
    with pytest.raises(DefinitionError, match=said):
        server_with(hint, default)


@pytest.mark.parametrize(
    "hint", [Here | Literal["-"], Here | list[Here], Here | int, model(Here | None) | str]
)
def test_a_union_that_lets_no_path_through_is_taken(hint):
    server, seen = server_with(hint)
    with Client(server) as client:
        for path, is_error in (("..", True), ("a", False)):
            sent = {"a": path} if str in hint.__args__ else path
            client.call("take", x=sent, expect_error=is_error)
    assert len(seen) == 1


def test_our_field_describes_inside_a_pydantic_model():
    with Client(server_with(model(Annotated[int, Field("In cents.", examples=[5])]))[0]) as client:
        schema = client.list_tools()[0]["inputSchema"]["properties"]["x"]
    assert schema["properties"]["a"] == {
        "type": "integer",
        "description": "In cents.",
        "examples": [5],
    }


def test_a_generators_hint_has_three_types(server):
    @server.tool
    def count() -> Generator[int, None, None]:
        yield 1

    with Client(server) as client:
        assert client.call("count").value == [1]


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


def test_a_form_may_have_a_secret(server):
    @server.tool
    def log_in(ctx: Context) -> int:
        return len(ctx.elicit("Which?", make_dataclass("Form", [("key", Secret)])).key)

    with Client(server, answers=[{"key": "four"}]) as client:
        assert client.call("log_in").value == 4


@pytest.mark.parametrize("holder", [dict, model(Secret), model(Any)])
def test_a_step_that_gives_a_secret_is_refused_and_not_changed(server, holder):
    @server.tool(replay=True)
    def fetch(ctx: Context) -> int:
        return len(ctx.once("token", lambda: holder(a=Secret("tok-abcdef")))["a"])

    with Client(server) as client:
        assert "cannot give a Secret" in client.call("fetch", expect_error=True).text


@pytest.mark.parametrize(
    "slip",
    [
        lambda server, text: server.asgi(allow_unauthenticated=text),
        lambda server, text: server.run("http", allow_unauthenticated=text),
        lambda server, text: server.route("/admin", lambda a, b, c: None, public=text),
        lambda server, text: server.tool(lambda: None, name="t", read_only=text),
        lambda server, text: server.tool(lambda: None, name="t", idempotent=text),
        lambda server, text: Depends(list, shared=text),
        lambda server, text: Server("s", mask_errors=text),
    ],
)
@pytest.mark.parametrize("text", ["false", ""])
def test_text_from_a_variable_is_no_switch(server, slip, text):
    with pytest.raises(DefinitionError, match="must be True or False"):
        slip(server, text)


@pytest.mark.parametrize("auth", ["", "token", lambda token: None])
def test_auth_is_an_auth(auth):
    with pytest.raises(DefinitionError, match="Auth"):
        Server("s", auth=auth)


@pytest.mark.parametrize("name", ["auth", "mask_errors", "timeout"])
def test_a_keyword_of_the_server_is_no_attribute(server, name):
    with pytest.raises(DefinitionError, match=f"{name}=..."):
        setattr(server, name, None)


def test_a_token_given_as_its_variables_name_is_not_shown():
    with pytest.raises(DefinitionError) as caught:
        Client(Server("s", auth=Auth(token_env="s3cr3t-value")), token="x").list_tools()
    assert "s3cr3t" not in str(caught.value)


@pytest.mark.parametrize("given", [[None], ["ann", {"admin": False}]])
def test_a_principal_has_a_subject_and_no_claims_for_scopes(given):
    with pytest.raises(TypeError):
        Principal(*given)


def test_a_filter_that_forgets_all_lets_nobody_in(server):
    server.tool(lambda: None, name="fire", tags=["admin"])
    server.filter(lambda component, request: (tag == "public" for tag in component.tags))
    with Client(server) as client:
        assert client.list_tools() == []


def test_a_check_before_a_task_that_is_not_awaited_fails_the_call(server, tmp_path):
    async def deny(ctx): ...

    server.use("tasks", store=str(tmp_path / "tasks.db"))
    server.tool(task(before=lambda ctx: deny(ctx))(lambda: "ran"), name="pay")
    with Client(server) as client:
        assert "must be a sync function" in client.call("pay", expect_error=True).text


@pytest.mark.parametrize(
    ("source", "only"),
    [
        ("@hr.tool(confirm='Sure?')\ndef fire(): ...", None),
        ("@hr.tool(confirm='Sure?')\ndef fire(): ...", ["fire"]),
        ("hr.filter(lambda component, request: False)\n@tool\ndef fire(): ...", None),
        ("@tool\ndef fire(): ...\nhr.tool(fire, confirm='Sure?')", None),
        ("@tool(scopes=['a'])\ndef fire(): ...\nhr.tool(fire, scopes=['hr'])", ["fire"]),
        (
            "@hr.tool(confirm='Sure?')\ndef fire(dry: bool = False): ...\n"
            "hr.tool(partial(fire, dry=True), name='preview')",
            ["fire"],
        ),
        ("@tool\ndef fire(): ...\nhr.intercept(lambda ctx, f, d: 'no', when=bool)", None),
        ("@tool\ndef fire(): ...\n@hr.around\ndef check(): yield", None),
        ("hr = Server('hr', auth=Auth(verify=print))\n@tool\ndef fire(): ...", None),
        ("@tool\ndef fire(): ...\n@hr.before_reply\nasync def redact(request, result): ...", None),
    ],
)
def test_including_a_module_does_not_skip_its_servers_guards(server, source, only):
    with pytest.raises(DefinitionError, match=r"include\(staff\.hr"):
        server.include(staff(source), only=only)


def staff(source):
    module = ModuleType("staff")
    vars(module).update(Server=Server, tool=tool, Auth=Auth, partial=partial)
    exec(f"hr = Server('hr')\n{source}", vars(module))
    return module


@pytest.mark.parametrize(("only", "served"), [(None, ["fire", "hire"]), (["hire"], ["hire"])])
def test_the_advice_for_a_guarded_module_gives_the_same_tools(server, only, served):
    module = staff(
        "hr.filter(lambda component, request: True)\nhr.use('budget')\n"
        "@tool\ndef hire(): ...\n@tool\ndef fire(): ...\nhr.tool(fire)\n@hr.tool\ndef audit(): ..."
    )
    with pytest.raises(DefinitionError) as caught:
        server.include(module, only=only)
    first, last = re.search(r"write (.*), then (.*)", str(caught.value)).groups()
    exec(f"{first}\nserver.{last}", {"staff": module, "server": server})
    assert sorted(listed(server)) == served


@pytest.mark.parametrize("plugin", ["budget", "search", "tasks"])
def test_a_module_whose_server_only_uses_our_plugins_is_included(server, plugin, tmp_path):
    module = staff("@tool\ndef hire(): ...")
    module.hr.use(plugin, **({"store": str(tmp_path / "tasks.db")} if plugin == "tasks" else {}))
    server.include(module)
    assert listed(server) == ["hire"]


def test_a_guard_that_the_parent_has_too_is_not_skipped(server):
    module = staff("@tool\ndef hire(): ...\n@hr.filter\ndef allow(component, request): return True")
    server.filter(module.allow)
    server.include(module)
    assert listed(server) == ["hire"]


def test_a_server_takes_what_a_guarded_neighbour_holds_only_by_name():
    module = staff(
        "hr.filter(lambda component, request: False)\npublic = Server('public')\n"
        "@tool\ndef fire(): ...\n@tool\ndef jobs(): ...\nhr.tool(fire)\nhr.tool(jobs)"
    )
    with pytest.raises(DefinitionError, match="would skip"):
        module.public.include(module)
    module.public.include(module, only=["jobs"])
    assert listed(module.public) == ["jobs"]


def test_a_module_is_included_where_that_skips_no_guard(server):
    module = staff(
        "@tool\ndef hire(): ...\n@tool\ndef fire(): ...\n"
        "hr.tool(hire, tags=['new'], timeout=5)\nhr.tool(fire, confirm='Sure?')"
    )
    server.include(module, only=["hire"])
    assert listed(server) == ["hire"]


def test_a_server_takes_its_own_modules_marks_beside_another_server():
    module = staff(
        "hr.filter(lambda component, request: False)\n@hr.tool\ndef fire(): ...\n"
        "public = Server('public')\n@tool\ndef jobs(): ..."
    )
    module.public.include(module)
    assert listed(module.public) == ["jobs"]


def test_a_wrapped_partial_does_not_claim_to_be_read_only(server):
    @tool(read_only=True, confirm="Sure?")
    def clean(dry: bool = True) -> bool:
        return dry

    server.tool(update_wrapper(partial(clean, dry=False), clean))
    with Client(server, answers=[True]) as client:
        assert not client.list_tools()[0].get("annotations", {}).get("readOnlyHint")
        assert client.call("clean").value is False and len(client.questions) == 1


KEY = Secret("sk-live-12345")


class Open(pydantic.BaseModel, extra="allow"):
    a: Any = pydantic.Field(None, serialization_alias="b")


class Computed(pydantic.BaseModel):
    @pydantic.computed_field
    def headers(self) -> dict:
        return {"key": KEY}


class Enveloped(pydantic.BaseModel):
    a: Any

    @pydantic.model_serializer(mode="wrap")
    def wrap(self, handler):
        return {"data": handler(self)}


@pydantic.dataclasses.dataclass
class Aliased:
    a: Any = pydantic.Field(serialization_alias="b")


@pytest.mark.parametrize("is_hinted", [True, False])
@pytest.mark.parametrize(
    "value",
    [
        Open(a=KEY),
        Open(a=type("ApiKey", (Secret,), {})(KEY)),
        Computed(),
        Open(a=Enveloped(a=KEY)),
        Aliased(KEY),
        Open(other=KEY),
        Open(a=[Open(a=(1, KEY))]),
        Open(a={KEY}),
        Open(a={7: {"key": KEY}}),
        Open(a=Config(key=KEY)),
        model(dict[str, Any])(a=asdict(Config(key=KEY))),
        pydantic.RootModel[dict[str, Any]]({"key": KEY}),
    ],
)
def test_a_secret_stays_hidden_in_a_models_open_field(server, value, is_hinted):
    @server.tool
    def show() -> type(value) if is_hinted else Any:
        return value

    with Client(server) as client:
        result = client.call("show")
    assert "***" in result.text and KEY not in f"{result.text} {result.value}"


@pytest.mark.parametrize("build", [model(str), model(str).model_construct])
def test_a_model_sends_a_secret_whose_hint_is_str(server, build):
    server.tool(lambda: build(a=KEY), name="show")
    with Client(server) as client:
        assert KEY in client.call("show").text


def test_the_authors_own_dump_keeps_a_secret_under_any(server):
    server.tool(lambda: Open(a=KEY), name="show")
    server.tool(lambda: Open(a=KEY).model_dump_json(), name="body")
    with Client(server) as client:
        assert KEY not in client.call("show").text and KEY in client.call("body").text


Item = pydantic.create_model("Item", name=(str, "tea"), cost=(int, 4))
Hidden = pydantic.create_model("Hidden", __base__=Item, cost=(int, pydantic.Field(4, exclude=True)))


@pytest.mark.parametrize(
    "value",
    [
        pydantic.RootModel[list[Item]]([Hidden()]),
        model(dict[int, Item])(a={7: Hidden()}),
        model(deque[Item])(a=[Hidden()]),
    ],
)
def test_a_field_that_a_subclass_excludes_stays_out_in_any_container(server, value):
    server.tool(lambda: value, name="show")
    with Client(server) as client:
        text = client.call("show").text
    assert "tea" in text and "cost" not in text


def test_a_secret_argument_may_have_a_validator():
    server, seen = server_with(Annotated[Secret, pydantic.AfterValidator(lambda key: key)])
    with Client(server) as client:
        client.call("take", x="typed")
    assert seen == ["typed"] and type(seen[0]) is Secret


@pytest.mark.parametrize(
    ("marker", "said"),
    [(Field(le=5), "le"), (Field(alias="b"), "alias"), (Field(header="A"), "header")],
)
def test_the_refusal_names_what_a_model_would_skip(marker, said):
    with pytest.raises(DefinitionError, match=rf"Field\({said}=.*pydantic's own Field"):
        server_with(model(Annotated[int, marker]))


def test_a_secret_can_be_inspected_without_pydantic(monkeypatch):
    monkeypatch.setitem(sys.modules, "pydantic_core", None)
    assert "upper" in dict(inspect.getmembers(KEY))
