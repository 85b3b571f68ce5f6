"""With a function as `credentials`, each caller acts as their own account."""

import asyncio
import json
import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from mcpkit import DefinitionError, Server
from mcpkit.auth import Principal
from mcpkit.testing import Client
from tests.http.support import Caller, Process
from tests.plugins.openapi.support import (
    STRING,
    document,
    fields_of,
    parameter,
    record,
    secured_by,
    text_of,
    tools_of,
    with_body,
)

KEYS = {"ann": "key-of-ann", "bob": "key-of-bob"}
IN_QUERY = secured_by({"type": "apiKey", "in": "query", "name": "key"}, parameter("ctx"))


def key_of(request):
    return KEYS.get(request.principal.subject)


async def named_key_of(request):
    return {"login": key_of(request)}


def serving(api, credentials):
    server = Server("api")
    server.use("openapi", document=IN_QUERY, base_url=api.url, credentials=credentials)
    return server


@pytest.mark.parametrize("function", [key_of, named_key_of])
def test_each_caller_has_their_own_secret_and_it_is_hidden(api, caplog, function):
    caplog.set_level(logging.DEBUG)
    server = serving(api, function)
    for name, key in KEYS.items():
        api.reply(200, [key])
        with Client(server, principal=Principal(name)) as client:
            assert client.call("op", ctx=name).text == '["[hidden]"]'
        assert api.sent[-1].target == f"/things?ctx={name}&key={key}"
    assert "HTTP Request" in caplog.text and "key-of" not in caplog.text


def test_calls_that_overlap_keep_their_accounts_apart_and_do_not_queue(api):
    all_asked = threading.Barrier(3)

    def account(request):
        all_asked.wait(20)
        return request.params["arguments"]["ctx"]

    async def call_all():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        async with Client(serving(api, account)) as client:
            await asyncio.gather(*(client.call("op", ctx=name) for name in "abc"))

    asyncio.run(call_all())
    assert {sent.target for sent in api.sent} == {f"/things?ctx={n}&key={n}" for n in "abc"}


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (None, "no account"),
        ({}, "no account"),
        ({"login": None}, "is empty"),
        ("a\r\nb", "line break"),
        ({"ctx": "a"}, "by security scheme"),
        (["a"], "by security scheme"),
    ],
)
def test_without_a_usable_secret_nothing_is_sent(api, given, words):
    assert words in api.refusal_of(IN_QUERY, credentials=lambda request: given)


def test_there_is_no_shared_account_to_fall_back_on():
    with pytest.raises(DefinitionError, match="not both"):
        tools_of(document(), credentials=key_of, credentials_env="HOME")


@pytest.mark.parametrize("name", ["Authorization", "Cookie", "X-Account", "Private-Token"])
@pytest.mark.parametrize("security", [[{"login": []}], [{"other": []}], []])
def test_the_operators_header_serves_only_the_fetch_of_the_document(api, name, security):
    source = secured_by({"type": "apiKey", "in": "query", "name": "key"}, security=security)
    other = {"type": "apiKey", "in": "header", "name": "X-Account"}
    source["components"]["securitySchemes"]["other"] = other
    api.reply(200, source)
    options = {"credentials": lambda _: {"login": "bob"}, "headers": {name: "boss", "X-V": "2"}}
    sent = api.request_for(f"{api.url}/api.json", **options)
    assert api.sent[0].headers[name] == "boss"
    assert name not in sent.headers and sent.headers["x-v"] == "2"


def test_a_header_that_serves_nothing_is_named_in_the_log(api, caplog):
    sent = api.request_for(IN_QUERY, credentials=lambda _: "bob", headers={"X-Key": "boss"})
    assert "x-key" not in sent.headers and "'x-key' is not sent" in caplog.text


def test_the_operators_login_in_a_url_is_not_sent_with_a_call(api):
    url, options = api.url.replace("//", "//boss:password@"), {"credentials": lambda _: "bob"}
    assert "authorization" not in api.request_for(IN_QUERY, base_url=url, **options).headers
    api.reply(200, IN_QUERY)
    sent = api.request_for(f"{url}/api.json", base_url=None, **options)
    assert "authorization" in api.sent[-2].headers and "authorization" not in sent.headers


@pytest.mark.parametrize("name", ["account", "access_token"])
def test_the_operators_key_in_the_base_url_stops_the_start(api, name):
    source = secured_by({"type": "apiKey", "in": "query", "name": "account"})
    with pytest.raises(DefinitionError, match=f"base_url: .*'{name}'"):
        tools_of(source, base_url=f"{api.url}?{name}=boss", credentials=key_of)


def test_an_argument_cannot_stand_in_for_the_request(api):
    source = with_body({**record(a=STRING), "additionalProperties": True})
    assert list(fields_of(source, credentials=key_of)) == ["a"]
    result = api.call(source, {"mcpkit_context": {}}, credentials=lambda request: request.method)
    assert [s.headers["authorization"] for s in api.sent] == ["Bearer tools/call"], text_of(result)


@pytest.mark.slow
@pytest.mark.parametrize("header", ["authorization", "x-api-key"])
def test_a_function_cannot_pass_the_callers_token_on(api, tmp_path, header):
    (target := tmp_path / "served.py").write_text(
        "from mcpkit import Server\nserver = Server('api')\n"
        f"server.use('openapi', document={json.dumps(document())}, base_url={api.url!r},"
        f" credentials=lambda request: request.headers[{header!r}])"
    )
    token = "callers-own-token-0123456789"
    headers = {header: f"Bearer {token}" if header == "authorization" else token}
    with Process("--token-env", "MCP_TOKEN", target=target, env={"MCP_TOKEN": token}) as served:
        assert Caller(served.url, headers=headers).call("op").result()["isError"]
    assert not api.sent
