"""Translating Swagger 2.0 into the terms of OpenAPI 3."""

from urllib.parse import urlsplit

from mcpkit.plugins.openapi._document import JSON, Document, is_true

FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
#: The style for each `collectionFormat`. OpenAPI 3 has no `tabDelimited`, so that name is ours.
_STYLES = {"ssv": "spaceDelimited", "pipes": "pipeDelimited", "tsv": "tabDelimited"}


def as_openapi_3(parameters: list[JSON], consumes: list[str]) -> tuple[list[JSON], JSON]:
    """Split Swagger's parameters into OpenAPI 3's parameters and request body."""
    kept = [_with_schema(p) for p in parameters if p["in"] not in ("body", "formData")]
    if fields := {p["name"]: p for p in parameters if p["in"] == "formData"}:
        has_file = any(field.get("type") == "file" for field in fields.values())
        is_multipart = has_file or (MULTIPART in consumes and FORM not in consumes)
        required = [name for name, field in fields.items() if is_true(field.get("required"))]
        form = {
            "schema": {"type": "object", "properties": fields, "required": required},
            "encoding": {name: _style_of(field) for name, field in fields.items()},
        }
        return kept, {"content": {MULTIPART if is_multipart else FORM: form}, "required": True}
    for body in (p for p in parameters if p["in"] == "body"):
        content = dict.fromkeys(consumes or ["application/json"], body)
        return kept, {**body, "content": content}
    return kept, {}


def _with_schema(parameter: JSON) -> JSON:
    """Give a parameter a schema, whose keywords Swagger writes in the parameter itself."""
    return {"schema": {"type": "string", **parameter}, **parameter, **_style_of(parameter)}


def _style_of(parameter: JSON) -> JSON:
    if parameter.get("type") != "array":
        return {}
    written = parameter.get("collectionFormat", "csv")
    style = {"style": _STYLES[written]} if written in _STYLES else {}
    return {**style, "explode": written == "multi"}


def server_of(document: Document, schemes: list[str]) -> str:
    origin, root = urlsplit(document.url), document.root
    written, _, host = str(root.get("host") or origin.netloc).rpartition("//")
    schemes = [written.rstrip(":")] if written else schemes or [origin.scheme or "https"]
    if "https" not in schemes or (origin.scheme in schemes and "host" not in root):
        scheme = origin.scheme if origin.scheme in schemes else schemes[0]
    else:
        scheme = "https"
    return f"{scheme}://{host.rstrip('/')}/{str(root.get('basePath') or '').lstrip('/')}"
