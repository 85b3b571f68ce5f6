"""One set of tools on any of the frameworks: subject.py FRAMEWORK STATIONS [PORT]"""

import sys
from typing import Literal

FRAMEWORK = sys.argv[1]
if FRAMEWORK in ("mcp", "fastmcp"):  # pydantic takes typing's own only from Python 3.12
    from typing_extensions import TypedDict
else:
    from typing import TypedDict


class Reading(TypedDict):
    station: str
    minute: int
    celsius: float


def multiply(x: int, y: int) -> int:
    """Multiply two whole numbers.

    Args:
        x: One factor.
        y: The other.
    """
    return x * y


async def multiply_async(x: int, y: int) -> int:
    """Multiply two whole numbers, on the event loop."""
    return x * y


def warmest(readings: list[Reading], unit: Literal["C", "K"] = "C") -> float:
    """Find the highest temperature.

    Args:
        readings: The measurements to look through.
        unit: The unit of the answer.
    """
    return max(reading["celsius"] for reading in readings) + (273.15 if unit == "K" else 0)


def history(minutes: int) -> list[Reading]:
    """Give a reading for each minute.

    Args:
        minutes: How far back to go.
    """
    return [{"station": f"s{n}", "minute": n, "celsius": 20.5} for n in range(minutes)]


def station_tool(number):
    def forecast(place: str, days: int = 3, fields: list[str] | None = None) -> str:
        return place

    forecast.__name__ = forecast.__qualname__ = f"forecast_{number}"
    forecast.__doc__ = f"""Give the forecast of station {number}.

    Args:
        place: A town near station {number}.
        days: How many days ahead.
        fields: Which values to include.
    """
    return forecast


def make():
    """The server's ways to add a tool, to serve stdio, and to make its ASGI app."""
    json_only = {"stateless_http": True, "json_response": True}
    if FRAMEWORK.startswith("mcpkit"):
        import mcpkit

        server = mcpkit.Server("bench", parallel=FRAMEWORK == "mcpkit-parallel")
        return server.tool, server.run, server.asgi
    if FRAMEWORK == "zeromcp":
        import zeromcp

        server = zeromcp.McpServer("bench")
        return server.tool, server.stdio, None
    if FRAMEWORK == "mcp":
        from mcp.server.mcpserver import MCPServer

        server = MCPServer("bench", log_level="ERROR")
        return server.tool(), server.run, lambda: server.streamable_http_app(**json_only)
    import fastmcp

    server = fastmcp.FastMCP("bench")
    return server.tool, lambda: server.run(show_banner=False), lambda: server.http_app(**json_only)


add, serve_stdio, make_app = make()
for function in (
    multiply,
    multiply_async,
    warmest,
    history,
    *map(station_tool, range(int(sys.argv[2]))),
):
    add(function)
if sys.argv[3:]:
    import uvicorn

    uvicorn.run(make_app(), port=int(sys.argv[3]), log_level="error", access_log=False)
else:
    serve_stdio()
