"""The extension `io.modelcontextprotocol/skills`: a folder of Agent Skills, as resources.

The files are read once, at the start, so that what a host reads always has the listed digest.
"""

from __future__ import annotations

import hashlib
import json
import logging
import mimetypes
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from mcpkit import DefinitionError, ProtocolError, Request, Server

__all__ = ["setup"]

_JSON = dict[str, Any]
_INVALID_PARAMS = -32602
#: The limits of one skill that every host must accept.
_MAX_FILES, _MAX_BYTES = 512, 16 * 2**20
#: Results must not be shared between callers, since filters may show each of them other skills.
_CACHING = {"ttlMs": 0, "cacheScope": "private"}
_JSON_SCALAR = r"true|false|null|-?(0|[1-9]\d*)(\.\d+)?"


class _File(NamedTuple):
    """A file of a skill."""

    uri: str
    name: str
    mime_type: str
    data: bytes

    def read(self) -> str | bytes:
        return _text_or_bytes(self.data)


def setup(server: Server, folder: str | Path = "skills") -> None:
    """Serve each folder below `folder` that has a `SKILL.md`, with its files.

    Args:
        folder: A relative one is taken from beside the server's file, if it is there.
    """
    root = Path(folder).expanduser()
    if server.source and (beside := Path(server.source).parent / root).is_dir():
        root = beside
    paths = list(_walk(root := root.resolve())) if root.is_dir() else []
    skill_folders = [path.parent for path in paths if path.name == "SKILL.md"]
    if not skill_folders:
        raise DefinitionError(f"no folder in {root} has a SKILL.md")
    base = root.parent if root in skill_folders else root
    files: dict[Path, _File] = {}
    skills: dict[str, _JSON] = {}
    for skill_folder in skill_folders:
        own = [path for path in paths if path.is_relative_to(skill_folder)]
        if len(own) > _MAX_FILES or sum(path.stat().st_size for path in own) > _MAX_BYTES:
            raise DefinitionError(f"the skill {skill_folder} has over {_MAX_FILES} files or 16 MiB")
        files |= {path: _load(path, base) for path in own if path not in files}
        main = files[skill_folder / "SKILL.md"]
        skills[main.uri] = {
            "uri": main.uri,
            "frontmatter": _front_matter(skill_folder / "SKILL.md", main.data),
            "resources": [_manifest_entry(files[path]) for path in own],
        }
    for path, file in files.items():
        about = skills[file.uri]["frontmatter"] if file.uri in skills else {}
        server.resource(
            file.uri,
            name=about.get("name", path.relative_to(base).as_posix()),
            description=about.get("description", f"The file {file.name} of a skill."),
            mime_type=file.mime_type,
            tags=[each.name for each in skill_folders if path.is_relative_to(each)],
            parallel=True,
        )(file.read)
    server.needs_files(lambda: files)
    _add_methods(server, skills, list(files.values()))


def _add_methods(server: Server, skills: dict[str, _JSON], files: list[_File]) -> None:
    def visible_uris(request: Request) -> set[str]:
        # `request.server` may include this server, and leave some of its skills out.
        return {each.options.get("uri", "") for each in request.server.components(request)}

    def visible_skills(request: Request) -> list[_JSON]:
        """List the skills whose files are all visible, since a manifest must be complete."""
        seen = visible_uris(request)
        return [s for s in skills.values() if all(f["uri"] in seen for f in s["resources"])]

    @server.method("skills/list")
    def list_skills(request: Request) -> _JSON:
        if request.params.get("cursor"):
            raise ProtocolError(_INVALID_PARAMS, "Invalid cursor; list again from the start")
        return {"skills": visible_skills(request), **_CACHING}

    @server.method("skills/get")
    def get_skill(request: Request) -> _JSON:
        for skill in visible_skills(request):
            if unquote(skill["uri"]) == unquote(str(request.params.get("uri"))):
                return {"skill": skill, **_CACHING}
        raise ProtocolError(_INVALID_PARAMS, "No skill has a SKILL.md at this uri")

    @server.method("resources/directory/read")
    def read_directory(request: Request) -> _JSON:
        start = quote(unquote(str(request.params.get("uri"))), ":/") + "/"
        seen, children = visible_uris(request), {}
        for file in (file for file in files if file.uri in seen and file.uri.startswith(start)):
            name, has_more, _ = file.uri.removeprefix(start).partition("/")
            kind = "inode/directory" if has_more else file.mime_type
            children[name] = {"uri": start + name, "name": unquote(name), "mimeType": kind}
        if not children or "" in children:
            raise ProtocolError(_INVALID_PARAMS, "No directory is at this uri")
        return {"resources": list(children.values()), **_CACHING}

    server.extension("io.modelcontextprotocol/skills", {"directoryRead": True})


def _walk(folder: Path) -> Iterator[Path]:
    """Find the files below a folder, skipping links, dotfiles and caches."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name in ("__pycache__", "node_modules"):
            continue
        if path.is_symlink():
            logging.getLogger("mcpkit").warning("skills: %r is a link, and not served", str(path))
        elif path.is_dir():
            yield from _walk(path)
        elif path.is_file():
            yield path


def _load(path: Path, base: Path) -> _File:
    data = path.read_bytes()
    if path.name == "SKILL.md":  # a host would find no front matter behind a byte order mark
        data = data.removeprefix(BOM_UTF8)
    known = "text/markdown" if path.suffix.lower() == ".md" else mimetypes.guess_type(path)[0]
    plain = "text/plain" if isinstance(_text_or_bytes(data), str) else "application/octet-stream"
    uri = f"skill://{quote(path.relative_to(base).as_posix())}"
    return _File(uri, path.name, known or plain, data)


def _text_or_bytes(data: bytes) -> str | bytes:
    try:
        return data if b"\0" in data else data.decode()
    except UnicodeDecodeError:
        return data


def _manifest_entry(file: _File) -> _JSON:
    digest = hashlib.sha256(file.data).hexdigest()
    return {"uri": file.uri, "digest": f"sha256:{digest}", "size": len(file.data)}


def _front_matter(path: Path, data: bytes) -> _JSON:
    """Read the YAML at the top of a `SKILL.md`, and check it as hosts will."""
    try:
        import yaml
    except ImportError:
        raise DefinitionError("this needs the extra 'skills': pip install PyYAML") from None
    try:
        found = re.match(r"(?ms)(---[ \t]*\r?\n.*?)^---[ \t]*\r?$", data.decode())
        fields = _from_yaml(yaml.compose(found[1], yaml.BaseLoader)) if found else None
    except (UnicodeDecodeError, RecursionError, yaml.YAMLError) as error:
        raise DefinitionError(f"{path}: its front matter is no YAML in UTF-8: {error}") from None
    if not isinstance(fields, dict):
        raise DefinitionError(f"{path} must begin with front matter, between two lines of ---")
    name, description = fields.get("name"), fields.get("description")
    if name != path.parent.name or not re.fullmatch(r"(?!.{65})[a-z0-9]+(-[a-z0-9]+)*", name):
        raise DefinitionError(
            f"{path}: its name must be that of its folder, "
            "in at most 64 lower-case letters, digits and single hyphens"
        )
    if not isinstance(description, str) or not description.strip() or len(description) > 1024:
        raise DefinitionError(f"{path}: it needs a description of at most 1,024 characters")
    return fields


def _from_yaml(node: Any) -> Any:
    """Convert a node by the rules of YAML 1.2. PyYAML would not keep a date or `no` as text."""
    if node.id == "mapping":
        return {str(key.value): _from_yaml(value) for key, value in node.value}
    if node.id == "sequence":
        return list(map(_from_yaml, node.value))
    text = "null" if node.value in ("", "~") else node.value.lower()
    return json.loads(text) if not node.style and re.fullmatch(_JSON_SCALAR, text) else node.value
