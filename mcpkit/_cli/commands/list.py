"""`list`: shows a server's tools, resources and prompts."""

from __future__ import annotations

from argparse import Namespace
from textwrap import indent
from typing import Any

from mcpkit._base.json import JSON, encode_readable
from mcpkit._cli.output import Output
from mcpkit._protocol.request import Component, Request
from mcpkit.testing import Client

_PYTHON_NAMES = {
    "string": "str",
    "integer": "int",
    "number": "float",
    "boolean": "bool",
    "null": "None",
}


def lists_of(options: Namespace) -> JSON:
    callable_tools: list[Component] = []

    async def note_tools(request: Request, result: JSON) -> JSON:
        if request.method == "tools/list":
            callable_tools[:] = (c for c in request.server.components(request) if c.kind == "tool")
        return result

    options.server.before_reply(note_tools)
    with Client(options.server) as client:
        lists = {
            "tools": client.list_tools(),
            "resources": client.list_resources(),
            "resourceTemplates": client.list_templates(),
            "prompts": client.list_prompts(),
        }
    # Middleware may keep a tool out of the list, and callers still reach it by its name.
    listed = {tool["name"] for tool in lists["tools"]}
    unlisted = [tool.definition for tool in callable_tools if tool.name not in listed]
    return {**lists, "unlistedTools": unlisted} if unlisted else lists


def main(options: Namespace) -> int:
    output = Output.claim()
    lists = lists_of(options)
    if options.json:
        output.json(lists)
        return 0
    sections = {
        "Tools": [(_signature(tool), tool) for tool in lists["tools"]],
        "Resources": [
            (resource.get("uri") or resource["uriTemplate"], resource)
            for resource in lists["resources"] + lists["resourceTemplates"]
        ],
        "Prompts": [(_prompt_signature(prompt), prompt) for prompt in lists["prompts"]],
    }
    blocks = [
        "\n".join([f"{title}:", *(_entry(*entry) for entry in entries)])
        for title, entries in sections.items()
        if entries
    ]
    output.line("\n\n".join(blocks))
    return 0


def _entry(heading: str, definition: JSON) -> str:
    lines = [definition.get("description", "")]
    properties = definition.get("inputSchema", {}).get("properties", {})
    for name, about in [
        *properties.items(),
        *((a["name"], a) for a in definition.get("arguments", ())),
    ]:
        if isinstance(about, dict) and "description" in about:
            lines.append(f"{name}: {about['description']}")
    return "\n".join([f"  {heading}", *(indent(line, " " * 6) for line in lines if line)])


def _signature(tool: JSON) -> str:
    returns = tool.get("outputSchema")
    if returns and returns.get("properties", {}).keys() == {"result"}:
        returns = returns["properties"]["result"]
    arrow = f" -> {type_text(returns)}" if returns else ""
    return f"{tool['name']}({_fields(tool['inputSchema'])}){arrow}"


def _prompt_signature(prompt: JSON) -> str:
    names = (a["name"] + ("" if a["required"] else "?") for a in prompt.get("arguments", ()))
    return f"{prompt['name']}({', '.join(names)})"


def _fields(schema: JSON) -> str:
    fields = []
    for name, field in schema.get("properties", {}).items():
        if isinstance(field, dict) and "default" in field:
            fields.append(f"{name}: {type_text(field)} = {encode_readable(field['default'])}")
        else:
            fields.append(
                f"{name}{'' if name in schema.get('required', ()) else '?'}: {type_text(field)}"
            )
    return ", ".join(fields)


def type_text(schema: Any) -> str:
    if not isinstance(schema, dict):
        return "Any"
    if "$ref" in schema:
        return str(schema["$ref"]).rpartition("/")[2]
    if "enum" in schema:
        return " | ".join(map(encode_readable, schema["enum"]))
    if "anyOf" in schema:
        return " | ".join(map(type_text, schema["anyOf"]))
    if schema.get("type") == "array":
        return f"list[{type_text(schema.get('items'))}]"
    if schema.get("type") == "object":
        return f"{{{_fields(schema)}}}" if schema.get("properties") else "dict"
    return str(schema.get("format") or _PYTHON_NAMES.get(str(schema.get("type")), "Any"))
