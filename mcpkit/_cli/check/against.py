"""`check --against`: lists the changes since a saved `list --json`, and which break callers."""

from __future__ import annotations

import json
import re
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mcpkit._base.errors import DefinitionError
from mcpkit._base.json import JSON, copy
from mcpkit._cli.check.schema_changes import looser_output, narrower_input
from mcpkit._cli.commands.list import lists_of
from mcpkit._cli.output import Output
from mcpkit._features.uri_template import UriTemplate

#: Whether the change breaks callers, and its description.
Change = tuple[bool, str]

#: For each list: what an entry is called, and the key by which a client asks for it.
_KINDS = {
    "tools": ("tool", "name"),
    "resources": ("resource", "uri"),
    "resourceTemplates": ("resource", "uriTemplate"),
    "prompts": ("prompt", "name"),
}


def main(options: Namespace) -> int:
    output, saved = Output.claim(), _load(options.against)
    current, changes = copy(lists_of(options)), []
    for lists in (saved, current):
        lists["tools"] += lists.pop("unlistedTools", [])
    for key, (kind, id) in _KINDS.items():
        old, new = ({each[id]: each for each in lists.get(key, ())} for lists in (saved, current))
        if id == "uriTemplate":
            new = _under_old_spellings(new, old)
        for name in {**old, **new}:
            for breaks, text in dict.fromkeys(_changes(old.get(name), new.get(name))):
                changes.append({"kind": kind, "name": name, "change": text, "breaking": breaks})
    changes.sort(key=lambda change: not change["breaking"])
    count = sum(change["breaking"] for change in changes)
    if options.json:
        output.json({"changes": changes})
        return int(bool(count))
    for change in changes:
        label = "breaking" if change["breaking"] else "harmless"
        output.line("{}: {kind} {name}: {change}".format(label, **change))
    output.line(f"Breaking changes: {count}" if count else "No breaking changes.")
    return int(bool(count))


def _load(path: str) -> JSON:
    try:
        saved = json.loads(Path(path).expanduser().read_bytes())
        listed = [entry[id] for key, (_, id) in _KINDS.items() for entry in saved.get(key, ())]
        is_a_list = all(isinstance(tool["inputSchema"], dict) for tool in saved["tools"])
    except OSError as error:
        raise DefinitionError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise DefinitionError(f"{path} is no JSON ({error}); save it with list --json") from None
    except (AttributeError, KeyError, TypeError):
        is_a_list = False
    if not is_a_list or not all(isinstance(name, str) for name in listed):
        raise DefinitionError(f"{path} is not what list --json prints")
    return dict(saved)


def _under_old_spellings(new: JSON, old: JSON) -> JSON:
    """Key each new template by its old spelling, if only its variable names or query changed."""

    def form(template: str) -> str:
        return re.sub(r"\{(\+?)\w+\}", r"{\1}", template.partition("{?")[0])

    gone = {form(template): template for template in old if template not in new}
    return {t if t in old else gone.pop(form(t), t): entry for t, entry in new.items()}


def _changes(old: JSON | None, new: JSON | None) -> Iterator[Change]:
    if old is None or new is None:
        yield (False, "it is new") if new else (True, "it is gone")
        return
    for key in {**old, **new}:
        before, after = old.get(key), new.get(key)
        if key == "arguments":
            yield from _of_input(_as_schema(before), _as_schema(after))
        elif before == after:
            continue
        elif key == "inputSchema":
            yield from _of_input(before, after)
        elif key == "uriTemplate":
            had, has = (UriTemplate(each[key]).query_names for each in (old, new))
            lost = [(True, f"{name} is gone") for name in had if name not in has]
            yield from lost or [(False, f"it is now {after}")]
        elif key == "outputSchema" and before:
            found = list(looser_output(before, after)) if after else ["its output schema is gone"]
            yield from [(True, each) for each in found] or [(False, "its output has changed")]
        elif key == "annotations" and _is_read_only(before) and not _is_read_only(after):
            yield True, "it is no longer read-only"
        else:
            yield key == "mimeType" and bool(before), f"a change in its {key}"


def _of_input(old: Any, new: Any) -> Iterator[Change]:
    found = list(narrower_input(old, new))
    yield from ((True, each) for each in found)
    before, after = old.get("properties", {}), new.get("properties", {})
    named = {each.replace(".", " ").replace("[", " ").split()[0] for each in found}
    harmless = [name for name in after if before.get(name) != after[name] and name not in named]
    for name in harmless:
        yield (
            False,
            f"{name} {'has changed, and takes all it took' if name in before else 'is new'}",
        )
    if old != new and not found and not harmless:
        yield False, "its input has changed, and takes all it took"


def _as_schema(arguments: list[JSON] | None) -> JSON:
    """Write a prompt's arguments as a JSON Schema."""
    properties = {a["name"]: {"description": a.get("description")} for a in arguments or ()}
    required = [a["name"] for a in arguments or () if a.get("required")]
    return {"type": "object", "properties": properties, "required": required}


def _is_read_only(annotations: JSON | None) -> bool:
    return bool(annotations and annotations.get("readOnlyHint"))
