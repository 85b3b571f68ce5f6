"""`check`: finds what real hosts would refuse or cut, and what a model would miss."""

from __future__ import annotations

import ast
import inspect
import re
from argparse import Namespace
from collections.abc import Iterable, Iterator
from typing import Any

from mcpkit._base.json import JSON, encode_readable
from mcpkit._cli.check.backtracking import backtracks_badly
from mcpkit._cli.check.notes import MAX_DESCRIPTION, notes_on, parse_function, subschemas
from mcpkit._cli.output import Output
from mcpkit._features.component import BaseComponent
from mcpkit._features.service import WANTS_INTERCEPTOR
from mcpkit._features.tools import Tool
from mcpkit._schema.docstrings import split_docstring
from mcpkit._schema.problems import nearest
from mcpkit._schema.validation import Validator
from mcpkit.testing import Client

#: A problem and its remedy.
Finding = tuple[str, str]

_MAX_NAME = 60
_MAX_SCHEMA_BYTES = 5000
_QUESTIONS = ("confirm", "elicit", "sample", "list_roots", "ask")


def main(options: Namespace) -> int:
    output = Output.claim()
    with Client(server := options.server):  # started, since lifespans may add components
        components = server._service.catalogue.all()
    findings, notes, sizes = [], [], {}
    for component in components:
        found = list(_of_docstring(component))
        found += [*_of_body(component), *_of_patterns(component), *_of_uri(component)]
        if isinstance(component, Tool):
            if cause := server._service.missing_interceptor(component, WANTS_INTERCEPTOR):
                found.append((cause, "Load that plugin with server.use, or --plugin."))
            found += _of_tool(component, server.name)
            notes += _located(component, notes_on(component))
            sizes[component.name] = _size(component.definition)
        findings += _located(component, found)
    if options.json:
        output.json({"findings": findings, "notes": notes, "sizes": sizes})
        return int(bool(findings))
    for finding in findings:
        output.line("{file}:{line}: {name}: {problem}\n    {remedy}".format(**finding))
    for note in notes:
        output.line("{file}:{line}: {name}: note: {problem}\n    {remedy}".format(**note))
    output.line(f"Tool list: {sum(sizes.values()):,} bytes")
    for name, size in sorted(sizes.items(), key=lambda item: -item[1]):
        output.line(f"{size:>9,}  {name}")
    output.line(f"Findings: {len(findings)}" if findings else "No findings.")
    return int(bool(findings))


def _located(component: BaseComponent, found: Iterable[Finding]) -> list[JSON]:
    file, line = component.signature.location
    return [
        {"file": file, "line": line, "name": component.name, "problem": problem, "remedy": remedy}
        for problem, remedy in dict.fromkeys(found)
    ]


def _size(value: Any) -> int:
    return len(encode_readable(value).encode(errors="replace"))


def _of_docstring(component: BaseComponent) -> Iterator[Finding]:
    signature, description = component.signature, component.definition.get("description", "")
    if not description:
        yield "it has no description", "Write a docstring that says what it does, and when."
    if len(description) > MAX_DESCRIPTION:
        cut = f"Claude Code can cut a description at {MAX_DESCRIPTION:,} characters"
        yield f"{cut}, and this has {len(description):,}", "Move detail to the parameters."
    if "input_schema" not in component.options:
        for name, words in split_docstring(signature.docstring, signature.all_names)[1].items():
            is_remark = name[0].isupper() or words.startswith("//")
            if name not in signature.all_names and not is_remark:
                problem = f"the docstring describes {name!r}, which is no parameter"
                yield problem + nearest(name, signature.all_names), "Rename or remove that entry."


def _of_body(component: BaseComponent) -> Iterator[Finding]:
    """Find the questions that an async function uses without `await`."""
    contexts = [name for name, provider in component.function.injected.items() if provider is None]
    if not contexts or not inspect.iscoroutinefunction(component.signature.core):
        return
    questions = {f"{name}.{question}" for name in contexts for question in _QUESTIONS}
    tree = parse_function(component.signature.core)
    for value in _plainly_used(tree, _names_handed_on(tree)):
        if isinstance(value, ast.Call) and (called := ast.unparse(value.func)) in questions:
            yield f"it does not await {called}", "Add `await`."


def _names_handed_on(tree: ast.AST) -> set[str]:
    """Collect the names that are awaited, or passed to a call that may await them."""
    values: list[ast.AST] = [node.value for node in ast.walk(tree) if isinstance(node, ast.Await)]
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            values += [*node.args, *node.keywords]
    return {node.id for value in values for node in ast.walk(value) if isinstance(node, ast.Name)}


def _plainly_used(node: ast.AST, handed_on: set[str]) -> Iterator[ast.AST | None]:
    """Yield the expressions whose value is dropped, tested, returned, or kept and not handed on."""
    match node:
        case ast.FunctionDef() | ast.Lambda():
            return  # a sync function cannot await, and its caller may do so
        case ast.Expr() | ast.Return() | ast.UnaryOp() | ast.BoolOp() | ast.Compare():
            yield from ast.iter_child_nodes(node)
        case ast.If() | ast.IfExp() | ast.While() | ast.Assert():
            yield node.test
        case ast.comprehension():
            yield from node.ifs
        case (
            ast.Assign([ast.Name(name)])
            | ast.AnnAssign(ast.Name(name))
            | ast.NamedExpr(ast.Name(name))
        ) if name not in handed_on:
            yield node.value
    for child in ast.iter_child_nodes(node):
        yield from _plainly_used(child, handed_on)


def _of_patterns(component: BaseComponent) -> Iterator[Finding]:
    for pattern in filter(backtracks_badly, component.patterns):
        yield (
            f"the pattern {pattern} can backtrack so badly that one value freezes the process",
            "Take the repeat out of the repeated group, or use pydantic's Field, which is linear.",
        )


def _of_uri(component: BaseComponent) -> Iterator[Finding]:
    if component.kind != "resource":
        return
    uri = re.sub(r"\{\?[^}]*\}", "", component.key)
    scheme, _, rest = re.sub(r"\{[^}]*\}", "1", uri).partition(":")
    authority = re.match(r"(?://(?:[^/?#]*@)?([^/?#]*))?", rest)[1] or ""  # type: ignore[index]
    host = re.fullmatch(r"(\[[\w:.]+\]|[^\s:<>^|\\\[\]]*)(?::(\d*))?", authority)
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9+.-]*", scheme):
        yield f"clients refuse the URI's scheme {scheme!r}", "Use letters, digits, +, - and . only."
    elif not host or int(host[2] or 0) > 65535:
        problem = f"clients refuse the URI, as they read {authority!r} as a host and a port"
        yield problem, f"Put that text in the path, as in {scheme}:///..."
    elif re.search(r"\s", rest):
        yield "some clients refuse a URI with a space", "Write it as %20."


def _of_tool(tool: Tool, server_name: str) -> Iterator[Finding]:
    schema = tool.definition["inputSchema"]
    if not re.fullmatch(r"[A-Za-z0-9_-]+", tool.name):
        problem = "some hosts refuse a name with a dot, a space or a letter outside ASCII"
        yield problem, "Give it another with name=..."
    if len(server_name) + len(tool.name) > _MAX_NAME:
        problem = f"Cursor allows {_MAX_NAME} characters for the server's and the tool's names"
        yield problem, "Shorten one of them."
    if _size(schema) > _MAX_SCHEMA_BYTES:
        problem = f"Codex strips the descriptions from a schema over {_MAX_SCHEMA_BYTES:,} bytes"
        yield f"{problem}, and this has {_size(schema):,}", "Split the tool, or shorten them."
    if schema.keys() & {"anyOf", "oneOf", "allOf"}:
        problem = "the Anthropic API refuses anyOf, oneOf and allOf at the root of a schema"
        yield problem, "Move the alternatives into one parameter."
    if "properties" not in schema:
        yield "OpenAI refuses a schema without properties", 'Add "properties": {}.'
    for name, field in schema.get("properties", {}).items():
        if not isinstance(field, dict) or "description" not in field:
            yield f"{name} has no description", "Describe it under Args: in the docstring."
    for option in ("input_schema", "output_schema"):
        for part in Validator(tool.options[option]).not_enforced if option in tool.options else ():
            yield (
                f"{option}: {part} is not enforced",
                "Check that in the function, or leave it out.",
            )
    yield from _of_schema(schema)


def _of_schema(schema: JSON) -> Iterator[Finding]:
    for path, name, part in subschemas(schema, ("properties",)):
        if name is not None and not re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", name):
            problem = "the Anthropic API refuses a name outside [A-Za-z0-9_.-]{1,64}"
            yield f"{path}: {problem}", "Rename it, or give it a Field(alias=...)."
        if name is not None and not part.keys() & {"type", "anyOf", "oneOf", "$ref"}:
            problem = "older Gemini CLI skips a tool with an untyped property"
            yield f"{path}: {problem}", "Add a type hint."
        for problem, remedy in _of_keywords(part):
            yield f"{path or 'the schema'}: {problem}", remedy


def _of_keywords(schema: JSON) -> Iterator[Finding]:
    if "$ref" in schema:
        problem = "Gemini refuses $ref, and Claude Code sends such an object as a string"
        yield problem, "Replace the recursive type with a flat list whose items name their parent."
    if {"type": "null"} in schema.get("anyOf", ()):
        problem = "Claude Desktop drops the type of a value that may be null"
        yield problem, "Make None its default, or leave None out of the hint."
    if isinstance(schema.get("type"), list):
        yield "Cursor and Gemini refuse a list of types", "Give one type."
    if schema.get("type") == "array" and not isinstance(schema.get("items"), dict):
        yield "VS Code, OpenAI and Gemini refuse an array without items", 'Add "items": {...}.'
    if schema.keys() & {"exclusiveMinimum", "exclusiveMaximum"}:
        yield "Gemini's older API refuses an exclusive bound", "Use ge or le."
    if "const" in schema:
        yield "Gemini's older API refuses const", "Use an enum of one value."
    if any(type(value) in (int, float) for value in schema.get("enum", ())):
        yield "Gemini's older API refuses an enum of numbers", "Use strings, or ge and le."
    if schema.get("default", True) is None:
        yield "Claude Desktop takes a default of null to mean required", "Leave the default out."
