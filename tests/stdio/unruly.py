"""A server whose tools do all that a tool should not."""

import os
import subprocess
import sys
import threading
import time
from typing import Any

from mcpkit import Context, run, tool

print("printed at import")
gate = threading.Event()


@tool
def echo(message: str) -> str:
    return message


@tool
def length(value: Any) -> int:
    return len(value)


@tool
def nap(seconds: float) -> str:
    time.sleep(seconds)
    return "rested"


@tool
async def async_nap(seconds: float) -> str:
    import asyncio

    await asyncio.sleep(seconds)
    return "rested"


@tool(parallel=True)
def wait_at_gate(ctx: Context) -> str:
    ctx.info("waiting")
    passed = gate.wait(60)
    gate.clear()
    return "passed" if passed else "gave up"


@tool
def open_gate() -> None:
    gate.set()


@tool
def make_noise(how: str) -> str:
    if how == "print":
        print(f"noise by {how} 안녕")
    elif how == "original_stdout":
        print(f"noise by {how}", file=sys.__stdout__, flush=True)
    elif how == "descriptor":
        os.write(1, f"noise by {how}\n".encode())
    elif how == "child":
        subprocess.run([sys.executable, "-c", f"print('noise by {how}')"], check=True)
    elif how == "shell":
        os.system(f"echo noise by {how}")
    return "done"


@tool
def read_input(how: str) -> str:
    if how == "child":
        code = "import sys; print(repr(sys.stdin.read()), end='')"
        return subprocess.run([sys.executable, "-c", code], stdout=subprocess.PIPE).stdout.decode()
    return input("name? ") if how == "input" else repr(os.read(0, 100).decode())


class Unprintable(Exception):
    def __str__(self):
        raise ValueError("no text")


def _raise(name):
    if name == "SystemExit":
        sys.exit(3)
    kinds = (KeyboardInterrupt, GeneratorExit, MemoryError, StopIteration, Unprintable)
    raise {kind.__name__: kind for kind in kinds}[name]()


@tool
def fail(name: str) -> str:
    return _raise(name)


@tool
async def async_fail(name: str) -> str:
    return _raise(name)


@tool
def give(what: str):
    cycle = []
    cycle.append(cycle)
    deep = []
    for _ in range(100_000 if what == "deep" else 0):
        deep = [deep]
    return {
        "nan": float("nan"),
        "nested_infinity": {"a": [float("inf")]},
        "cycle": cycle,
        "deep": deep,
        "object": object(),
        "long_integer": 10**5000,
        "surrogate": "a\ud800b",
        "surrogate_in_json": {"k": "a\udfffb"},
    }[what]


@tool
def terminate_a_fork() -> int:
    import multiprocessing

    forking = multiprocessing.get_context("fork")
    started = forking.Event()
    child = forking.Process(target=lambda: (started.set(), time.sleep(30)))
    child.start()
    started.wait(30)
    child.terminate()
    child.join()
    return child.exitcode


if __name__ == "__main__":
    run()
