"""What the model reads of a response, and the bounds on an exchange."""

import base64
import gzip
import json

import pytest
from jsonschema import validate

from tests.plugins.openapi.support import (
    INTEGER,
    STRING,
    STRINGS,
    Api,
    document,
    parameter,
    record,
    text_of,
    tools_of,
    with_body,
)


@pytest.mark.parametrize(
    ("content_type", "body", "text"),
    [
        (
            "application/json",
            b'{\n "a b": ["\\ud55c\\"", 1.10, 1e999]}',
            '{"a b":["한\\"",1.10,1e999]}',
        ),
        ("application/problem+json", b"\xef\xbb\xbf[ 1 ]", "[1]"),
        ("application/json", b"not  json", "not  json"),
        ("text/plain; charset=euc-kr", "한글".encode("euc-kr"), "한글"),
        ("image/svg+xml", b"<svg/>", "<svg/>"),
        ("application/octet-stream", b"plain", "plain"),
        ("application/json", b"", "HTTP 200 OK"),
    ],
)
def test_text(api, content_type, body, text):
    api.reply(200, body, content_type=content_type)
    assert api.call(document())["content"] == [{"type": "text", "text": text}]


@pytest.mark.parametrize(
    ("content_type", "kind"),
    [("image/png", "image"), ("audio/wav", "audio"), ("application/pdf", "resource")],
)
def test_bytes(api, content_type, kind):
    api.reply(200, b"\x89PNG\xff\0", content_type=content_type)
    (block,) = api.call(document(), credentials="a-long-secret")["content"]
    inner = block.get("resource", block)
    assert (block["type"], inner["mimeType"]) == (kind, content_type)
    assert base64.b64decode(inner.get("data") or inner["blob"]) == b"\x89PNG\xff\0"


def test_an_error_has_the_status_the_message_and_when_to_retry(api):
    api.reply(429, {"message": "Slow down. " * 1000}, retry_after=7)
    result = api.call(document(method="post"))
    text = text_of(result)
    assert result["isError"] and len(text) < 2100 and len(api.sent) == 1
    assert text.startswith('HTTP 429 Too Many Requests: {"message":"Slow down.')
    assert text.endswith("…\nRetry-After: 7")


def test_an_error_page_gives_its_words(api):
    page = b"<style>" + b"a{}" * 2000 + b"</style><h1>Down &amp; out</h1>"
    api.reply(502, page, content_type="text/html")
    assert text_of(api.call(document())) == "HTTP 502 Bad Gateway: Down & out"


def test_paging_reaches_the_model_as_arguments(api):
    link = f'<{api.url}/things?q=a&%24skip=20>; rel="next"'
    api.reply(200, [1], link=link, x_total_count=90, x_ratelimit_limit=5)
    body, notes = api.call(document(parameter("q"), parameter("$skip")), {"q": "a"})["content"]
    assert body["text"] == "[1]"
    assert notes["text"].splitlines() == [
        f"Link: {link}",
        "X-Total-Count: 90",
        "For the next page, repeat this call with skip=20.",
    ]


@pytest.mark.parametrize(
    ("status", "sent", "is_error"),
    [
        (307, [("POST", b"{}"), ("POST", b"{}")], False),
        (303, [("POST", b"{}"), ("GET", b"")], False),
        (302, [("POST", b"{}")], True),
        (301, [("POST", b"{}")], True),
    ],
)
def test_a_write_goes_on_only_where_the_api_says_that_it_did_nothing(api, status, sent, is_error):
    api.reply(status, location="/other")
    assert api.call(with_body(record(a=STRING))).get("isError", False) is is_error
    assert [(each.method, each.body) for each in api.sent] == sent


@pytest.mark.parametrize("method", ["post", "put", "delete"])
@pytest.mark.parametrize(
    ("status", "location", "then"),
    [
        (302, "/elsewhere", None),
        (303, "http://127.0.0.1:9/", None),  # another origin, so it is not followed
        (303, "/users/sign_in?next=/things", (200, {"message": "Who are you?"}, {})),
        (303, "/", (200, b"<form>", {"content-type": "text/html"})),
        (307, "/welcome", (200, b"<form>", {"content-type": "text/html"})),
        (303, "/things/1", (404, b"", {})),
    ],
)
def test_a_write_that_is_sent_elsewhere_does_not_count_as_done(api, method, status, location, then):
    api.reply(status, location=location)
    api.replies.append(then)
    result = api.call(document(method=method))
    assert result.get("isError") and "may not have acted" in text_of(result)


@pytest.mark.parametrize(("location", "is_error"), [("/authors/1", False), ("/login", True)])
def test_a_redirect_that_the_document_promises_is_a_result(api, location, is_error):
    api.reply(302, location=location)
    result = api.call(document(method="post", responses={"302": {"description": "Made."}}))
    assert result.get("isError", False) is is_error and location in text_of(result)


@pytest.mark.parametrize("status", [302, 303])
@pytest.mark.parametrize(
    ("path", "location", "is_error"),
    [
        ("/auth/users", "/auth/login", True),
        ("/auth/users", "/login", True),
        ("/auth/users", "/auth/", True),
        ("/settings/sso", "/login", True),
        ("/login/rules", "/sign-in", True),
        ("/things", "/session/new", True),
        ("/auth/users", "/auth/users/7", False),
        ("/settings/sso", "/settings/sso/", False),
        ("/auth/login", "/oauth/authorize", False),
        ("/users/sign_out/", "/users/sign_in", False),
    ],
)
def test_only_a_login_or_logout_may_lead_to_a_login(api, status, path, location, is_error):
    api.reply(status, location=location)
    result = api.call(document(path=path, method="post", responses={"302": {}}))
    assert result.get("isError", False) is is_error


def test_a_login_on_the_way_is_noticed(api):
    api.reply(303, location="/login")
    api.reply(302, location="/home")
    assert "may not have acted" in text_of(api.call(document(method="post")))


def test_redirects_end(api):
    for _ in range(20):
        api.reply(302, location="/things")
    assert "HTTP 302" in text_of(api.call(document())) and len(api.sent) == 6


def test_a_write_that_is_dropped_is_not_repeated(api):
    api.replies.append(lambda handler: None)
    assert "It may have acted" in text_of(api.call(document(method="delete")))
    assert len(api.sent) == 1


def test_a_slow_trickle_times_out(api):
    api.replies.append(api.trickle)
    assert text_of(api.call(document(), timeout=0.2)) == "The API did not answer within 0.2 s."


def test_a_response_is_bounded_after_it_is_unpacked(api):
    api.reply(200, gzip.compress(b"a" * 5000), content_encoding="gzip")
    assert "over 1,000 bytes" in text_of(api.call(document(), max_bytes=1000))


def test_an_api_that_is_down():
    with Api() as api:
        pass
    text = text_of(api.call(document(method="post")))
    assert text.startswith("The API cannot be reached") and "acted" not in text


def answering(schema):
    return document(responses={"200": {"content": {"application/json": {"schema": schema}}}})


def test_there_is_no_output_schema_unless_asked_for(api):
    source = answering(record(a=INTEGER))
    assert "outputSchema" not in tools_of(source)["op"]
    assert api.request_for(source).headers["accept"].startswith("application/json")


@pytest.mark.parametrize(
    ("schema", "body", "structured"),
    [
        (record(["a"], a={**INTEGER, "maximum": 0}), {"a": 1, "b": 2}, {"a": 1, "b": 2}),
        (record(["a"], a=INTEGER), {"a": None}, {"a": None}),
        (record(a=INTEGER), {"a": "x"}, {"_unexpected": {"a": "x"}}),
        (record(a=INTEGER), b"", {"_unexpected": "HTTP 200 OK"}),
        (record(a=INTEGER), b'{"b":1e999}', {"b": "1e999"}),
        ({"type": "array", "items": record(a=INTEGER)}, [{"a": 1}], {"result": [{"a": 1}]}),
    ],
)
def test_a_real_response_never_fails_the_output_schema(api, schema, body, structured):
    api.reply(200, body, x_next_page=2)
    result = api.call(answering(schema), output_schemas=True)
    assert result["structuredContent"] == {**structured, "_headers": "X-Next-Page: 2"}
    published = tools_of(answering(schema), output_schemas=True)["op"]["outputSchema"]
    validate(result["structuredContent"], published)
    assert "integer" in json.dumps(published)


@pytest.mark.parametrize("label", ["application/octet-stream", "image/jpg", "image/png"])
def test_an_image_is_known_by_its_first_bytes(api, label):
    api.reply(200, b"\xff\xd8\xff\xe0\0", content_type=label)
    (block,) = api.call(document())["content"]
    assert (block["type"], block["mimeType"]) == ("image", "image/jpeg")


@pytest.mark.parametrize("headers", [{}, {"content_type": "text/plain; charset=hex"}])
def test_an_error_in_an_unknown_encoding_keeps_its_message(api, headers):
    api.reply(400, b"No such caf\xe9", **headers)
    assert text_of(api.call(document())) == "HTTP 400 Bad Request: No such caf\ufffd"


def test_what_a_further_call_needs_reaches_the_model(api):
    link = '</things?after=1&after=2>; rel="next"'
    api.reply(200, [], x_next_token="t", operation_location="/jobs/1", link=link)
    _, notes = api.call(document(parameter("after", schema=STRINGS)))["content"]
    assert notes["text"].splitlines() == [
        *["X-Next-Token: t", "Operation-Location: /jobs/1", f"Link: {link}"],
        'For the next page, repeat this call with after=["1", "2"].',
    ]


def test_a_response_that_is_packed_twice_is_not_unpacked(api):
    api.reply(200, gzip.compress(gzip.compress(b"a" * 5000)), content_encoding="gzip, gzip")
    result = api.call(document())
    assert result.get("isError") and "gzip, gzip" in text_of(result)
