"""What the server remembers of one client from one message to the next."""

from __future__ import annotations

from typing import Any, Protocol

from mcpkit._base.errors import INTERNAL_ERROR, ProtocolError, ToolError
from mcpkit._base.json import JSON
from mcpkit._protocol.jsonrpc import error_text, is_id
from mcpkit._protocol.request import ClientInfo, Request
from mcpkit._protocol.revisions import NEWEST_HANDSHAKE, Revision
from mcpkit._runtime.pending import Pending


class InProgress(Protocol):
    """The interface of an `Exchange` that has no reply yet, as far as a session needs it."""

    id: str | int

    def cancel(self, reply: str | None = None) -> None: ...

    def on_client_left(self) -> None: ...


class Session:
    """A client's handshake and choices, its requests in progress, and our questions to it.

    A stateless client has a session too, which holds only its requests.
    """

    log_level = "info"
    #: False if the handshake was answered without the capability `logging`.
    takes_logs = True
    #: The client's latest list or subscribe request. Filters use it to decide which change
    #: notifications the client may get.
    viewer: Request | None = None
    #: Whether an error with no request to answer says `"id": null`, or has no id at all.
    null_ids = True
    #: Why the log level and subscriptions cannot be kept here, if they cannot.
    cannot_remember: str | None = None

    def __init__(self) -> None:
        self.revision = NEWEST_HANDSHAKE
        self.client = ClientInfo(self.revision.date, {})
        #: The URIs of `resources/subscribe`.
        self.subscribed: set[str] = set()
        #: Each request adds and removes itself. A careless client may use one id for two at once.
        self.requests: dict[InProgress, None] = {}
        self.requests_by_id: dict[Any, InProgress] = {}
        #: Our requests to the client that await their answer, by id.
        self.questions: dict[str, Pending] = {}

    def on_initialize(self, revision: Revision, client: ClientInfo) -> None:
        self.revision, self.client = revision, client
        self.null_ids = "null_ids" in revision.has

    def on_notification(self, message: JSON) -> None:
        params = message.get("params")
        if message["method"] == "notifications/cancelled" and type(params) is dict:
            id = params.get("requestId")
            if is_id(id) and (request := self.requests_by_id.get(id)):
                request.cancel()

    def on_answer(self, message: JSON) -> None:
        id = message.get("id")
        if type(id) is not str or not (answer := self.questions.pop(id, None)):
            return
        if type(message.get("result")) is dict:
            answer.settle(message["result"])
        else:
            error = message.get("error")
            reason = error.get("message") if type(error) is dict else "its reply was no object"
            answer.fail(ToolError(f"The client did not answer the question: {str(reason)[:200]}"))

    def awaits_answer(self, id: Any) -> bool:
        return type(id) is str and id in self.questions

    def on_end_of_input(self) -> None:
        """End the requests that wait on the client, as it will send no more messages."""
        for request in self.requests.copy():
            request.on_client_left()

    def abandon(self, reason: str) -> None:
        """Fail whatever is still running."""
        for request in self.requests.copy():
            request.cancel(error_text(request.id, ProtocolError(INTERNAL_ERROR, reason)))
