"""Loading a document, and following its references."""

import json
import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit
from urllib.request import url2pathname

import yaml

from mcpkit import DefinitionError
from mcpkit.plugins._shared import resolve_pointer
from mcpkit.plugins.openapi._yaml import parse_yaml

JSON = dict[str, Any]


class Unreadable(Exception):
    """Raised for a part of the document that cannot be used, while the rest still can."""


def warn(message: str) -> None:
    """Log a warning on one line, escaping any control characters from the document."""
    line = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in message)
    logging.getLogger("mcpkit").warning("openapi: %s", line)


def is_true(flag: Any) -> bool:
    """Read a flag, accepting text too, since `required: yes` is a string in YAML 1.2."""
    return flag is True or (isinstance(flag, str) and flag.lower() in ("true", "yes", "on"))


class Document:
    """A document, with the files beside it that it refers to."""

    def __init__(self, root: Any, file: Path | None = None, url: str = "") -> None:
        version = root.get("openapi", root.get("swagger")) if isinstance(root, dict) else None
        if version is None:
            raise DefinitionError("this is no OpenAPI document: it has no 'openapi' or 'swagger'")
        if not re.match(r"[23]\b", str(version)):
            raise DefinitionError(f"it reads OpenAPI 3 and Swagger 2, not version {version!r}")
        self.root: JSON = root
        self.is_swagger = str(version).startswith("2")
        #: The URL that the document was fetched from. Its servers may be relative to this.
        self.url = url
        self._file = file
        self._files: dict[Path, Any] = {file: root} if file else {}

    def resolved(self, part: Any) -> JSON:
        """Follow any `$ref` and return the object. Keys beside a `$ref` override the target's."""
        seen = []
        while isinstance(part, dict) and "$ref" in part:
            if (reference := part["$ref"]) in seen:
                raise Unreadable(f"the reference {reference!r} leads in a circle")
            seen.append(reference)
            target = self.target_of(reference)
            beside = {key: value for key, value in part.items() if key != "$ref"}
            part = {**target, **beside} if isinstance(target, dict) else target
        if not isinstance(part, dict):
            raise Unreadable(f"an object was expected, not {str(part)[:40]!r}")
        return part

    def content_of(self, holder: JSON) -> JSON:
        """Give the media types of a body, parameter or response. In 3.2 each may be a reference."""
        content = holder.get("content") or {}
        return {kind: self.resolved(media or {}) for kind, media in content.items()}

    def target_of(self, reference: Any) -> Any:
        place, _, pointer = str(reference).partition("#")
        root = self._file_at(place) if place else self.root
        try:
            return resolve_pointer(root, pointer)
        except LookupError:
            raise Unreadable(f"the reference {reference!r} leads nowhere") from None

    def files(self) -> list[Path]:
        """List the document's own file, and every file that it refers to."""
        roots, seen = [self.root], set[int]()
        while self._file and roots:
            for part in _references_in(roots.pop(), seen):
                if place := part["$ref"].partition("#")[0]:
                    with suppress(Unreadable):
                        roots.append(self._file_at(place))
        return list(self._files)

    def _file_at(self, place: str) -> Any:
        """Read a referenced file, but only in the document's folder, as the model may see it."""
        address = urlsplit(urljoin(self._file.as_uri(), place) if self._file else place)
        if not self._file or address.scheme != "file" or address.netloc:
            raise Unreadable(f"the external reference {place!r} is not fetched")
        path = Path(url2pathname(address.path)).resolve()
        if not path.is_relative_to(self._file.parent):
            raise Unreadable(f"the reference {place!r} leaves the document's folder")
        if path not in self._files:
            try:
                self._files[path] = parse(path.read_bytes(), place)
            except (OSError, DefinitionError) as error:
                raise Unreadable(str(error)) from None
            for part in _references_in(self._files[path], set()):
                # Make each reference absolute, so that it works from any file.
                part["$ref"] = urljoin(path.as_uri(), part["$ref"])
        return self._files[path]


def _references_in(part: Any, seen: set[int]) -> Iterator[JSON]:
    if isinstance(part, (dict, list)) and id(part) not in seen:
        seen.add(id(part))
        if isinstance(part, dict) and isinstance(part.get("$ref"), str):
            yield part
        for member in part.values() if isinstance(part, dict) else part:
            yield from _references_in(member, seen)


def load(source: Any) -> Document:
    # A dict from `yaml.safe_load` may hold dates, and keys such as 200 that are not strings.
    if isinstance(source, Mapping):
        return Document(json.loads(json.dumps(dict(source), default=str)))
    path = Path(source).expanduser().resolve()
    try:
        return Document(parse(path.read_bytes(), source), file=path)
    except OSError as error:
        raise DefinitionError(f"cannot read {source}: {error.strerror}") from None


def parse(data: bytes, name: str) -> Any:
    with suppress(ValueError):
        return json.loads(data)
    try:
        return parse_yaml(data)
    except (yaml.YAMLError, ValueError) as error:
        raise DefinitionError(f"{name} is neither JSON nor YAML: {error}") from None
