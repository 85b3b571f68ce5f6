"""The files that tell a host what a bundle is and how to start it."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable
from pathlib import PurePath

from mcpkit._base.json import JSON
from mcpkit._cli.shipping.libraries import Libraries
from mcpkit._functions.settings import Setting

ENTRY_POINT = "main.py"
_MAIN = '''"""Starts the server in `server`, with the libraries in `lib`."""

import os
import sys

if __name__ == "__main__":
    if sys.version_info < (3, 10):
        sys.exit("This server needs Python 3.10 or later, not " + sys.version)
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [os.path.join(here, "lib")] + [path for path in sys.path if path != here]
    sys.path.append(os.path.join(here, {folder!a}))
    os.chdir(sys.path[-1])

    from mcpkit._cli import main

    sys.exit(main({words!a}))
'''
_NEVER_FETCH_MCPKIT = """
# mcpkit is in `lib`. Whatever depends on it, uv must not look that name up.
[tool.uv]
override-dependencies = ["mcpkit; python_version < '0'"]
"""


def starters(words: list[str], libraries: Libraries, folder: str = "server") -> dict[str, bytes]:
    files = {ENTRY_POINT: _MAIN.format(words=["run", *words], folder=folder)}
    if libraries.for_uv:
        project = {"name": "mcpkit-bundle", "version": "0", "requires-python": libraries.pythons}
        fields = {**project, "dependencies": libraries.for_uv}
        lines = [f"{key} = {json.dumps(value, indent=4)}\n" for key, value in fields.items()]
        files["pyproject.toml"] = "".join(["[project]\n", *lines, _NEVER_FETCH_MCPKIT])
        files["pyproject.toml"] += _pinned_to_indexes(libraries.indexes)
    return {name: text.encode() for name, text in files.items()}


def _pinned_to_indexes(indexes: dict[str, str]) -> str:
    """Tie each package to the index that it came from, so that no namesake can take its place."""
    names = {url: f"index-{n}" for n, url in enumerate(dict.fromkeys(indexes.values()), 1)}
    lines = ["", "[tool.uv.sources]"] * bool(indexes)
    lines += [f'"{package}" = {{ index = "{names[url]}" }}' for package, url in indexes.items()]
    for url, name in names.items():
        lines += ["", "[[tool.uv.index]]", f'name = "{name}"', f"url = {json.dumps(url)}"]
        lines += ["explicit = true"]
    return "".join(f"{line}\n" for line in lines)


def asked_for(
    variables: list[str], fields: list[Setting], given: dict[str, str], packed: Iterable[str]
) -> JSON:
    """Build the manifest's `user_config`, keyed by variable. Values in `given` become defaults."""
    asked = {"type": "string", "required": True, "sensitive": True}
    config = {
        name: {**asked, "title": name, "description": f"The server reads this as {name}."}
        for name in variables
    }
    there = {path for name in packed for path in (PurePath(name), *PurePath(name).parents[:-1])}
    for field in fields:
        # The user's data must not go into the bundle's folder, which is the host's to remove.
        if not there.issuperset(map(PurePath, field.relative_defaults)):
            schema = {key: value for key, value in field.schema.items() if key != "default"}
            field = field._replace(schema=schema, is_required=True)
        config[field.variable] = _option(field, given.get(field.variable))
    return config


def _option(field: Setting, given: str | None) -> JSON:
    kind = {"boolean": "boolean", "integer": "number", "number": "number"}.get(field.type or "")
    if field.is_path and not kind and field.type == "string":
        is_folder = re.search(r"dir|folder|root|repo|home", field.name)
        kind = "directory" if is_folder else "file" if "file" in field.name else None
    about = field.schema.get("description", f"The server reads this as {field.variable}.")
    if choices := field.schema.get("enum"):
        about += f" One of: {', '.join(map(str, choices))}."
    about += " Put commas between several." * (field.type == "array")
    option: JSON = {"type": kind or "string", "title": field.name.replace("_", " ").capitalize()}
    option |= {"description": about, "required": field.is_required, "sensitive": field.is_secret}
    text = given or field.default_text
    # An absolute path is no use as a default, since it belongs to the author's machine.
    if text and not (field.is_path and os.path.isabs(text)):
        is_typed = kind in ("boolean", "number")
        option["default"] = json.loads(str(field.value_of(text)).lower()) if is_typed else text
    limits = {"min": "minimum", "max": "maximum"}.items() if kind == "number" else ()
    return option | {
        key: field.schema[keyword] for key, keyword in limits if keyword in field.schema
    }


def manifest(served: JSON, project: JSON, libraries: Libraries, settings: JSON) -> JSON:
    """Build the manifest from what the server reported (`served`). `project` fills the gaps."""
    info = served["serverInfo"]
    version = info["version"] if info["version"] != "0.0.0" else project.get("version", "0.0.0")
    names = ", ".join(tool["name"] for tool in served["tools"][:10])
    about = served.get("instructions") or project.get("description") or names or info["name"]
    authors = [each["name"] for each in project.get("authors", ()) if "name" in each]
    found = {
        "manifest_version": "0.4" if libraries.for_uv else "0.3",
        "name": re.sub(r"[^A-Za-z0-9_.-]+", "-", info["name"]).strip("-.") or "server",
        "display_name": info.get("title", info["name"]),
        "version": _as_semver(version),
        "description": about.strip().split("\n\n")[0],
        "author": {"name": ", ".join(authors) or info["name"]},
        "server": _server(bool(libraries.for_uv), settings),
        "compatibility": {"runtimes": {"python": libraries.semver_range}},
        "tools": [
            {"name": tool["name"], "description": tool.get("description", "").split("\n\n")[0]}
            for tool in served["tools"]
        ],
        "prompts_generated": "prompts" in served["capabilities"],
    }
    if settings:
        found["user_config"] = settings
    return found


def _server(needs_uv: bool, settings: JSON) -> JSON:
    config: JSON = {"command": "uv", "args": ["run", "--directory", "${__dirname}", ENTRY_POINT]}
    if not needs_uv:
        config = {"command": "python3", "args": [f"${{__dirname}}/{ENTRY_POINT}"]}
        config["platform_overrides"] = {"win32": {"command": "python"}}
    config["env"] = {name: f"${{user_config.{name}}}" for name in settings}
    return {
        "type": "uv" if needs_uv else "python",
        "entry_point": ENTRY_POINT,
        "mcp_config": config,
    }


def _as_semver(version: str) -> str:
    """Convert a version to SemVer: `1.2` becomes 1.2.0, and `1.2rc1` becomes 1.2.0-rc1."""
    found = re.fullmatch(r"v?(\d+(?:\.\d+){0,2})?(.*)", version.strip(), re.DOTALL)
    assert found
    numbers = [str(int(number)) for number in [*(found[1] or "0").split("."), "0", "0"][:3]]
    rest = ".".join(re.findall("[A-Za-z0-9]+", found[2]))
    return ".".join(numbers) + (rest and ("+" if found[2][0] == "+" else "-") + rest)
