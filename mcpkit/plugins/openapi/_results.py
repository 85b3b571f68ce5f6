"""Turning the API's response into the result that the model reads."""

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
#: The first bytes of each image type. APIs often mislabel an image, and a model's provider refuses
#: a wrong label.
_IMAGES = {
    "image/png": rb"\x89PNG\r\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
}
_TEXT = re.compile(r"text/|.*(json|xml|yaml|javascript)")
#: Matches the headers that the model needs: about pages, a new resource's URL, or when to retry.
_USEFUL_HEADER = re.compile(
    r"link|(?:operation-)?location|retry-after|content-range|(?!.*(?:limit|page-?speed)).*"
    r"(?:page|paging|pagination|cursor|total|continuation|has-?more|\bnext\b).*"
)
_STRING_OR_SPACE = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*")|\s+')
_LOGIN_PAGE = re.compile(
    r"(?i)(?<![a-z])((log|sign)[-_]?[io]n|sessions?/new|sso|saml|o?auth(orize)?)(?![a-z])"
)
#: The path of an operation that is itself the login or logout, and so may lead to a login page.
_LOGS_IN_OR_OUT = re.compile(r"(?i)[^{]*/(log|sign)[-_]?(in|on|out|off)(\.\w+)?/?")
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
    # A write's redirect counts as success, unless it leaves the outcome in doubt.
    accepted = (
        (304,) if operation.only_reads else (302, 303) if "location" in response.headers else ()
    )
    if doubt or not (response.is_success or response.status_code in accepted):
        message = _visible_text(text or "") if media_type == "text/html" else text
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
    redirects = [each for each in (*response.history, response) if each.has_redirect_location]
    if any(map(_leads_to_login, redirects)) and not _LOGS_IN_OR_OUT.fullmatch(operation.path):
        return True
    if response.has_redirect_location:
        return str(response.status_code) not in (operation.fields.get("responses") or ())
    was_lost = response.is_error and response.request.method != operation.method
    return was_lost or (response.is_success and media_type == "text/html")


def _leads_to_login(redirect: httpx.Response) -> bool:
    """Tell whether a redirect leads to a login page.

    What both URLs begin with does not count, so `/auth/users` may lead to `/auth/users/7`.
    """
    urls = redirect.url, redirect.url.join(redirect.headers["location"])
    source, target = (f"{url.host}{url.path}".rstrip("/").split("/") for url in urls)
    while source and len(target) > 1 and source[0] == target[0]:
        del source[0], target[0]
    return target != source and bool(_LOGIN_PAGE.search("/".join(target)))


def _text_of(response: httpx.Response, body: bytes, media_type: str) -> str | None:
    """Decode the body, or give None if it is not text. JSON loses its spaces, but no digits."""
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
    """Drop whitespace, or unescape a JSON string: a model reads 한글 better than its escapes."""
    string = found[1] or ""
    return json.dumps(json.loads(string), ensure_ascii=False) if "\\" in string else string


def _visible_text(page: str) -> str:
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
    wants_all = response.request.method in ("HEAD", "OPTIONS")  # these have only headers to show
    notes = [
        f"{name.title()}: {value}"
        for name, value in response.headers.items()
        if _USEFUL_HEADER.fullmatch(name) or (wants_all and name != "set-cookie")
    ]
    with suppress(KeyError, httpx.InvalidURL):
        if changes := _arguments_for_link(response.url, response.links["next"]["url"], arguments):
            notes.append(f"For the next page, repeat this call with {changes}.")
    return notes


def _arguments_for_link(url: httpx.URL, link: str, arguments: Arguments) -> str:
    """Translate a link to the next page into arguments, since a model cannot follow a link."""
    linked, changes = url.join(link).params, []
    for name, argument in arguments.by_name.items():
        values = linked.get_list(argument.name) if argument.place == "query" else []
        if values and values != url.params.get_list(argument.name):
            shown = json.dumps(values, ensure_ascii=False) if len(values) > 1 else values[0]
            changes.append(f"{name}={shown}")
    return ", ".join(changes)
