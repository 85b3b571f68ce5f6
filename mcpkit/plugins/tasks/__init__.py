"""The extension `io.modelcontextprotocol/tasks`: tool calls that outlive the connection."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple, TypeVar, overload

from mcpkit import Context, DefinitionError, Server

__all__ = ["setup", "task"]

F = TypeVar("F", bound=Callable[..., Any])

_MARK = "__mcpkit_task__"
_WANTS_PLUGIN = 'it is marked @task, but runs as a plain call without server.use("tasks")'
_NEEDS_PLUGIN = 'its @task has before= or required=, which need server.use("tasks")'


class Mark(NamedTuple):
    """The options that `@task` was given."""

    required: bool
    before: Callable[[Context], object] | None


def mark_of(function: Any) -> Mark | None:
    while isinstance(function, partial) and not hasattr(function, _MARK):
        function = function.func
    return getattr(function, _MARK, None)


@overload
def task(function: F, /) -> F: ...
@overload
def task(
    *, required: bool = False, before: Callable[[Context], object] | None = None
) -> Callable[[F], F]: ...
def task(
    function: Any = None,
    /,
    *,
    required: bool = False,
    before: Callable[[Context], object] | None = None,
) -> Any:
    """Run a tool as a task for clients that can take one. The function is returned unchanged.

    It is background work, so it runs beside other functions, as with `parallel=True`.

    Args:
        required: Refuse the other clients, in place of giving them a plain call.
        before: A sync function that runs first, for every client, and may ask questions. When
            the tool asks the same, it has the answers already.
    """
    if inspect.iscoroutinefunction(before):
        raise DefinitionError("before must be a sync function")

    def mark(marked: F) -> F:
        setattr(marked, _MARK, Mark(required, before))
        marked.__mcpkit_parallel__ = True  # type: ignore[attr-defined]
        marked.__mcpkit_wants_interceptor__ = _WANTS_PLUGIN  # type: ignore[attr-defined]
        if required or before:
            marked.__mcpkit_needs_interceptor__ = _NEEDS_PLUGIN  # type: ignore[attr-defined]
        return marked

    return mark if function is None else mark(function)


def setup(
    server: Server,
    store: str | None = None,
    workers: int = 4,
    ttl: float = 86400,
    lease: float = 30,
) -> None:
    """Serve the tools marked `@task` as tasks.

    Args:
        store: A Redis URL or the path of a SQLite file. By default MCPKIT_TASKS_STORE, or else
            a file of this server's own in the user's data folder.
        workers: How many tasks this process runs at once. With 0 it only accepts them.
            MCPKIT_TASKS_WORKERS overrides this, so that one file serves replicas and workers.
        ttl: Seconds from a task's creation until it is deleted.
        lease: Seconds of silence after which a task's worker counts as dead.
    """
    if find_spec("huey") is None:
        raise DefinitionError("this needs the extra 'tasks': pip install huey redis")
    _worker_count(workers)  # so that a bad MCPKIT_TASKS_WORKERS is reported now
    if workers < 0 or not ttl > 0 or not lease > 0:
        raise DefinitionError("workers must be 0 or more, and ttl and lease above 0")
    from mcpkit.plugins.tasks._methods import Methods
    from mcpkit.plugins.tasks._running import hold_worker
    from mcpkit.plugins.tasks._store import Stores
    from mcpkit.plugins.tasks._workers import Workers

    location = store or os.environ.get("MCPKIT_TASKS_STORE")
    stores = Stores(server, location and os.fspath(location), ttl, lease)
    Methods(server, stores).register()
    server.around(hold_worker)

    @server.lifespan
    def run_workers() -> object:
        return Workers(server, stores.current(), _worker_count(workers)).lifespan()


def _worker_count(workers: int) -> int:
    """Give the number of workers: MCPKIT_TASKS_WORKERS if it is set, or else the option.

    It is read again at the start, since a command that only inspects sets it after `setup`.
    """
    text = os.environ.get("MCPKIT_TASKS_WORKERS", "").strip()
    if text and not text.isdecimal():
        raise DefinitionError(f"MCPKIT_TASKS_WORKERS: expected 0 or more, not {text!r}")
    return int(text) if text else workers
