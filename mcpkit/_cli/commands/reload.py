"""`run --reload` on stdio: this process keeps the host's pipes, and a child runs the code."""

from __future__ import annotations

import json
import signal
import subprocess
import sys
import threading
from argparse import Namespace
from contextlib import suppress
from typing import Any

from mcpkit._base.errors import INTERNAL_ERROR, DefinitionError, ProtocolError, require_extra
from mcpkit._base.json import JSON, encode
from mcpkit._base.log import WARNING, announce, flush_log
from mcpkit._cli import report
from mcpkit._cli.commands import run
from mcpkit._cli.dispatch import TypedCommand
from mcpkit._cli.server import watched_folders
from mcpkit._features.changes import LISTS
from mcpkit._protocol.jsonrpc import error_text, is_id, message_text, too_large
from mcpkit._protocol.revisions import SUBSCRIPTION_KEY
from mcpkit._protocol.signing import share_secret
from mcpkit._runtime.exits import exit_now
from mcpkit._runtime.threads import spawn
from mcpkit._server import running
from mcpkit._server.server import Server
from mcpkit._stdio.serving import claim_wire, serve_stdio
from mcpkit._stdio.transport import Oversized, Wire

#: The child applies the server's own size limit. This limit only protects the relay.
_MAX_LINE = 1 << 28
_OWN_ID = "mcpkit-reload"
#: A trial's exit status for code that may save its state when it stops, and load it when it starts.
_HAS_STATE = 10
#: Requests that change a server's state, and so must be replayed to the next child.
_REMEMBERED = ("initialize", "logging/setLevel", "resources/subscribe", "subscriptions/listen")


def _read(line: bytes) -> JSON:
    with suppress(ValueError, RecursionError):
        if isinstance(message := json.loads(line), dict):
            return message
    return {}


def _meta_of_cancellation(message: JSON) -> JSON:
    is_one = message.get("method") == "notifications/cancelled"
    return message["params"].get("_meta", {}) if is_one else {}


def _start(mode: str, words: list[str], streams: int) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", __name__, mode, *words]
    return subprocess.Popen(command, stdin=streams, stdout=streams)


class _Child:
    """A process that serves one version of the code."""

    def __init__(self, relay: _Relay) -> None:
        self.process = _start("serve", relay.words, subprocess.PIPE)
        self.open_requests: set[Any] = set()
        #: Subscriptions replayed to this child. The host has already had their acknowledgement.
        self.replayed: set[Any] = set()
        self.is_alive = True
        self._is_retiring = False
        self._relay, self._answered = relay, threading.Semaphore(0)
        self.pump = spawn(self._forward_output, "reload")

    def write(self, line: bytes) -> None:
        assert self.process.stdin
        with suppress(OSError, ValueError):
            self.process.stdin.write(line + b"\n")
            self.process.stdin.flush()

    def ask(self, method: str, params: Any = None) -> bool:
        """Send the relay's own request, and tell whether the child lived to answer it."""
        self.write(message_text(method, params, _OWN_ID).encode())
        return self.is_alive and self._answered.acquire() and self.is_alive

    def retire(self) -> None:
        """Let the child finish its open requests. Answers and cancellations still reach it."""
        self._is_retiring = True
        self.forget(None)

    def forget(self, id: Any) -> None:
        self.open_requests.discard(id)
        if self._is_retiring and not self.open_requests:
            self.end_input()

    def end_input(self) -> None:
        assert self.process.stdin
        with suppress(OSError):
            self.process.stdin.close()

    def _forward_output(self) -> None:
        assert self.process.stdout
        for line in self.process.stdout:
            message = _read(line)
            id = None if "method" in message else message.get("id")
            if id == _OWN_ID:
                self._answered.release()
            elif message.get("method") == "notifications/subscriptions/acknowledged":
                if message["params"]["_meta"][SUBSCRIPTION_KEY] not in self.replayed:
                    self._relay.send(line)
            elif self._is_retiring and SUBSCRIPTION_KEY in _meta_of_cancellation(message):
                pass  # the next child keeps the subscription alive
            elif not self._is_retiring or id is None or id in self.open_requests:
                self._relay.memory.pop(("subscriptions/listen", id), None)
                self._relay.send(line)
                self.forget(id)
        self.process.wait()
        self.is_alive = False
        self._answered.release()
        for id in list(self.open_requests):
            self._relay.fail(id)


class _Relay:
    """Passes messages between the host and the children, and swaps one child for the next."""

    def __init__(self, wire: Wire, words: list[str]) -> None:
        self.words, self._wire = words, wire
        self.memory: dict[tuple[str, Any], JSON] = {}
        self._switching, self._writing = threading.Lock(), threading.Lock()
        #: Held from the end of a save's trial until the new code serves, or has failed.
        self.reloading = threading.Lock()
        self.child = _Child(self)
        self.children = [self.child]
        #: The process that is loading the latest save.
        self._candidate: subprocess.Popen[bytes] | None = None
        #: The host's lines, held back while the old version must end before the new one starts.
        self.held: list[bytes] | None = None
        self._has_state = False

    def send(self, line: bytes) -> None:
        with self._writing, suppress(OSError):
            self._wire.write(line)

    def fail(self, id: Any) -> None:
        error = ProtocolError(
            INTERNAL_ERROR, "The server's process ended; saving a file restarts it"
        )
        self.send(error_text(id, error).encode() + b"\n")

    def forward_input(self) -> None:
        while (line := self._wire.read_line(_MAX_LINE)) is not None:
            if isinstance(line, Oversized):
                error = too_large(_MAX_LINE, line.head, line.tail)
                self.send(error_text(error.id, error).encode() + b"\n")
                continue
            with self._switching:
                self._pass_on(line)

    def _pass_on(self, line: bytes) -> None:
        message = _read(line)
        is_request = not message or ("method" in message and "id" in message)
        if self.held is not None:
            self.held.append(line)
            if is_request:
                return
        self._note(message)
        # An answer or a cancellation may be meant for a child that is still finishing.
        for child in [self.child] if is_request else self.children:
            child.write(line)
        # Note a cancellation only after passing it on, since noting it may end a child.
        self._note_cancellation(message)

    def _note_cancellation(self, message: JSON) -> None:
        match message:
            case {"method": "notifications/cancelled", "params": {"requestId": int(id) | str(id)}}:
                self.memory.pop(("subscriptions/listen", id), None)
                for child in self.children:
                    child.forget(id)

    def _note(self, message: JSON) -> None:
        method, id, params = message.get("method"), message.get("id"), message.get("params")
        params = params if isinstance(params, dict) else {}
        if not isinstance(method, str) or not is_id(id):
            return
        if not self.child.is_alive:
            self.fail(id)
        elif method != "subscriptions/listen":
            self.child.open_requests.add(id)
        if method == "resources/unsubscribe":
            self.memory.pop(("resources/subscribe", str(params.get("uri"))), None)
        elif method in _REMEMBERED:
            subject = id if method == "subscriptions/listen" else str(params.get("uri"))
            self.memory[method, subject] = params

    def reload(self) -> None:
        self.drop_candidate()
        trial = self._candidate = _start("try", self.words, subprocess.DEVNULL)
        spawn(lambda: self._reload_after(trial), "reload")

    def drop_candidate(self) -> None:
        """Kill the process that is loading, so that a hung import cannot block the next save."""
        with self._switching:
            if self._candidate:
                self._candidate.kill()
                self._candidate = None

    def _reload_after(self, trial: subprocess.Popen[bytes]) -> None:
        status = trial.wait()
        with self.reloading:
            with self._switching:
                if trial is not self._candidate:
                    return
                if status not in (0, _HAS_STATE):
                    problem = "not reloaded; the last good version goes on serving"
                    return announce(problem, level=WARNING)
                self._has_state |= status == _HAS_STATE
                if self._has_state and self.held is None:
                    self.held = []
                    self.child.retire()
            for child in self.children if self._has_state else ():
                child.pump.join()
            with self._switching:
                successor = _Child(self)
                if self._candidate in (trial, None):
                    self._candidate = successor.process
            self._switch_to(successor)

    def _switch_to(self, successor: _Child) -> None:
        successor.ask("ping")
        with self._switching:
            if self._candidate is successor.process:
                self._candidate = None
            elif not successor.is_alive and self.held is None:  # a later save killed the successor
                return
            for (method, subject), params in list(self.memory.items()):
                if method == "subscriptions/listen":
                    successor.replayed.add(subject)
                    request = {"jsonrpc": "2.0", "id": subject, "method": method, "params": params}
                    successor.write(encode(request).encode())
                else:
                    successor.ask(method, params)
            retired, self.child = self.child, successor
            retired.retire()
            self.children = [child for child in self.children if child.is_alive] + [successor]
            self._announce()
            held, self.held = self.held, None
            for line in held or ():
                self._pass_on(line)
        announce("reloaded")

    def _announce(self) -> None:
        for (method, subject), params in list(self.memory.items()):
            wanted = params.get("notifications")
            for name in LISTS:
                if method == "initialize":
                    stamp = None
                elif isinstance(wanted, dict) and wanted.get(f"{name}ListChanged"):
                    stamp = {"_meta": {SUBSCRIPTION_KEY: subject}}
                else:
                    continue
                self.send(
                    message_text(f"notifications/{name}/list_changed", stamp).encode() + b"\n"
                )


def main(options: Namespace) -> int:
    require_extra("reload", "watchfiles")
    import watchfiles

    folders = watched_folders(options.targets)
    share_secret()
    words = [*options.words_typed, "--", *options.arguments]
    relay, ended = _Relay(claim_wire(), words), threading.Event()

    def follow_host() -> None:
        relay.forward_input()
        ended.set()

    spawn(follow_host, "reader")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        for _ in watchfiles.watch(
            *folders,
            watch_filter=watchfiles.PythonFilter(),
            stop_event=ended,
            ignore_permission_denied=True,
        ):
            relay.reload()
    except KeyboardInterrupt:
        for child in relay.children:
            child.process.terminate()
        raise
    finally:
        if relay.held is None:
            relay.drop_candidate()
    if relay.held is not None:  # the retiring child may be waiting for an answer
        relay.child.end_input()
    with relay.reloading:
        for child in relay.children:
            child.end_input()
    for child in relay.children:
        child.pump.join()
    return 0


class _Trial:
    """A replacement for the command, in a process that only tests whether the code loads."""

    @staticmethod
    def main(options: Namespace) -> None:
        service = options.server._service
        has_state = running.takeover or any(each.lifespans for each in service.family())
        exit_now(_HAS_STATE if has_state else 0, runs_handlers=False)


def _child_main(mode: str, words: list[str]) -> int:
    command = TypedCommand(["run", *words])
    command.module, command.exits_afterwards = (run, False) if mode == "serve" else (_Trial, True)
    try:
        status = command.begin()
    except (DefinitionError, SystemExit) as error:
        status, command.failure = report(error), error
    flush_log()
    if status != 2 or mode != "serve":
        return status
    # Serve a stand-in, so that the host stays connected until the next good save.
    server = Server("mcpkit")
    about = "Why the server did not load."
    server.tool(lambda: str(command.failure), name="load_error", description=about)
    serve_stdio(server._service)
    return 0


if __name__ == "__main__":
    raise SystemExit(_child_main(sys.argv[1], sys.argv[2:]))
