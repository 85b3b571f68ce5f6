"""mcpkit beside its peers. The frameworks take turns, and each figure is a median of rounds."""

from importlib.metadata import version
from statistics import median

from tests.benchmarks.chart import chart
from tests.benchmarks.driving import FACTORS, PRODUCT, Stdio, readings, resident_mb
from tests.benchmarks.over_http import requests_a_second

FRAMEWORKS = ("mcpkit", "zeromcp", "mcp", "fastmcp")
HTTP_ROW = "HTTP, requests a second"
PARALLEL_ROW = "HTTP with `parallel=True`, requests a second"


def measure(framework):
    with Stdio(framework, 200) as large:
        assert large.tool_count == 204
    with Stdio(framework, 0) as server:
        figures = {
            "Start, 4 tools (ms)": server.start_ms,
            "Start, 204 tools (ms)": large.start_ms,
            "Memory after start (MB)": resident_mb(server.process),
            "Small call (µs)": server.latency_us("multiply", FACTORS, PRODUCT, 300),
            "100 records in (µs)": server.latency_us("warmest", readings(100), b"31.25", 100),
            "1,000 records out (µs)": server.latency_us("history", {"minutes": 1000}, b"s999", 15),
            "Pipelined, per call (µs)": server.burst_us(500),
            "Small async call (µs)": server.latency_us("multiply_async", FACTORS, PRODUCT, 300),
            "List of 204 tools (kB)": large.list_kb,
        }
    if framework != "zeromcp":  # it has no ASGI app
        figures[HTTP_ROW] = requests_a_second(framework)
    if framework == "mcpkit":  # the peers' sync tools always overlap
        figures[PARALLEL_ROW] = requests_a_second("mcpkit-parallel")
    return figures


def compare(rounds, chart_path):
    for framework in FRAMEWORKS:
        with Stdio(framework, 0):  # leaves the bytecode cached
            pass
    runs = [{framework: measure(framework) for framework in FRAMEWORKS} for _ in range(rounds)]
    table = {
        row: {
            name: median(run[name][row] for run in runs)
            for name in FRAMEWORKS
            if row in runs[0][name]
        }
        for row in runs[0]["mcpkit"]
    }
    print("| |", " | ".join(f"{name} {version(name)}" for name in FRAMEWORKS), "|")
    print("|---|" + "--:|" * len(FRAMEWORKS))
    for row, figures in table.items():
        cells = (f"{figures[name]:,.0f}" if name in figures else "-" for name in FRAMEWORKS)
        print(f"| {row} |", " | ".join(cells), "|")
    if chart_path:
        del table[PARALLEL_ROW]
        costs = {row.partition(" (")[0]: figures for row, figures in table.items()}
        costs["HTTP, time per request"] = {
            name: 1 / rate for name, rate in costs.pop(HTTP_ROW).items()
        }
        chart_path.write_text(chart(costs), encoding="utf-8")
