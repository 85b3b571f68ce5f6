"""Starting a server's command as a host would, to learn whether it starts and what it serves."""

from __future__ import annotations

import json
import os
import queue
import subprocess
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from textwrap import indent
from typing import IO, Any

from mcpkit._base.json import JSON
from mcpkit._cli import TRIAL
from mcpkit._features.discovery import all_pages
from mcpkit._functions.settings import Setting
from mcpkit._runtime.pending import run_to_end

#: The only variables that the official SDKs let a server inherit, on POSIX and on Windows.
_INHERITED = (
    *("HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER", "APPDATA", "HOMEDRIVE", "HOMEPATH"),
    *("LOCALAPPDATA", "PATHEXT", "PROCESSOR_ARCHITECTURE", "PROGRAMFILES", "SYSTEMDRIVE"),
    *("SYSTEMROOT", "TEMP", "USERNAME", "USERPROFILE"),
)
#: uv may first have to download Python and every dependency.
_SECONDS = 300
_SECONDS_TO_END = 10
_LINES_SHOWN = 20


class DidNotStart(Exception):
    """A failed trial start. The text is what the server printed, or else how it failed."""

    def __init__(self, text: str = "", needs: JSON | None = None) -> None:
        super().__init__(text)
        #: The needs that the server reported, if it got that far.
        self.needs = needs or {}


def bare_environment() -> dict[str, str]:
    return {name: os.environ[name] for name in _INHERITED if name in os.environ}


def try_out(command: list[str], env: Mapping[str, str]) -> JSON:
    """Start a server in an empty folder. Return its `initialize` result, `tools` and `needs`."""
    env = {**env, "MCPKIT_TASKS_WORKERS": "0"}  # a trial must not start the real queued tasks
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        tempfile.TemporaryFile() as log,
    ):
        env[TRIAL] = report = os.path.join(folder, ".needs")
        try:
            pipe = subprocess.PIPE
            server = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=log, cwd=folder, env=env
            )
        except (OSError, ValueError) as error:
            raise DidNotStart(f"{command[0]}: {error}") from None
        assert server.stdin and server.stdout
        try:
            return {**_Conversation(server.stdin, server.stdout).survey(), "needs": _read(report)}
        except DidNotStart as error:
            problem = str(error)
        finally:
            _end(server)
        needs = _read(report)
        log.seek(0)
        said = log.read().decode(errors="replace").strip().splitlines()[-_LINES_SHOWN:]
    lines = [*said, problem] if problem else said or [f"it ended with status {server.returncode}"]
    text = "\n".join(line.removeprefix("mcpkit: ") for line in lines)
    raise DidNotStart(indent(text, "    "), needs)


def _read(report: str) -> JSON:
    with suppress(OSError, ValueError), open(report, "rb") as file:
        return dict(json.load(file))
    return {}


def settings_in(needs: JSON) -> list[Setting]:
    return [Setting(*field) for field in needs.get("settings", ())]


def _end(server: subprocess.Popen[bytes]) -> None:
    assert server.stdin
    for stop in (server.stdin.close, server.terminate, server.kill):
        with suppress(OSError):
            stop()
        with suppress(subprocess.TimeoutExpired):
            server.wait(_SECONDS_TO_END)
            return


class _Conversation:
    """A minimal client, which sends the few requests that a host begins with."""

    def __init__(self, requests: IO[bytes], replies: IO[bytes]) -> None:
        self._requests = requests
        self._lines: queue.Queue[bytes] = queue.Queue()
        threading.Thread(target=self._read, args=[replies], daemon=True).start()

    def _read(self, replies: IO[bytes]) -> None:
        with replies:
            for line in replies:
                self._lines.put(line)
        self._lines.put(b"")

    def survey(self) -> JSON:
        client = {"name": "mcpkit", "version": "0"}
        found = self._ask(
            "initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client
        )
        self._send(method="notifications/initialized")

        async def get_page(params: JSON) -> JSON:
            return self._ask("tools/list", **params)

        has_tools = "tools" in found["capabilities"]
        return {**found, "tools": run_to_end(all_pages(get_page, "tools")) if has_tools else []}

    def _send(self, **message: Any) -> None:
        with suppress(OSError):  # the server has ended, which the reader will notice
            self._requests.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            self._requests.flush()

    def _ask(self, method: str, **params: Any) -> JSON:
        self._send(id=(id := os.urandom(4).hex()), method=method, params=params)
        while True:
            try:
                line = self._lines.get(timeout=_SECONDS)
                reply = json.loads(line or b"null")
            except queue.Empty:
                raise DidNotStart(f"it did not answer {method} in {_SECONDS} s") from None
            except ValueError:
                raise DidNotStart(f"it wrote this to stdout: {line[:200]!r}") from None
            if not isinstance(reply, dict):
                raise DidNotStart
            if reply.get("id") == id and "error" in reply:
                raise DidNotStart(f"{method} failed: {reply['error'].get('message')}")
            if reply.get("id") == id:
                return dict(reply["result"])
