"""`workers` counts a function until it returns, also when its task is over."""

import asyncio
import threading

import pytest

from mcpkit import Context, Server
from mcpkit.plugins.tasks import task
from mcpkit.testing import Client
from tests.plugins.deployment import CAPABILITIES
from tests.plugins.waiting import eventually
from tests.wire import stateless_meta

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("ending", ["cancel", "timeout"])
@pytest.mark.parametrize("kind", ["sync", "async", "included"])
def test_a_function_that_outlives_its_task_keeps_its_worker(ending, kind):
    server, contexts = Server("gpu"), []
    may_return, next_has_begun = threading.Event(), threading.Event()
    server.use("tasks", workers=1)

    def stubborn(ctx: Context) -> None:
        contexts.append(ctx)
        may_return.wait(30)

    async def stubborn_async(ctx: Context) -> None:
        await asyncio.to_thread(stubborn, ctx)

    owner = Server("inner") if kind == "included" else server
    options = {"cancellable": kind != "async", "timeout": 0.3 if ending == "timeout" else 60}
    owner.tool(task(stubborn_async if kind == "async" else stubborn), name="first", **options)
    server.tool(task(lambda: next_has_begun.set()), name="next")
    if owner is not server:
        server.include(owner)

    def ask(method, **params):
        return client.request(method, {**params, "_meta": stateless_meta(CAPABILITIES)})

    with Client(server) as client:
        id = ask("tools/call", name="first")["taskId"]
        eventually(lambda: contexts)
        if ending == "cancel":
            ask("tasks/cancel", taskId=id)
        eventually(lambda: contexts[0].cancelled)
        assert ask("tools/call", name="next")["status"] == "working"
        overlapped = next_has_begun.wait(0.4)  # no event tells that a task has not begun
        may_return.set()
        assert not overlapped and next_has_begun.wait(30)
