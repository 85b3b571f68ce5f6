"""The client behind `call`, `read` and `prompt`, which talks to the user at the terminal."""

from __future__ import annotations

import json
import sys
from argparse import Namespace
from contextlib import suppress
from decimal import Decimal
from typing import Any

from mcpkit._base.errors import ProtocolError
from mcpkit._base.json import JSON, encode_readable
from mcpkit._base.log import ERROR, announce
from mcpkit._cli.commands.list import type_text
from mcpkit._cli.output import Output
from mcpkit._functions.questions.question import ELICIT, SAMPLE
from mcpkit._runtime.pending import Pending
from mcpkit.testing import Client


class _Terminal(Client):
    """The test client, made to print progress and log messages as they come."""

    def _on_message(self, message: JSON, result: Pending) -> None:
        params = message.get("params", {})
        if message["method"] == "notifications/progress":
            total = f"/{params['total']:.15g}" if "total" in params else ""
            say(f"[{params['progress']:.15g}{total}] {params.get('message', '')}".rstrip())
        elif message["method"] == "notifications/message":
            data = params["data"]
            say(f"{params['level']}: {data if isinstance(data, str) else encode_readable(data)}")


def connected(options: Namespace) -> Client:
    return _Terminal(options.server, answers=_answer)


def request(client: Client, method: str, **params: Any) -> JSON | None:
    """Send a request and return its result, or print the error and return None."""
    try:
        return client.request(method, params)
    except ProtocolError as error:
        announce(error.message + _command_hint(client, method, params), level=ERROR)
        return None


def _command_hint(client: Client, method: str, params: JSON) -> str:
    name = params.get("name") or params.get("uri", "")
    owners = {"tools/call": client.list_tools(), "prompts/get": client.list_prompts()}
    owner = [key for key, listed in owners.items() if any(each["name"] == name for each in listed)]
    owner += ["resources/read"] * ("://" in name)
    commands = {"tools/call": "call", "prompts/get": "prompt", "resources/read": "read"}
    if owner and method not in owner:
        return f"; use mcpkit {commands[owner[0]]}"
    return "; mcpkit list shows the URIs" * (method == "resources/read" and ":" not in name)


def print_json(result: JSON, output: Output) -> None:
    output.json({key: value for key, value in result.items() if key != "resultType"})


def shown(block: JSON, is_json: bool) -> str:
    if block["type"] == "text":
        with suppress(ValueError):
            if is_json and isinstance(value := json.loads(block["text"]), (dict, list)):
                indented = json.dumps(value, indent=2, ensure_ascii=False)
                if _as_written(indented) == _as_written(block["text"]):
                    return indented
        return str(block["text"])
    inner = block.get("resource", block)
    about = ", ".join(inner[key] for key in ("uri", "mimeType") if key in inner)
    return f"[{block['type']}: {about}]\n{inner.get('text', '')}".rstrip()


def _as_written(text: str) -> Any:
    """Parse JSON without losing any digit or repeated key."""
    return json.loads(text, parse_float=Decimal, object_pairs_hook=list)


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _typed(prompt: str) -> str | None:
    print(prompt, end=" ", file=sys.stderr, flush=True)
    # Read unbuffered: after Ctrl-C this thread stays here, and would hold a buffer's lock at exit.
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as unbuffered:
        line = unbuffered.readline().decode(sys.stdin.encoding, "replace")
    if not sys.stdin.isatty():
        say("")
    return line.rstrip("\r\n") if line else None


def _answer(question: JSON) -> Any:
    params = question["params"]
    if question["method"] == SAMPLE:
        for message in params["messages"]:
            say(f"{message['role']}: {shown(message['content'], is_json=False)}")
        return _typed("Reply as the model:") or ""
    if question["method"] != ELICIT:
        from pathlib import Path

        return [Path.cwd().as_uri()]
    schema = params.get("requestedSchema", {})
    if not schema.get("properties"):
        text = " ".join(filter(None, (params["message"], params.get("url"), "[y/N]")))
        return (_typed(text) or "").strip().lower() in ("y", "yes")
    say(params["message"])
    form = {}
    for name, field in schema["properties"].items():
        typed = _typed(f"  {field.get('description', name)} ({type_text(field)}):")
        if typed is None:
            return None
        if field.get("type") == "boolean":
            typed = {"y": "true", "yes": "true", "n": "false", "no": "false"}.get(
                typed.lower(), typed
            )
        if typed or name in schema.get("required", ()):
            form[name] = typed
    return form
