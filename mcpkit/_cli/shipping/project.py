"""Reading what a server needs from its PEP 723 header or its project's `pyproject.toml`."""

from __future__ import annotations

import re
from importlib.metadata import Distribution
from pathlib import Path
from typing import Any

from mcpkit._base.errors import DefinitionError
from mcpkit._base.json import JSON
from mcpkit._cli.shipping import toml

_HEADER = re.compile(r"(?m)^# /// script[ \t]*\n((?:#(?: .*)?\n)*)# ///[ \t]*$")


def header_of(script: Path) -> JSON | None:
    text = script.read_text("utf-8-sig", "replace")
    if found := _HEADER.search(text):
        return _checked(_parsed(re.sub(r"(?m)^# ?", "", found[1]), script), script)
    if re.search(r"(?m)^# /// script\s*$", text):
        raise DefinitionError(
            f"{script}: its header needs '#' on each line, and '# ///' at the end"
        )
    return None


def project_around(folder: Path) -> tuple[Path, JSON]:
    """Find the nearest project. Return its folder, and its `project` table with `tool` added."""
    for around in (folder, *folder.parents):
        if (path := around / "pyproject.toml").is_file():
            whole = _parsed(path.read_text("utf-8-sig"), path)
            backend = whole.get("build-system", {}).get("build-backend", "setuptools")
            tool = {**whole.get("tool", {})}
            tool["uv"] = {**_of_workspace(around), **tool.get("uv", {})}
            table = {**whole.get("project", {}), "tool": tool, "backend": backend}
            return around, _checked(table, path)
        if (around / ".git").exists() or around == Path.home():
            break
    return folder, {}


def _of_workspace(member: Path) -> JSON:
    """Return the `tool.uv` table of the workspace around a project, whose sources apply to it."""
    for path in filter(Path.is_file, (folder / "pyproject.toml" for folder in member.parents)):
        table = _parsed(path.read_text("utf-8-sig"), path).get("tool", {}).get("uv", {})
        return table if "workspace" in table else {}
    return {}


def installed_project(found: Distribution) -> JSON:
    """Rebuild the `project` table of an installed package from its metadata."""
    about: Any = found.metadata
    author = about.get("Author") or about.get("Author-email", "").partition("<")[0].strip()
    return {
        "version": found.version,
        "description": about.get("Summary", ""),
        "authors": [{"name": author}] if author else [],
        "requires-python": about.get("Requires-Python", ""),
        "dependencies": [r for r in found.requires or () if not re.search(r";.*\bextra ==", r)],
    }


def _parsed(text: str, path: Path) -> JSON:
    try:
        return dict(toml.parse(text))
    except ValueError as error:
        raise DefinitionError(f"{path}: its TOML cannot be read: {error}") from None


def _checked(table: JSON, path: Path) -> JSON:
    listed = table.get("dependencies", [])
    if not isinstance(listed, list) or not all(isinstance(each, str) for each in listed):
        raise DefinitionError(f"{path}: dependencies must be a list of strings")
    return table


def name_in(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement.strip())[0]).lower()


def others_in(table: JSON) -> list[str]:
    """List a table's requirements other than mcpkit.

    uv is given only this list, so sources and indexes under `tool.uv` are refused.
    """
    for_uv = table.get("tool", {}).get("uv", {})
    others = [each for each in table.get("dependencies", ()) if name_in(each) != "mcpkit"]
    # In the default index, a private package's name could belong to a stranger's package.
    moved = {*map(name_in, for_uv.get("sources", ()))} & {*map(name_in, others)}
    if moved or (
        others and for_uv.keys() & {"index", "index-url", "extra-index-url", "find-links"}
    ):
        raise DefinitionError(
            "the sources or indexes under tool.uv cannot be followed; write NAME @ URL instead"
        )
    return others


def pythons_for(table: JSON) -> str:
    """Return a specifier for the Python versions that both the project and mcpkit support."""
    specifiers = [">=3.10", *str(table.get("requires-python", "")).replace(" ", "").split(",")]
    return ",".join(dict.fromkeys(filter(None, specifiers)))
