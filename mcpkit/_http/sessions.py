"""Sessions of handshake clients. The id is a signed token, so most sessions need no storage."""

from __future__ import annotations

import os
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any
from weakref import WeakValueDictionary

from mcpkit._base.json import JSON, encode
from mcpkit._http.asgi import Refusal
from mcpkit._http.headers import VERSION_HEADER
from mcpkit._protocol.request import ClientInfo, Principal
from mcpkit._protocol.revisions import REVISIONS, Revision
from mcpkit._protocol.session import Session
from mcpkit._protocol.signing import Signer

SESSION_HEADER = "mcp-session-id"
NOT_STICKY = "several processes serve this session; use one worker, or replicas with sticky routing"
MAX_REMEMBERED = 1024
MAX_ENDED = 16384


class HttpSession(Session):
    """A session whose id carries its handshake, and is valid only for its own `subject`."""

    #: The session's id, if the request had one; and whether the current response must issue an id.
    token: str | None = None
    is_new = False
    #: Ends its GET stream, if one is open.
    end_stream: Callable[[], object] | None = None

    def __init__(self, signer: Signer, subject: str | None, sticky: bool) -> None:
        super().__init__()
        self._signer, self.subject, self._sticky = signer, subject, sticky
        self.takes_logs = sticky

    def on_initialize(self, revision: Revision, client: ClientInfo) -> None:
        super().on_initialize(revision, client)
        if not self.token:
            self.is_new = True
            self.cannot_remember = None if self._sticky else NOT_STICKY

    def issue_token(self) -> str:
        client, nonce = self.client, os.urandom(12).hex()
        payload = [
            nonce,
            self.takes_logs,
            self.revision.date,
            _capabilities_for_header(client.capabilities),
        ]
        payload += [client.name[:64], client.version[:32]]
        return self._signer.sign(payload, [SESSION_HEADER, self.subject])


def _capabilities_for_header(capabilities: JSON) -> JSON:
    """Trim capabilities to fit in a header. If too large, keep only those that mcpkit reads."""
    if len(encode(capabilities)) <= 1024:
        return capabilities
    kept: JSON = {
        name: {mode: {} for mode in ("form", "url") if mode in capabilities[name]}
        for name in ("elicitation", "sampling", "roots")
        if isinstance(capabilities.get(name), dict)
    }
    if "extensions" in capabilities and len(encode(capabilities["extensions"])) <= 800:
        kept["extensions"] = capabilities["extensions"]
    return kept


class Sessions:
    """Finds a request's session, and keeps the little that does not fit in its id."""

    def __init__(self, signer: Signer, sticky: bool) -> None:
        self._signer, self._sticky = signer, sticky
        #: The sessions that have a request or a stream open, or are in `_remembered`.
        self._live: WeakValueDictionary[str, HttpSession] = WeakValueDictionary()
        self._remembered: OrderedDict[str, HttpSession] = OrderedDict()
        self._ended: OrderedDict[str, None] = OrderedDict()

    def find(
        self, headers: Mapping[str, str], principal: Principal | None, is_initialize: bool
    ) -> HttpSession:
        """Give the session that the headers name, or a new session, as `initialize` always gets."""
        subject = principal.subject if principal else None
        revision, token = (
            REVISIONS.get(headers.get(VERSION_HEADER, "")),
            headers.get(SESSION_HEADER),
        )
        if token is None or is_initialize or (revision and not revision.handshake):
            session = HttpSession(self._signer, subject, self._sticky)
            session.cannot_remember = "the request has no Mcp-Session-Id"
            if revision and revision.handshake:
                session.revision, session.client = revision, ClientInfo(revision.date, {})
            return session
        live = self._live.get(token)
        if live and live.subject == subject:
            return live
        payload = self._signer.verify(token, [SESSION_HEADER, subject])
        if payload is None or _signature(token) in self._ended or payload[2] not in REVISIONS:
            raise Refusal(404, "Unknown session; initialize again")
        session = self._live[token] = HttpSession(self._signer, subject, self._sticky)
        session.token, session.revision = token, REVISIONS[payload[2]]
        session.client = ClientInfo(*payload[2:])
        session.takes_logs = self._sticky and payload[1]
        session.cannot_remember = None if self._sticky else NOT_STICKY
        return session

    def remember(self, session: HttpSession) -> None:
        """Keep a session that has state, until more recently used sessions push it out."""
        has_state = session.subscribed or session.viewer or session.log_level != Session.log_level
        if has_state and session.token and session.token in self._live:
            _put(self._remembered, session.token, session, MAX_REMEMBERED)

    def end(self, session: HttpSession) -> None:
        token = session.token or ""
        _put(self._ended, _signature(token), None, MAX_ENDED)
        self._live.pop(token, None)
        self._remembered.pop(token, None)
        session.abandon("The session was ended")
        if session.end_stream:
            session.end_stream()


def _signature(token: str) -> str:
    return token[-32:]


def _put(table: OrderedDict[str, Any], key: str, value: Any, limit: int) -> None:
    table[key] = value
    table.move_to_end(key)
    if len(table) > limit:
        table.popitem(last=False)
