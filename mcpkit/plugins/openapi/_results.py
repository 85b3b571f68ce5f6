"""From the API's response to what the model reads."""

from __future__ import annotations

import html
import json
import re
from contextlib import suppress

import httpx

from mcpkit import Audio, Content, EmbeddedResource, Image, Result
from mcpkit.plugins.openapi._arguments import Arguments, is_json
from mcpkit.plugins.openapi._credentials import Credentials
from mcpkit.plugins.openapi._output import Output
from mcpkit.plugins.openapi._schemas import shortened

_MAX_ERROR = 2000
#: With their first bytes. Stores often mislabel an image, and a model's API refuses a wrong label.
_IMAGES = {
    "image/png": rb"\x89PNG\r\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
}
_TEXT = re.compile(r"text/|.*(json|xml|yaml|javascript)")
#: The headers that say where more is, or where what was made is, or when to come back.
_TELLING = re.compile(
    r"link|(?:operation-)?location|retry-after|content-range|(?!.*(?:limit|page-?speed)).*"
    r"(?:page|paging|pagination|cursor|total|continuation|has-?more|\bnext\b).*"
)
_STRING_OR_SPACE = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*")|\s+')
#: After a write, these say that it is done.
_DONE_AND_MOVED = (302, 303)


def result_of(
    response: httpx.Response,
    body: bytes,
    arguments: Arguments,
    credentials: Credentials,
    output: Output | None,
) -> Result:
    status = f"HTTP {response.status_code} {httpx.codes.get_reason_phrase(response.status_code)}"
    media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    media_type = next((kind for kind in _IMAGES if re.match(_IMAGES[kind], body)), media_type)
    text = _text_of(response, body, media_type)
    text = text and credentials.hide(text)
    notes = credentials.hide("\n".join(_notes_on(response, arguments)))
    fine = (304,) if response.request.method in ("GET", "HEAD") else _DONE_AND_MOVED
    if not response.is_success and response.status_code not in fine:
        message = _words_of(text or "") if media_type == "text/html" else text
        said = ": ".join(filter(None, [status.strip(), shortened(message, _MAX_ERROR)]))
        return Result(f"{said}\n{notes}".strip(), is_error=True)
    first: str | Content = text or status.strip()
    if text is None:
        first = _attachment(response, credentials.hide_in_bytes(body), media_type, credentials)
    blocks = [first, notes] if notes else [first]
    if output is None:
        return Result(blocks)
    return Result(blocks, structured=output.structured(text or status, notes))


def _text_of(response: httpx.Response, body: bytes, media_type: str) -> str | None:
    """None for what is no text. JSON is put on one line, with every digit kept."""
    if body and (media_type in _IMAGES or media_type.startswith("audio/")):
        return None
    is_text = not body or response.is_error or _TEXT.match(media_type.replace("openxml", ""))
    try:
        text = body.decode(response.encoding or "utf-8", "replace" if is_text else "strict")
    except UnicodeError:
        return None
    except LookupError:  # Python knows the charset's name, but not as one for text
        text = body.decode(errors="replace")
    text = text.removeprefix("\ufeff")
    if is_json(media_type):
        with suppress(ValueError, RecursionError):
            json.loads(text)
            return _STRING_OR_SPACE.sub(_unescaped, text)
    return text if is_text or "\0" not in text else None


def _unescaped(found: re.Match[str]) -> str:
    """A model reads 한글 better than its six-character escapes."""
    string = found[1] or ""
    return json.dumps(json.loads(string), ensure_ascii=False) if "\\" in string else string


def _words_of(page: str) -> str:
    shown = re.sub(r"(?is)<(script|style)\b.*?(</\1>|$)|<[^<>]*>", " ", page[:100_000])
    return " ".join(html.unescape(shown).split())


def _attachment(
    response: httpx.Response, data: bytes, media_type: str, credentials: Credentials
) -> Content:
    if media_type in _IMAGES:
        with suppress(ValueError):  # an API may call anything an image
            return Image(data, media_type)
    if media_type.startswith("audio/"):
        return Audio(data, media_type)
    uri = credentials.hide("api://" + response.url.raw_path.decode().partition("?")[0])
    return EmbeddedResource(uri, data, media_type or "application/octet-stream")


def _notes_on(response: httpx.Response, arguments: Arguments) -> list[str]:
    wants_all = response.request.method in ("HEAD", "OPTIONS")  # they have nothing else to give
    notes = [
        f"{name.title()}: {value}"
        for name, value in response.headers.items()
        if _TELLING.fullmatch(name) or (wants_all and name != "set-cookie")
    ]
    with suppress(KeyError, httpx.InvalidURL):
        if changes := _changes(response.url, response.links["next"]["url"], arguments):
            notes.append(f"For the next page, repeat this call with {changes}.")
    return notes


def _changes(url: httpx.URL, link: str, arguments: Arguments) -> str:
    """A model cannot follow a link, but it can give the arguments that the link stands for."""
    onward, changes = url.join(link).params, []
    for name, argument in arguments.by_name.items():
        values = onward.get_list(argument.name) if argument.place == "query" else []
        if values and values != url.params.get_list(argument.name):
            shown = json.dumps(values, ensure_ascii=False) if len(values) > 1 else values[0]
            changes.append(f"{name}={shown}")
    return ", ".join(changes)
