"""Writing a request's body: JSON, a form, multipart, or text or bytes as they are."""

import base64
import json
import mimetypes
import re
import secrets
from collections.abc import Iterator
from typing import Any

from mcpkit.plugins.openapi._arguments import Arguments, is_json
from mcpkit.plugins.openapi._document import JSON
from mcpkit.plugins.openapi._schemas import FILE
from mcpkit.plugins.openapi._styles import Escape, as_text, escaped, pairs
from mcpkit.plugins.openapi._swagger import FORM, MULTIPART

_BYTES = "application/octet-stream"
_FILE_KEYS = set(FILE["properties"])


def write_body(arguments: Arguments, value: Any) -> tuple[JSON, str]:
    """Encode a body, and return the keywords for `httpx.Request` with the content type."""
    media_type = arguments.media_type
    if arguments.has_fields and _needs_multipart(arguments, value):
        if is_json(media_type):
            _refuse_lossy_values(arguments, value)
            value = value | _omitted_booleans(arguments, value)
        media_type = arguments.multipart_type
    kind = media_type.lower()
    if is_json(kind):
        return {"content": json.dumps(value, separators=(",", ":")).encode()}, media_type
    if not kind.startswith((FORM, MULTIPART)) or isinstance(value, str):
        if isinstance(value, str):
            return {"content": value.encode()}, "text/plain" if "*" in kind else media_type
        _, data, own_type = _file("body", value, "")
        return {"content": data}, own_type if "*" in kind else media_type
    if not isinstance(value, dict):
        raise ValueError("a form needs an object")
    encodings = {name: _encoding_of(arguments, media_type, name, value[name]) for name in value}
    if kind.startswith(FORM):
        found = [pair for n in value for pair in _form_pairs(n, value[n], encodings[n], escaped)]
        return {"content": "&".join(f"{escaped(k)}={v}" for k, v in found).encode()}, media_type
    files = arguments.file_fields | (value.keys() - arguments.field_names)
    parts = [part for n in value for part in _parts(n, value[n], encodings[n], n in files)]
    boundary = secrets.token_hex(16)
    written = {"files": parts} if parts else {"content": f"--{boundary}--\r\n".encode()}
    return written, f"{MULTIPART}; boundary={boundary}"


def _needs_multipart(arguments: Arguments, fields: JSON) -> bool:
    has_file = any(_files_in(fields.get(name)) for name in arguments.file_fields)
    return has_file or not arguments.multipart_fields.isdisjoint(fields)


def _refuse_lossy_values(arguments: Arguments, fields: JSON) -> None:
    """Refuse the fields of a JSON body that could change or vanish when it goes as multipart."""
    if nulls := [name for name in fields if fields[name] is None]:
        raise ValueError(f"{', '.join(nulls)}: null cannot be sent in one call with a file")
    declared = arguments.content[arguments.multipart_type].get("encoding") or {}
    unsure = arguments.shared_fields - arguments.file_fields - declared.keys()
    lossy = [n for n in fields if n in unsure and _is_lossy(fields[n], arguments.form_schemas[n])]
    if lossy:
        raise ValueError(
            f"{', '.join(lossy)}: this value cannot be sent in one call with a file, "
            "as the API might drop or change it. Send it in a call without a file."
        )


def _is_lossy(value: Any, schema: JSON) -> bool:
    """Tell whether APIs disagree on how to read this value from a multipart body."""
    if not schema:  # some APIs parse an untyped part as JSON, and others keep it as text
        return isinstance(value, str)
    if isinstance(value, list):
        scalars = str if schema.get("items") == {} else (str, int, float)
        return not all(isinstance(item, scalars) for item in value)
    return isinstance(value, dict)


def _omitted_booleans(arguments: Arguments, fields: JSON) -> JSON:
    """Give the defaults of the booleans that a call leaves out, and refuse one that has none.

    Django REST Framework reads a boolean that a form lacks as false, except in a PATCH.
    """
    omitted = set() if arguments.is_partial else arguments.shared_fields - fields.keys()
    defaults = {
        name: schema.get("default")
        for name, schema in arguments.form_schemas.items()
        if name in omitted and schema.get("type") == "boolean"
    }
    if unknown := [name for name in defaults if defaults[name] is None]:
        raise ValueError(
            f"{', '.join(unknown)}: give true or false. "
            "In a call with a file, the API may read a boolean that is left out as false."
        )
    return defaults


def _encoding_of(arguments: Arguments, media_type: str, name: str, value: Any) -> JSON:
    """Give a field's encoding. An untyped list goes as JSON, or an API may keep just one item."""
    declared = (arguments.content[media_type].get("encoding") or {}).get(name) or {}
    is_untyped_list = isinstance(value, list) and arguments.form_schemas.get(name) == {}
    has_files = name in arguments.file_fields and _files_in(value)
    if is_untyped_list and not (declared or has_files):
        return {"contentType": "application/json"}
    return declared


def _files_in(value: Any) -> list[JSON]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, dict) and item.keys() <= _FILE_KEYS]


def _has_style(encoding: JSON) -> bool:
    return "style" in encoding or "explode" in encoding


def _form_pairs(name: str, value: Any, encoding: JSON, escape: Escape) -> list[tuple[str, str]]:
    """Write one field of a form. Unless a style is named, an object goes as JSON."""
    if value is None:
        return []
    is_whole = isinstance(value, dict) or is_json(str(encoding.get("contentType", "")))
    if is_whole and not _has_style(encoding):
        value = as_text(value)
    return pairs(name, value, encoding, escape)


def _parts(name: str, value: Any, encoding: JSON, takes_files: bool) -> Iterator[tuple[str, Any]]:
    listed = str(encoding.get("contentType", ""))
    declared = "" if re.search("[*,]", listed) else listed
    items = value if isinstance(value, list) else [value]
    if takes_files and (files := _files_in(value)):
        yield from ((name, _file(name, file, declared)) for file in files)
        items = [item for item in items if item not in files]
        value = items or None
    if not declared and not _has_style(encoding) and any(isinstance(i, dict) for i in items):
        declared = "application/json"
    for key, text in _form_pairs(name, value, encoding, str):
        yield key, (None, text.encode(), declared or None)


def _file(name: str, given: JSON, declared: str) -> tuple[str, bytes, str]:
    """Read a file out of the call's arguments. No path on this machine is ever read."""
    if ("text" in given) == ("base64" in given) or {*map(type, given.values())} != {str}:
        raise ValueError(f"{name}: give the file's content as either text or base64")
    try:
        data = base64.b64decode("".join(given.get("base64", "").split()), validate=True)
    except ValueError:
        raise ValueError(f"{name}: that is no base64; give plain content as text") from None
    data += given.get("text", "").encode()
    filename = given.get("filename") or name
    media_type = given.get("mime_type") or declared or mimetypes.guess_type(filename)[0] or _BYTES
    if not re.fullmatch(r"[\w.+-]+/[\w.+-]+(;[ -~]*)?", media_type, re.ASCII):
        raise ValueError(f"{name}: {media_type!r} is no media type")
    return filename, data, media_type
