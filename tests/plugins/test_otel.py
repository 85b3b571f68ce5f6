"""The otel plugin, under the real OpenTelemetry SDK."""

import asyncio
import logging

import pytest
from opentelemetry import baggage
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv.attributes.error_attributes import ERROR_TYPE
from opentelemetry.trace import SpanKind, StatusCode

from mcpkit import ProtocolError, Server, ToolError
from mcpkit.testing import Client
from tests.plugins.waiting import eventually
from tests.wire import ERAS, STATELESS, Peer, write_module

TRACE_ID, PARENT_ID = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
TRACEPARENT = f"00-{TRACE_ID}-{PARENT_ID}-01"


@pytest.fixture
def exporter():
    return InMemorySpanExporter()


@pytest.fixture(params=ERAS)
def revision(request):
    return request.param


@pytest.fixture
def client(exporter, revision, caplog):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer, server = provider.get_tracer("tests"), Server("traced")
    server.use("otel", tracer_provider=provider)

    @server.tool
    def echo(text: str = "") -> str:
        with tracer.start_as_current_span("inner"):
            return text

    @server.tool
    async def echo_async(text: str = "") -> str:
        await asyncio.sleep(0)
        with tracer.start_as_current_span("inner"):
            return text

    @server.tool
    def refuse() -> None:
        raise ToolError("No")

    @server.tool
    def carried() -> dict:
        return dict(baggage.get_all())

    @server.tool
    async def carried_async() -> dict:
        await asyncio.sleep(0)
        return dict(baggage.get_all())

    @server.middleware
    async def guard(request, call_next):
        if request.meta.get("refuse"):
            raise ToolError("Not now")
        return await call_next(request)

    @server.resource("note://{name}")
    def note(name: str) -> str:
        if name == "busy":
            raise ProtocolError(-32050, "Too busy")
        return {"a": "text"}[name]

    @server.prompt
    def review() -> str:
        return "Review"

    with Client(server, protocol=revision) as client:
        exporter.clear()
        yield client
    records = [r for r in caplog.get_records("call") if r.name != "mcpkit"]
    assert [r.message for r in records if r.levelno >= logging.WARNING] == []


def test_a_tool_call(client, exporter, revision):
    client.call("echo", text="private words")
    span = exporter.get_finished_spans()[-1]
    assert (span.name, span.kind, span.parent) == ("tools/call echo", SpanKind.SERVER, None)
    assert (span.status.status_code, span.instrumentation_scope.name) == (
        StatusCode.UNSET,
        "mcpkit",
    )
    attributes = dict(span.attributes)
    assert attributes.pop("jsonrpc.request.id").isdigit()
    assert attributes == {
        "mcp.method.name": "tools/call",
        "mcp.protocol.version": revision,
        "gen_ai.tool.name": "echo",
        "gen_ai.operation.name": "execute_tool",
    }
    assert "private words" not in span.to_json()


def test_a_span_for_each_request(client, exporter):
    client.list_tools()
    client.read("note://a")
    client.get("review")
    listed, read, got = spans = exporter.get_finished_spans()
    assert [span.name for span in spans] == ["tools/list", "resources/read", "prompts/get review"]
    assert listed.attributes["mcp.method.name"] == "tools/list"
    assert read.attributes["mcp.resource.uri"] == "note://a"
    assert got.attributes["gen_ai.prompt.name"] == "review"
    assert len({span.context.trace_id for span in spans}) == 3


@pytest.mark.parametrize("tool", ["echo", "echo_async"])
def test_the_trace_runs_from_the_client_into_the_tool(client, exporter, tool):
    meta = {"traceparent": TRACEPARENT, "tracestate": "vendor=1"}
    client.request("tools/call", {"name": tool, "_meta": meta})
    inner, span = exporter.get_finished_spans()
    assert (span.context.trace_id, span.parent.span_id) == (int(TRACE_ID, 16), int(PARENT_ID, 16))
    assert span.context.trace_state.get("vendor") == "1"
    assert inner.parent == span.context
    client.call(tool)
    assert exporter.get_finished_spans()[-1].parent is None


@pytest.mark.parametrize("traceparent", ["nonsense", "", 5, None, {"a": 1}])
def test_a_bad_traceparent_starts_a_new_trace(client, exporter, traceparent):
    client.request("tools/call", {"name": "echo", "_meta": {"traceparent": traceparent}})
    assert exporter.get_finished_spans()[-1].parent is None


@pytest.mark.parametrize("tool", ["carried", "carried_async"])
@pytest.mark.parametrize("parent", [{}, {"traceparent": TRACEPARENT}, {"traceparent": "nonsense"}])
def test_baggage_reaches_the_tool_and_no_later_call(client, exporter, tool, parent):
    meta = {"baggage": "user=7,city=S%C3%A3o%20Paulo", **parent}
    result = client.request("tools/call", {"name": tool, "_meta": meta})
    assert result["structuredContent"] == {"user": "7", "city": "São Paulo"}
    assert "Paulo" not in exporter.get_finished_spans()[-1].to_json()
    assert client.call(tool).value == {}


@pytest.mark.parametrize("sent", ["", 5, None, {"user": "7"}])
def test_baggage_that_is_no_text_is_ignored(client, sent):
    result = client.request("tools/call", {"name": "carried", "_meta": {"baggage": sent}})
    assert result["structuredContent"] == {}


def test_baggage_alone_leaves_the_span_inside_the_applications_own(exporter):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    server = Server("traced")

    @server.middleware
    async def outer(request, call_next):
        with provider.get_tracer("tests").start_as_current_span("outer"):
            return await call_next(request)

    server.use("otel", tracer_provider=provider)
    server.tool(lambda: baggage.get_baggage("user"), name="user")
    with Client(server) as client:
        result = client.request("tools/call", {"name": "user", "_meta": {"baggage": "user=7"}})
    ours, theirs = exporter.get_finished_spans()
    assert (result["content"][0]["text"], ours.parent) == ("7", theirs.context)


def test_a_call_that_inner_middleware_refuses_is_a_tool_error(client, exporter):
    assert client.request("tools/call", {"name": "echo", "_meta": {"refuse": True}})["isError"]
    (span,) = exporter.get_finished_spans()
    assert span.status.status_code == StatusCode.ERROR
    assert span.attributes[ERROR_TYPE] == "tool_error"
    assert "rpc.response.status_code" not in span.attributes


def test_any_other_request_that_it_refuses_has_the_code_of_the_reply(client, exporter):
    with pytest.raises(ProtocolError) as refusal:
        client.request("prompts/get", {"name": "review", "_meta": {"refuse": True}})
    (span,) = exporter.get_finished_spans()
    assert span.attributes[ERROR_TYPE] == str(refusal.value.code)


def test_a_tool_error(client, exporter):
    client.call("refuse", expect_error=True)
    (span,) = exporter.get_finished_spans()
    assert (span.status.status_code, span.attributes[ERROR_TYPE]) == (
        StatusCode.ERROR,
        "tool_error",
    )


@pytest.mark.parametrize(("name", "code"), [("missing", "-32603"), ("busy", "-32050")])
def test_a_fault_of_the_server(client, exporter, name, code):
    with pytest.raises(ProtocolError):
        client.read(f"note://{name}")
    (span,) = exporter.get_finished_spans()
    assert (span.status.status_code, span.attributes.get(ERROR_TYPE)) == (StatusCode.ERROR, code)
    assert span.attributes["rpc.response.status_code"] == code
    assert name != "busy" or span.status.description == "Too busy"


def test_a_mistake_of_the_client_is_no_error_of_the_server(client, exporter):
    with pytest.raises(ProtocolError):
        client.call("absent")
    (span,) = exporter.get_finished_spans()
    assert span.attributes["rpc.response.status_code"] == "-32602"
    assert (span.status.status_code, span.attributes.get(ERROR_TYPE)) == (StatusCode.UNSET, None)


def test_from_the_command_line_with_the_global_provider(tmp_path):
    source = """
        import asyncio
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
        from mcpkit import Context, tool

        trace.set_tracer_provider(provider := TracerProvider())
        provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter()))

        @tool
        async def wait(ctx: Context) -> None:
            ctx.report_progress(1)
            await asyncio.sleep(60)
    """
    with Peer(write_module(tmp_path, source), "--plugin", "otel") as peer:
        peer.greet(STATELESS)
        meta = {"progressToken": 1, "traceparent": TRACEPARENT}
        id = peer.begin("tools/call", {"name": "wait", "_meta": meta})
        peer.until(lambda message: message.get("method") == "notifications/progress")
        peer.send(method="notifications/cancelled", params={"requestId": id})
        eventually(lambda: '"tools/call wait"' in peer.stderr and TRACE_ID in peer.stderr)
        assert peer.finish() == []
        assert "Failed to detach" not in peer.stderr


@pytest.mark.parametrize("meta", [{"traceparent": TRACEPARENT}, {}])
def test_a_span_links_to_the_ambient_one_unless_that_is_its_parent(client, exporter, meta):
    with TracerProvider().get_tracer("app").start_as_current_span("POST /mcp") as ambient:
        client.request("tools/list", {"_meta": meta})
    [span] = [each for each in exporter.get_finished_spans() if each.name == "tools/list"]
    ours = ambient.get_span_context().span_id
    assert span.parent.span_id == (int(PARENT_ID, 16) if meta else ours)
    assert [link.context.span_id for link in span.links] == [ours] * bool(meta)


def test_each_attribute_is_one_of_the_semantic_conventions(client, exporter):
    known = set()
    for name in ("mcp", "jsonrpc", "gen_ai", "rpc"):
        module = f"opentelemetry.semconv._incubating.attributes.{name}_attributes"
        found = pytest.importorskip(module, reason="this SDK is older than MCP's conventions")
        known |= {value for value in vars(found).values() if isinstance(value, str)}
    client.read("note://a")
    client.get("review")
    client.call("echo")
    with pytest.raises(ProtocolError):
        client.call("absent")
    used = {name for span in exporter.get_finished_spans() for name in span.attributes}
    assert len(used) == 8 and used <= known
