"""An OpenTelemetry span for each request. The application sets up the OpenTelemetry SDK."""

from __future__ import annotations

from typing import Any

from mcpkit import CallNext, DefinitionError, ProtocolError, Request, Server, ToolError, __version__

__all__ = ["setup"]

_INTERNAL_ERROR = ProtocolError(-32603, "Internal error")
#: The semantic conventions count these codes as the caller's mistakes, and not as server errors.
_CALLERS_MISTAKES = {-32700, -32600, -32601, -32602, -32002}
_NAMED = {"tools/call": "gen_ai.tool.name", "prompts/get": "gen_ai.prompt.name"}


def setup(server: Server, tracer_provider: Any = None) -> None:
    """Trace `server`, with the global tracer provider unless another is given."""
    try:
        from opentelemetry import context, propagate, trace
    except ImportError:
        raise DefinitionError(
            "this needs the extra 'otel': pip install opentelemetry-api"
        ) from None
    tracer = trace.get_tracer("mcpkit", __version__, tracer_provider)

    @server.middleware
    async def in_callers_context(request: Request, call_next: CallNext) -> dict[str, Any]:
        if request.is_review:  # the span of `tasks/get` already covers a review of a task's result
            return await call_next(request)
        carrier = {key: value for key, value in request.meta.items() if isinstance(value, str)}
        ambient = trace.get_current_span().get_span_context()
        # Attach the context, since a span takes only its parent from one, and not the baggage.
        token = context.attach(propagate.extract(carrier, context.get_current()))
        try:
            is_displaced = ambient != trace.get_current_span().get_span_context()
            links = [trace.Link(ambient)] if ambient.is_valid and is_displaced else []
            return await traced(request, call_next, links)
        finally:
            context.detach(token)

    async def traced(
        request: Request, call_next: CallNext, links: list[trace.Link]
    ) -> dict[str, Any]:
        name, attributes = _describe(request)
        is_tool_call = request.method == "tools/call"
        with tracer.start_as_current_span(
            name,
            kind=trace.SpanKind.SERVER,
            attributes=attributes,
            links=links,
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            try:
                result = await call_next(request)
            except Exception as error:
                if is_tool_call and isinstance(error, ToolError):  # the client gets `isError`
                    mark_tool_error(span)
                    raise
                fault = error if isinstance(error, ProtocolError) else _INTERNAL_ERROR
                span.set_attribute("rpc.response.status_code", str(fault.code))
                if fault.code not in _CALLERS_MISTAKES:
                    span.set_attribute("error.type", str(fault.code))
                    span.set_status(trace.StatusCode.ERROR, fault.message)
                raise
            if result.get("isError"):
                mark_tool_error(span)
            return result

    def mark_tool_error(span: trace.Span) -> None:
        span.set_attribute("error.type", "tool_error")
        span.set_status(trace.StatusCode.ERROR)


def _describe(request: Request) -> tuple[str, dict[str, str]]:
    """Return a span's name and attributes, without arguments or results, which may be private."""
    attributes = {
        "mcp.method.name": request.method[:128],
        "mcp.protocol.version": request.client.protocol,
        "jsonrpc.request.id": str(request.id)[:128],
    }
    target, uri = request.params.get("name"), request.params.get("uri")
    if isinstance(uri, str):
        attributes["mcp.resource.uri"] = uri[:2048]
    if request.method not in _NAMED or not isinstance(target, str):
        return request.method[:128], attributes
    attributes[_NAMED[request.method]] = target[:128]
    if request.method == "tools/call":
        attributes["gen_ai.operation.name"] = "execute_tool"
    return f"{request.method} {target[:128]}", attributes
