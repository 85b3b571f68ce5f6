"""From the API's response to what the model reads."""

import html
import json
import re
from contextlib import suppress

import httpx

from mcpkit import Audio, Content, EmbeddedResource, Image, Result
from mcpkit.plugins.openapi._arguments import Arguments, is_json
from mcpkit.plugins.openapi._operations import Operation
from mcpkit.plugins.openapi._output import Output
from mcpkit.plugins.openapi._redacting import Redactor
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
_LOGIN = re.compile(r"(?i)(?<![a-z])((log|sign)[-_]?[io]n|sso|saml|o?auth(orize)?)(?![a-z])")
_DOUBT = (
    "It was redirected, perhaps to a login, and may not have acted. Check before you repeat it."
)


def result_of(
    response: httpx.Response,
    body: bytes,
    operation: Operation,
    arguments: Arguments,
    redactor: Redactor,
    output: Output | None,
) -> Result:
    status = f"HTTP {response.status_code} {httpx.codes.get_reason_phrase(response.status_code)}"
    media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    media_type = next((kind for kind in _IMAGES if re.match(_IMAGES[kind], body)), media_type)
    text = _text_of(response, body, media_type)
    text = text and redactor.hide(text)
    notes = redactor.hide("\n".join(_notes_on(response, arguments)))
    doubt = _DOUBT if _is_in_doubt(operation, response, media_type) else ""
    # A write's redirect that is not in doubt is its result.
    fine = (304,) if operation.only_reads else (302, 303) if "location" in response.headers else ()
    if doubt or not (response.is_success or response.status_code in fine):
        message = _words_of(text or "") if media_type == "text/html" else text
        said = ": ".join(filter(None, [status.strip(), shortened(message, _MAX_ERROR)]))
        return Result("\n".join(filter(None, [said, notes, doubt])), is_error=True)
    first: str | Content = text or status.strip()
    if text is None:
        first = _attachment(response, body, media_type, redactor)
    blocks = [first, notes] if notes else [first]
    if output is None:
        return Result(blocks)
    return Result(blocks, structured=output.structured(text or status, notes))


def _is_in_doubt(operation: Operation, response: httpx.Response, media_type: str) -> bool:
    """Tell whether a write was redirected in a way that does not show whether it was done."""
    if operation.only_reads or not (response.history or response.has_redirect_location):
        return False
    first = (response.history or [response])[0]
    last = response.headers["location"] if response.has_redirect_location else response.url.path
    if _LOGIN.search(last.partition("?")[0]) and not _LOGIN.search(first.url.path):
        return True
    if response.has_redirect_location:
        return str(response.status_code) not in (operation.fields.get("responses") or ())
    was_lost = response.is_error and response.request.method != operation.method
    return was_lost or (response.is_success and media_type == "text/html")


def _text_of(response: httpx.Response, body: bytes, media_type: str) -> str | None:
    """Decode the body, or give None if it is no text. JSON goes on one line, with every digit."""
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
    """Undo a string's escapes: a model reads 한글 better than six characters for each letter."""
    string = found[1] or ""
    return json.dumps(json.loads(string), ensure_ascii=False) if "\\" in string else string


def _words_of(page: str) -> str:
    shown = re.sub(r"(?is)<(script|style)\b.*?(</\1>|$)|<[^<>]*>", " ", page[:100_000])
    return " ".join(html.unescape(shown).split())


def _attachment(
    response: httpx.Response, body: bytes, media_type: str, redactor: Redactor
) -> Content:
    data = redactor.hide(body.decode(errors="surrogateescape")).encode(errors="surrogateescape")
    if media_type in _IMAGES:
        with suppress(ValueError):  # an API may call anything an image
            return Image(data, media_type)
    if media_type.startswith("audio/"):
        return Audio(data, media_type)
    uri = redactor.hide("api://" + response.url.raw_path.decode().partition("?")[0])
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
    """Name the arguments that a link stands for, since a model cannot follow it."""
    onward, changes = url.join(link).params, []
    for name, argument in arguments.by_name.items():
        values = onward.get_list(argument.name) if argument.place == "query" else []
        if values and values != url.params.get_list(argument.name):
            shown = json.dumps(values, ensure_ascii=False) if len(values) > 1 else values[0]
            changes.append(f"{name}={shown}")
    return ", ".join(changes)
