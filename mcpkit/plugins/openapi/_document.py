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
    """A part of the document that cannot be used. The rest can."""


def warn(message: str) -> None:
    """Log it on one line, whatever the document has put into it."""
    line = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in message)
    logging.getLogger("mcpkit").warning("openapi: %s", line)


def is_true(flag: Any) -> bool:
    """Read a flag. `required: yes` is text in YAML 1.2, and plain enough all the same."""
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
        #: Where it was fetched from, which its servers may be relative to.
        self.url = url
        self._file = file
        self._files: dict[Path, Any] = {file: root} if file else {}

    def resolved(self, part: Any) -> JSON:
        """Give the object that a part is or refers to. What stands beside a `$ref` wins."""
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
        """List its own file, and all that it refers to."""
        roots, seen = [self.root], set[int]()
        while self._file and roots:
            for part in _references_in(roots.pop(), seen):
                if place := part["$ref"].partition("#")[0]:
                    with suppress(Unreadable):
                        roots.append(self._file_at(place))
        return list(self._files)

    def _file_at(self, place: str) -> Any:
        """Read a file, but only in the document's own folder: the model is shown what is in it."""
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
                part["$ref"] = urljoin(path.as_uri(), part["$ref"])  # to hold wherever it is met
        return self._files[path]


def _references_in(part: Any, seen: set[int]) -> Iterator[JSON]:
    if isinstance(part, (dict, list)) and id(part) not in seen:
        seen.add(id(part))
        if isinstance(part, dict) and isinstance(part.get("$ref"), str):
            yield part
        for member in part.values() if isinstance(part, dict) else part:
            yield from _references_in(member, seen)


def load(source: Any) -> Document:
    if isinstance(source, Mapping):  # as `yaml.safe_load` gives it: with dates, and keys like 200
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
