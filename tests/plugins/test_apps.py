"""The plugin `apps`, as hosts with and without the extension see it."""

import functools
import textwrap
from contextlib import contextmanager
from typing import Any

import pytest

from mcpkit import DefinitionError, Server
from mcpkit.plugins.apps import view
from mcpkit.testing import Client
from tests.http.support import Caller, Process
from tests.wire import ERAS, EXAMPLES, REVISIONS, STATELESS, Peer, write_module

EXTENSION = "io.modelcontextprotocol/ui"
MIME_TYPE = "text/html;profile=mcp-app"
SHOWS_VIEWS = {"extensions": {EXTENSION: {"mimeTypes": [MIME_TYPE]}}}
HTML = "<!DOCTYPE html><title>Café ☕</title>"
BOTH = ["model", "app"]
PAGE = EXAMPLES / "poll.html"

TOOLS = """
from mcpkit import Server, tool
from mcpkit.plugins.apps import view

@tool(tags=["charts"], meta={"com.example/own": 1})
@view(
    "page.html",
    connect_domains=["https://api.example.com", "wss://example.com:8443"],
    resource_domains="https://*.example.com",
    frame_domains=["http://localhost:3000"],
    base_uri_domains=["https://example.com"],
    permissions=["camera", "clipboardWrite"],
)
def chart() -> str:
    return "a chart"

@view(visibility="app")
@tool(tags=["charts"])
def refresh() -> str:
    return "fresh"

@tool(read_only=True)
def plain() -> str:
    return "plain"
"""
SERVER = TOOLS + 'server = Server("shop")\nserver.use("apps")\n'
SANDBOX = {
    "csp": {
        "connectDomains": ["https://api.example.com", "wss://example.com:8443"],
        "resourceDomains": ["https://*.example.com"],
        "frameDomains": ["http://localhost:3000"],
        "baseUriDomains": ["https://example.com"],
    },
    "permissions": {"camera": {}, "clipboardWrite": {}},
}
URI = "ui://shop/chart"


class Host(Peer):
    def listed(self, kind):
        entries, params = [], {}
        while True:
            result = self.request(f"{kind}/list", params)["result"]
            entries += result[kind]
            if "nextCursor" not in result:
                return entries
            params = {"cursor": result["nextCursor"]}

    def ui(self):
        return {tool["name"]: tool.get("_meta", {}).get("ui") for tool in self.listed("tools")}

    def uris(self):
        return [resource["uri"] for resource in self.listed("resources")]

    def read(self, uri):
        return self.request("resources/read", {"uri": uri})

    def html(self, uri):
        return self.read(uri)["result"]["contents"][0]["text"]


@pytest.fixture
def host(tmp_path):
    """Serves the sources as one file, from a working directory that is not that file's."""
    (tmp_path / "page.html").write_text(HTML, "utf-8")

    @contextmanager
    def connect(*sources, flags=(), revision=STATELESS, capabilities=SHOWS_VIEWS):
        path = write_module(tmp_path, "".join(map(textwrap.dedent, sources)))
        with Host(path, *flags, cwd=tmp_path.parent) as peer:
            peer.declared = peer.greet(revision, capabilities)["capabilities"]
            yield peer

    return connect


def linked(uri, prefix=""):
    return {
        f"{prefix}chart": {"resourceUri": uri, "visibility": BOTH},
        f"{prefix}refresh": {"visibility": ["app"]},
        f"{prefix}plain": None,
    }


@pytest.mark.parametrize("revision", REVISIONS)
def test_a_host_with_the_extension(host, revision):
    with host(SERVER, revision=revision) as peer:
        assert peer.declared["extensions"] == {EXTENSION: {}}
        assert "resources" in peer.declared
        assert peer.ui() == linked(URI)
        assert [(r["uri"], r["mimeType"]) for r in peer.listed("resources")] == [(URI, MIME_TYPE)]
        assert peer.read(URI)["result"]["contents"] == [
            {"uri": URI, "mimeType": MIME_TYPE, "text": HTML, "_meta": {"ui": SANDBOX}}
        ]
        assert (peer.text("chart"), peer.text("refresh")) == ("a chart", "fresh")
    assert peer.stderr == ""


@pytest.mark.parametrize("revision", ERAS)
def test_a_host_without_it_gets_ordinary_tools(host, revision):
    with host(SERVER, revision=revision, capabilities={}) as peer:
        assert "resources" not in peer.declared
        tools = peer.listed("tools")
        assert [(tool["name"], tool.get("_meta")) for tool in tools] == [
            ("chart", {"com.example/own": 1}),
            ("plain", None),
        ]
        assert peer.uris() == []
        assert peer.text("chart") == "a chart"


def test_each_request_is_judged_by_its_own_capabilities(host):
    others = [None, [EXTENSION], {EXTENSION: None}, {EXTENSION: {}}]
    others += [{EXTENSION: {"mimeTypes": types}} for types in (["text/html"], MIME_TYPE, [{}])]
    with host(TOOLS, 'server = Server("shop", cache_scope="public")\nserver.use("apps")') as peer:
        assert peer.request("tools/list")["result"]["cacheScope"] == "private"
        assert peer.listed("tools")[0]["_meta"]["com.example/own"] == 1
        for extensions in others:
            peer.greet(STATELESS, {"extensions": extensions})
            assert peer.ui() == {"chart": None, "plain": None}, extensions


def test_a_view_can_be_read_before_anything_is_listed():
    with Client(served_with(view(PAGE)(lambda: 1))) as client:
        assert client.read("ui://shop/chart") == PAGE.read_text("utf-8")


def test_a_session_over_http_remembers_the_extension():
    with Process(target=EXAMPLES / "poll.py") as served:
        for capabilities, count in ((SHOWS_VIEWS, 3), ({}, 2)):
            caller = Caller(served.url, "2025-11-25").greet(capabilities)
            assert len(caller.request("tools/list").result()["tools"]) == count


@pytest.mark.parametrize(("source", "uri"), [(TOOLS, "ui://served/chart"), (SERVER, URI)])
def test_the_flag_works_alone_and_beside_use(host, source, uri):
    with host(source, flags=["--plugin", "apps"]) as peer:
        assert (peer.ui(), peer.uris(), peer.html(uri)) == (linked(uri), [uri], HTML)


@pytest.mark.parametrize(
    "including",
    [
        "server.include(charts, prefix='a')",
        "child.include(charts); server.include(child, prefix='a')",
        "child.include(charts); child.use('apps'); server.include(child, prefix='a')",
        # A child that was served has resources of its own to hand on.
        "child.include(charts); child.use('apps')\n"
        "with Client(child) as client: client.list_tools()\n"
        "server.include(child, prefix='a')",
    ],
)
def test_including_with_a_prefix_from_another_folder(host, tmp_path, including):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "page.html").write_text("<p>The part's own")
    write_module(tmp_path / "parts", TOOLS, "charts.py")
    source = """
        from mcpkit import Server
        from mcpkit.testing import Client
        from parts import charts

        server, child = Server("shop", page_size=1), Server("child")
        server.use("apps")
    """
    uri = "ui://shop/a_chart"
    with host(source, including, "\ndel child") as peer:
        assert (peer.ui(), peer.uris()) == (linked(uri, "a_"), [uri])
        assert peer.html(uri) == "<p>The part's own"
    assert peer.stderr == ""


def test_a_parent_without_the_plugin_warns_and_lists_no_tool_for_views(host, tmp_path):
    write_module(tmp_path, SERVER + "server.include(globals())", "shop.py")
    source = """
        import mcpkit, shop
        server = mcpkit.Server("main")
        server.include(shop.server)
    """
    with host(source) as peer:
        assert peer.ui() == {"chart": None, "plain": None}
        peer.finish()
    assert peer.stderr.count('call use("apps") on that one too') == 1


@pytest.mark.parametrize("revision", ERAS)
def test_views_follow_tools_that_come_and_go(host, tmp_path, revision):
    (tmp_path / "other.html").write_text("<p>Other")
    source = """
        @server.tool
        def put(file: str) -> None:
            server.tool(view(file)(lambda: "late"), name="late")

        @server.tool
        def drop() -> None:
            server.remove("late")
    """
    late = "ui://shop/late"
    with host(SERVER, source, revision=revision) as peer:
        peer.call("put", file="page.html")
        assert (peer.ui()["late"]["resourceUri"], peer.html(late)) == (late, HTML)
        peer.call("drop")
        peer.call("put", file="other.html")
        assert peer.html(late) == "<p>Other"
        peer.call("drop")
        assert "error" in peer.read(late)
        assert peer.uris() == [URI]


@pytest.mark.parametrize("revision", ERAS)
def test_a_hidden_tool_s_view_is_like_one_that_never_was(host, revision):
    source = """
        @server.middleware
        async def note_role(request, call_next):
            request.state["role"] = request.meta.get("role")
            return await call_next(request)

        server.filter(lambda part, request: part.kind != "tool" or request.state["role"] == "boss")
    """
    with host(SERVER, source, revision=revision) as peer:
        assert (peer.ui(), peer.uris()) == ({}, [])
        never = peer.read("ui://shop/never")["error"]
        assert str(peer.read(URI)["error"]) == str(never).replace("never", "chart")
        peer.meta = {**(peer.meta or {}), "role": "boss"}
        assert (peer.ui(), peer.uris(), peer.html(URI)) == (linked(URI), [URI], HTML)


@pytest.mark.parametrize(
    ("flag", "is_kept"),
    [
        ("--read-only", False),
        ("--exclude=chart", False),
        ("--only=plain", False),
        ("--only=chart", True),
        ("--only=charts", True),
    ],
)
def test_the_operator_s_flags_treat_a_view_as_its_tool(host, flag, is_kept):
    with host(SERVER, flags=[flag]) as peer:
        assert ("chart" in peer.ui()) == ("result" in peer.read(URI)) == is_kept
        assert peer.uris() == [URI] * is_kept


def test_a_tool_names_no_view_that_is_hidden(host):
    with host(SERVER, "server.filter(lambda part, request: part.kind == 'tool')") as peer:
        assert peer.ui()["chart"] == {"visibility": BOTH}


def test_every_kind_of_callable(host):
    source = """
        import functools
        from mcpkit import Server, tool
        from mcpkit.plugins.apps import view

        server = Server("my shop")
        server.use("apps")

        class Parts:
            @tool
            @view("page.html")
            def method(self): ...

            @view("page.html")
            @tool
            @staticmethod
            def static(): ...

        @view("page.html", visibility=["model"])
        async def base(a: int = 1): ...

        server.include(Parts())
        server.tool(functools.partial(base, a=2), name="{part}/é")
        server.tool(functools.wraps(base)(lambda a=1: a), name="wrapped")
    """
    with host(source) as peer:
        ui = peer.ui()
        assert [peer.html(each["resourceUri"]) for each in ui.values()] == [HTML] * 4
        uri = "ui://my%20shop/%7Bpart%7D%2F%C3%A9"
        assert ui["{part}/é"] == {"resourceUri": uri, "visibility": ["model"]}
        assert "_meta" not in peer.read(uri)["result"]["contents"][0]


def test_the_file_is_read_each_time_and_may_start_with_a_bom(host, tmp_path):
    with host(SERVER) as peer:
        assert peer.html(URI) == HTML
        (tmp_path / "page.html").write_text("<p>Edited", "utf-8-sig")
        assert peer.html(URI) == "<p>Edited"
        (tmp_path / "page.html").unlink()
        assert "error" in peer.read(URI)
        assert peer.text("chart") == "a chart"


def test_a_resource_of_the_user_s_at_that_uri_is_the_view(host):
    with host(SERVER, f"server.resource({URI!r}, name='own')(lambda: '<p>Own')") as peer:
        assert (peer.ui(), peer.html(URI)) == (linked(URI), "<p>Own")


def test_a_tool_s_own_ui_meta_is_kept_where_it_can_be(host):
    source = """
        server.tool(view("page.html")(lambda: 1), name="kept", meta={"ui": {"own": 1}})
        server.tool(view(visibility="app")(lambda: 1), name="odd", meta={"ui": None})
    """
    kept = {"own": 1, "resourceUri": "ui://shop/kept", "visibility": BOTH}
    with host(SERVER, source) as peer:
        assert peer.ui() == {**linked(URI), "kept": kept, "odd": {"visibility": ["app"]}}


def served_with(function):
    server = Server("shop")
    server.use("apps")
    server.tool(function, name="chart")
    return server


def test_the_test_client_can_call_a_tool_that_is_for_the_view():
    with Client(served_with(view(visibility="app")(lambda: "fresh"))) as client:
        assert (client.list_tools(), client.call("chart").text) == ([], "fresh")


@pytest.mark.parametrize(
    "option", ["connect_domains", "resource_domains", "frame_domains", "base_uri_domains"]
)
@pytest.mark.parametrize(
    "origin",
    [
        *("", "*", "example.com", "https://", "https://*", "ftp://example.com", "'unsafe-eval'"),
        *("https://example.com/", "https://example.com/a.js", "https://me@example.com"),
        *("https://a.example; script-src *", "https://a.example https://b.example"),
        *("https://example.com\n", "https://example.com:70000", "https://é.example"),
    ],
)
def test_a_bad_origin(option, origin):
    with pytest.raises(DefinitionError, match=f"(?s){option}: .* is no origin; write a scheme"):
        view(PAGE, **{option: [origin]})


@pytest.mark.parametrize(
    ("file", "options", "message"),
    [
        (
            "nothing.html",
            {},
            r"cannot read the view .*plugins.nothing\.html: .*path from .*plugins",
        ),
        (".", {}, "cannot read the view"),
        ("a\0", {}, "cannot read the view"),
        (HTML, {}, "save this HTML in one"),
        (print, {}, r'give the HTML file: @view\("table.html"\)'),
        (None, {}, "with no HTML file"),
        (None, {"visibility": "app", "permissions": "camera"}, "with no HTML file"),
        (PAGE, {"permissions": ["usb"]}, "no 'usb'; choose from camera, microphone"),
        (PAGE, {"permissions": {"camera": False}}, "permissions must be a list of strings"),
        (PAGE, {"connect_domains": None}, "connect_domains must be a list of strings"),
        (PAGE, {"visibility": "view"}, "no 'view'; choose from model, app"),
        (PAGE, {"visibility": []}, "visibility is empty"),
    ],
)
def test_a_mistake_comes_with_its_remedy(file, options, message):
    with pytest.raises(DefinitionError, match=message):
        view(file, **options)


def test_a_file_that_is_not_utf_8(tmp_path):
    (tmp_path / "page.html").write_text(HTML, "utf-16")
    with pytest.raises(DefinitionError, match="save it as UTF-8"):
        view(tmp_path / "page.html")


def test_what_cannot_be_marked():
    function = view(PAGE)(lambda: 1)
    assert view(PAGE)(function) is function
    view(visibility="app")(functools.wraps(function)(lambda: 2))
    with pytest.raises(DefinitionError, match="has @view twice"):
        view(visibility="app")(function)
    with pytest.raises(DefinitionError, match="wrap it in a def"):
        view(PAGE)("text".upper)


def test_a_wrapper_may_replace_the_mark_that_it_inherits_but_only_once():
    for wrapped in (lambda: 1, view(PAGE, permissions="camera")(lambda: 1)):
        wrapper = view(visibility="app")(functools.wraps(wrapped)(lambda: 2))
        with pytest.raises(DefinitionError, match="has @view twice"):
            view(PAGE)(wrapper)


def test_an_object_is_marked_on_its_call_method():
    class Refresh:
        @view(visibility="app")
        def __call__(self) -> str:
            return "fresh"

    for function in (Refresh(), functools.partial(Refresh())):
        with Client(served_with(function)) as client:
            assert (client.list_tools(), client.call("chart").text) == ([], "fresh")


@pytest.mark.parametrize(
    ("hint", "value", "structured"),
    [
        (dict, {"May": 12}, {"May": 12}),
        (list, [12], {"result": [12]}),
        (dict | None, {"May": 12}, {"result": {"May": 12}}),
        (None, {"May": 12}, None),
        (Any, {"May": 12}, None),
        (str, "May", None),
    ],
)
def test_what_a_page_is_given_follows_the_return_hint(hint, value, structured):
    function = view(PAGE)(lambda: value)
    function.__annotations__ = {"return": hint} if hint else {}
    with Client(served_with(function)) as client:
        assert client.call("chart").raw.get("structuredContent") == structured


def test_each_field_of_the_extension_can_be_set(tmp_path):
    (page := tmp_path / "page.html").write_text("<p>")
    (server := Server("shop")).use("apps")
    options = {"domain": "a.example", "prefers_border": False, "entrypoints": "global"}
    modes = {"available_display_modes": ["pip", "inline"], "preferred_display_mode": "pip"}
    server.tool(view(page, **options, **modes)(lambda: 1), name="sales")
    extensions = {"io.modelcontextprotocol/ui": {"mimeTypes": ["text/html;profile=mcp-app"]}}
    meta = {"io.modelcontextprotocol/clientCapabilities": {"extensions": extensions}}
    with Client(server) as client:
        [tool] = client.request("tools/list", {"_meta": meta})["tools"]
        read = client.request("resources/read", {"uri": "ui://shop/sales", "_meta": meta})
    assert tool["_meta"]["ui"]["entrypoints"] == [{"type": "global"}]
    assert read["contents"][0]["_meta"]["ui"] == {
        "domain": "a.example",
        "prefersBorder": False,
        "availableDisplayModes": ["inline", "pip"],
        "preferredDisplayMode": "pip",
    }
    with pytest.raises(DefinitionError, match="preferred_display_mode has no 'fullscreen'"):
        view(page, **{**modes, "preferred_display_mode": "fullscreen"})
