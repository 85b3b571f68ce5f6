"""Credentials go where the document says, and nowhere else."""

import json
import logging
from urllib.parse import quote

import pytest

from mcpkit import DefinitionError
from tests.http.support import Caller, Process
from tests.plugins.openapi.support import (
    STRING,
    Api,
    document,
    fields_of,
    parameter,
    record,
    secured_by,
    text_of,
    tools_of,
    with_body,
)

pytestmark = pytest.mark.slow

SECRET = "s3cr3t/+=key"
SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "oauth": {"type": "oauth2"},
    "basic": {"type": "http", "scheme": "Basic"},
    "header": {"type": "apiKey", "in": "header", "name": "X-Key"},
    "query": {"type": "apiKey", "in": "query", "name": "key"},
    "cookie": {"type": "apiKey", "in": "cookie", "name": "sid"},
}
EVERYWHERE = dict.fromkeys(["bearer", "header", "query", "cookie"], SECRET)


def secured(*names, parameters=(), **fields):
    root = {"components": {"securitySchemes": {name: SCHEMES[name] for name in names}}}
    return document(*parameters, root={**root, "security": [dict.fromkeys(names, ())]}, **fields)


@pytest.mark.parametrize(
    ("scheme", "secret", "header", "value"),
    [
        ("bearer", SECRET, "authorization", f"Bearer {SECRET}"),
        ("oauth", f"Bearer {SECRET}\n", "authorization", f"Bearer {SECRET}"),
        ("basic", "user:pass", "authorization", "Basic dXNlcjpwYXNz"),
        ("header", SECRET, "x-key", SECRET),
        ("cookie", SECRET, "cookie", f"sid={SECRET}"),
    ],
)
def test_each_scheme(api, monkeypatch, scheme, secret, header, value):
    monkeypatch.setenv("API_KEY", secret)
    for options in (
        {"credentials": secret},
        {"credentials": {scheme: secret}},
        {"credentials": f"{scheme}={secret}"},
        {"credentials_env": "API_KEY"},
        {"credentials_env": f"{scheme}=API_KEY"},
    ):
        assert api.request_for(secured(scheme), **options).headers[header] == value


def test_a_secret_may_hold_any_sign(api):
    for secret in ("{a,b=c}", "header=a,b"):
        sent = api.request_for(secured("header"), credentials={"header": secret})
        assert sent.headers["x-key"] == secret
    assert api.request_for(secured("header"), credentials="{a,b}").headers["x-key"] == "{a,b}"
    assert api.request_for(secured("header"), credentials="header=a,b").headers["x-key"] == "a,b"


def test_a_document_without_schemes_gets_a_bearer_token(api):
    assert api.request_for(document(), credentials="abc").headers["authorization"] == "Bearer abc"


@pytest.mark.parametrize(
    ("security", "sent"),
    [
        ([], set()),
        ([{}, {"header": []}], {"x-key"}),
        ([{"header": [], "query": []}, {"bearer": []}], {"authorization"}),
    ],
)
def test_an_operation_gets_the_first_set_that_is_whole(api, security, sent):
    source = secured("bearer", "header", "query", security=security)
    headers = api.request_for(source, credentials={"bearer": "a", "header": "b"}).headers
    assert {name for name in ("x-key", "authorization") if name in headers} == sent


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"credentials": SECRET}, "several security schemes.*bearer, query"),
        ({"credentials": {"barer": SECRET}}, "'barer' is no parameter"),
        ({"credentials": {"query": f"{SECRET}\nmore"}}, "line break"),
        ({"credentials_env": "query=NOT_SET"}, "NOT_SET is not set"),
        ({"credentials_env": {"query": SECRET}}, "is not set"),
        ({"credentials_env": SECRET}, "several security schemes"),
        ({"credentials_env": "barer=HOME"}, "'barer' is no parameter"),
    ],
)
def test_mistakes_are_named_without_the_secret(options, words):
    with pytest.raises(DefinitionError, match=words) as raised:
        tools_of(secured("bearer", "query"), **options)
    assert SECRET[:6] not in str(raised.value)


def test_a_credential_is_no_argument(api):
    token = parameter("token", description="Authentication token.", required=True)
    parameters = [parameter("key"), parameter("x-key", "header"), parameter("sig"), token]
    source = secured(
        "header", "query", parameters=[*parameters, parameter("q", schema={"type": "object"})]
    )
    options = {"credentials": {"header": "a", "query": "b", "sig": "c"}}
    assert list(fields_of(source, **options)) == ["q"]
    assert "another parameter" in api.refusal_of(source, {"q": {"key": "mine"}}, **options)
    assert api.request_for(source, **options).target == "/things?sig=c&key=b"


@pytest.mark.parametrize("status", [200, 401])
def test_a_secret_is_in_no_result_and_no_log(api, caplog, status):
    caplog.set_level(logging.DEBUG)
    escaped = json.dumps([SECRET, "x" * 1985 + SECRET]).replace("/", "\\/").encode()
    link = f'</things?key={quote(SECRET, "")}&page=2>; rel="next"'
    api.reply(status, escaped, content_type="application/json", link=link)
    result = api.call(secured(*EVERYWHERE), credentials=EVERYWHERE)
    assert api.sent[0].target == f"/things?key={quote(SECRET, '')}"
    assert "[hidden]" in text_of(result) and "HTTP Request" in caplog.text
    assert SECRET[:5] not in json.dumps(result) + caplog.text


def test_no_redirect_carries_a_credential_to_another_host(api):
    with Api() as other:
        api.reply(301, location="/moved")
        api.reply(302, location=f"{other.url}/file")
        other.reply(302, location=f"{other.url}/again")
        options = {"credentials": EVERYWHERE, "headers": {"X-Other": SECRET}}
        api.request_for(secured(*EVERYWHERE), **options)
        assert api.sent[1].headers["x-key"] == SECRET
        assert [sent.target for sent in other.sent] == ["/file", "/again"]
        assert all(SECRET not in str(sent.headers) for sent in other.sent)

        api.reply(302, location=f"{other.url}/?key={quote(SECRET, '')}")
        assert api.call(secured(*EVERYWHERE), **options)["isError"]
        api.reply(307, location=other.url)
        assert api.call(secured(*EVERYWHERE, method="post"), **options)["isError"]
        assert len(other.sent) == 2


def test_one_callers_cookie_is_not_sent_for_the_next(api):
    api.reply(set_cookie="session=first")
    with api.client(document()) as client:
        client.call("op")
        client.call("op")
    assert "cookie" not in api.sent[1].headers


def test_the_callers_token_is_not_passed_on(api, tmp_path):
    (path := tmp_path / "api.json").write_text(json.dumps(secured("bearer")))
    options = ["--option", f"document={path}", "--option", f"base_url={api.url}"]
    words = ["--plugin", "openapi", *options, "--token-env", "MCP_TOKEN"]
    with Process(*words, env={"MCP_TOKEN": "callers-own-token-0123456789"}) as served:
        assert Caller(served.url, token="callers-own-token-0123456789").call("op").status == 200
    assert "callers-own" not in str(api.sent[0].headers)


def test_a_secret_parameter_does_not_fill_its_namesakes(api):
    source = with_body(record(key=STRING), "application/json", parameter("key"), path="/{key}")
    sent = api.request_for(source, {"key": "a", "body_key": "b"}, credentials={"key": "secret"})
    assert (sent.target, sent.body) == ("/a?key=secret", b'{"key":"b"}')


def test_parameters_are_named_in_text_as_schemes_are(api, monkeypatch):
    monkeypatch.setenv("APP_ID", "1")
    monkeypatch.setenv("APP_KEY", "2")
    source = document(parameter("id"), parameter("key"))
    sent = api.request_for(source, credentials_env="id=APP_ID,key=APP_KEY")
    assert sent.target == "/things?id=1&key=2"
    sent = api.request_for(source, credentials="key=a=b")
    assert sent.target == "/things?key=a%3Db" and "authorization" not in sent.headers


@pytest.mark.parametrize("security", [[], [{"bearer": []}], [{"query": []}]])
def test_a_scheme_that_an_operation_lists_as_a_parameter_is_sent_once(api, security):
    listed = [parameter("key", required=True)]
    source = secured("bearer", "query", parameters=listed, security=security)
    assert api.request_for(source, credentials={"query": "a"}).target == "/things?key=a"


@pytest.mark.parametrize("name", ["digest", "Digest", "negotiate", "NTLM", "SCRAM-SHA-256"])
def test_a_scheme_that_must_not_send_its_password_is_refused(name):
    source = secured_by({"type": "http", "scheme": name})
    assert list(tools_of(source)) == ["op"]
    with pytest.raises(DefinitionError, match=f"(?i)'login' is {name}"):
        tools_of(source, credentials="ann:made-up")


@pytest.mark.parametrize(
    ("source", "options", "sent"),
    [
        (secured("bearer"), {}, "Basic dXNlcjpwYXNz"),
        (secured("header"), {"credentials": "a"}, "Basic dXNlcjpwYXNz"),
        (secured("bearer"), {"credentials": "a"}, "Bearer a"),
        (secured("bearer", security=[]), {"credentials": "a"}, None),
        (document(), {"credentials": lambda request: "a"}, "Bearer a"),
        (document(), {"headers": {"Authorization": "token a"}}, "token a"),
    ],
)
def test_a_login_in_the_url_gives_way_to_a_token(api, source, options, sent):
    api.reply(307, location=api.url.replace("//", "//another:login@"))
    api.request_for(source, base_url=api.url.replace("//", "//user:pass@"), **options)
    assert [each.headers["authorization"] for each in api.sent] == [sent, sent]
