"""Writing a value in each of OpenAPI's styles. Only a style's own delimiters stay unescaped."""

import json
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote

from mcpkit.plugins.openapi._document import JSON, is_true

Escape = Callable[[str], str]

_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}


def escaped(text: str) -> str:
    return quote(text, safe="")


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def pairs(name: str, value: Any, encoding: JSON, escape: Escape) -> list[tuple[str, str]]:
    """Write a value as pairs for a query, a cookie or a form. Only the values are escaped."""
    _refuse_empty(name, value)
    style = encoding.get("style", "form")
    explodes = style in ("form", "cookie")
    if style == "deepObject":
        return [(key, escape(as_text(leaf))) for key, leaf in _leaves(name, value)]
    if isinstance(value, (list, dict)) and is_true(encoding.get("explode", explodes)):
        members = value.items() if isinstance(value, dict) else [(name, value)]
        return [
            (key, escape(as_text(item)))
            for key, member in members
            for item in (_refuse_empty(key, member) if isinstance(member, list) else [member])
        ]
    return [(name, _joined(value, _delimiter(style, escape), None, escape))]


def inline(name: str, value: Any, encoding: JSON, escape: Escape) -> str:
    """Write a value as one string, for a path or a header."""
    _refuse_empty(name, value)
    style, explodes = encoding.get("style", "simple"), is_true(encoding.get("explode"))
    equals = "=" if explodes else None
    if style == "label":
        return "." + _joined(value, "." if explodes else ",", equals, escape)
    if style == "matrix":
        found = pairs(name, value, {"explode": explodes}, escape)
        return "".join(f";{escape(key)}={text}".removesuffix("=") for key, text in found)
    return _joined(value, _delimiter(style, escape), equals, escape)


def _refuse_empty(name: str, value: Any) -> Any:
    """Return a value, but refuse an empty one: it would turn "delete these" into "delete all"."""
    if value in ([], {}):
        raise ValueError(
            f"{name}: an empty list or object cannot be sent here. "
            "The API would act as if it were left out, which for a filter means everything."
        )
    return value


def _delimiter(style: str, escape: Escape) -> str:
    return escape(_DELIMITERS[style]) if style in _DELIMITERS else ","


def _joined(value: Any, delimiter: str, equals: str | None, escape: Escape) -> str:
    if isinstance(value, dict):
        between = equals or delimiter
        return delimiter.join(escape(k) + between + escape(as_text(v)) for k, v in value.items())
    items = value if isinstance(value, list) else [value]
    return delimiter.join(escape(as_text(item)) for item in items)


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Flatten a value into pairs with keys such as `a[b]`, for the style `deepObject`.

    The specification defines one level. Deeper ones are written as Stripe and Rails read them.
    """
    _refuse_empty(name, value)
    if not isinstance(value, (dict, list)):
        yield name, value
    elif isinstance(value, dict):
        for key, member in value.items():
            if "[" in key or "]" in key:
                raise ValueError(f"the key {key!r} cannot have a bracket")
            yield from _leaves(f"{name}[{key}]", member)
    else:
        is_flat = not any(isinstance(item, (dict, list)) for item in value)
        for index, item in enumerate(value):
            yield from _leaves(f"{name}[{'' if is_flat else index}]", item)
