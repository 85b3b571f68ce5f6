"""A server while it is served: its settings, and what its requests share."""

from __future__ import annotations

import os
from collections.abc import Container, Mapping
from contextvars import ContextVar
from typing import Any, Protocol

from mcpkit._base.json import JSON
from mcpkit._protocol.request import Directory
from mcpkit._runtime.executor import Turns
from mcpkit._runtime.lifecycle import Runtime
from mcpkit._schema.compiler import SchemaConfig

#: Set while lifespans start, so that the threads and tasks that they create can find the runtime.
starting_runtime: ContextVar[ServerRuntime | None] = ContextVar("starting_runtime", default=None)


class Settings:
    """The keywords of `Server`, once they have been checked."""

    #: The `Implementation` object: name, version, title, icons.
    identity: JSON
    instructions: str | None
    mask_errors: bool | None
    page_size: int | None
    cache_ttl: float
    cache_scope: str
    max_message_bytes: int
    max_depth: int
    max_pending: int
    max_threads: int
    question_timeout: float
    #: The server's `timeout`, `parallel` and `replay`, if given, for functions that set none.
    function_defaults: dict[str, Any]
    #: The functions decorated with `@server.around`.
    arounds: list[Any]


class Offering(Protocol):
    """The interface of a `Service`, as far as the protocol layer needs it."""

    settings: Settings
    config: SchemaConfig

    @property
    def methods(self) -> Container[str]: ...
    @property
    def catalogue(self) -> Directory: ...


class PausedCall(Protocol):
    """A function that waits for a stateless client to come back with an answer."""

    @property
    def request_id(self) -> str | int: ...
    def withdraw(self) -> None: ...


class ServerRuntime(Runtime):
    """The runtime of `service`, whose settings hold for the servers that it includes too.

    `is_remote` says that its callers are not trusted as the local user is.
    """

    logs_access = False
    #: True under the test client, which must keep out of the user's own data.
    is_test = False
    #: False once no client can come back with an answer.
    takes_answers = True

    def __init__(self, service: Offering, turns: Turns, is_remote: bool) -> None:
        settings = service.settings
        super().__init__(turns, settings.max_threads, settings.max_pending)
        self.service, self.config, self.is_remote = service, service.config, is_remote
        #: Providers that a test has replaced.
        self.overrides: Mapping[Any, Any] = {}
        #: A random id, which tells this runtime's handles from those of another process.
        self.id = os.urandom(8).hex()
        #: The paused calls, by their handles.
        self.paused: dict[str, PausedCall] = {}

    def withdraw_questions(self) -> None:
        self.takes_answers = False
        for call in self.paused.copy().values():
            call.withdraw()

    def interrupt(self) -> None:
        super().interrupt()
        self.withdraw_questions()
