"""With a function as `credentials`, each caller acts as their own account."""

import asyncio
import json
import logging
import threading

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


def test_calls_that_overlap_keep_their_accounts_apart(api):
    all_asked = threading.Barrier(3)

    def account(request):
        all_asked.wait(20)
        return request.params["arguments"]["ctx"]

    async def call_all():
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
