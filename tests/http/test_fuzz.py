"""Whatever the headers hold, there is an answer and it is no 5xx. FUZZ_EXAMPLES sets the count."""

import json
import os
from base64 import urlsafe_b64encode

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.http.issuer import Issuer
from tests.http.support import HANDSHAKE, Caller, Process
from tests.wire import REVISIONS, stateless_meta

pytestmark = pytest.mark.slow

seeded = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 150)),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
#: What HTTP allows in a header. Anything else stops at uvicorn's parser.
noise = st.text(st.characters(min_codepoint=32, max_codepoint=255, exclude_characters="\x7f"))
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8) | st.floats(-9, 9),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=6,
)
LIKELY = {
    "accept": ["*/*", "application/json", "text/event-stream", "text/html"],
    "host": ["localhost", "[::1", "localhost:99999999", "[::1%25x]"],
    "origin": ["http://localhost", "http://[", "http://localhost:x"],
    "access-control-request-headers": ["a, b"],
    "last-event-id": ["1"],
    "mcp-protocol-version": REVISIONS,
    "mcp-method": ["tools/call", "initialize"],
    "mcp-name": ["route", "=?base64??=", "=?base64?=", "=?base64?/w==?="],
    "mcp-param-region": ["eu"],
    "mcp-param-shard": ["1", "1.0", "²", "9" * 5000],
}
headers = st.lists(
    st.one_of(
        st.tuples(st.just(name), st.sampled_from(likely) | noise) for name, likely in LIKELY.items()
    ),
    max_size=4,
).map(dict)


@pytest.fixture(scope="module")
def guarded():
    with Issuer() as issuer, Process(*issuer.flags) as process:
        process.token = issuer.token()
        yield process


def spliced(data, text):
    start = data.draw(st.integers(0, len(text)))
    return text[:start] + data.draw(noise) + text[data.draw(st.integers(start, len(text))) :]


@seeded
@given(headers, st.sampled_from(["POST", "POST", "POST", "GET", "DELETE", "OPTIONS"]), values)
def test_headers(served, headers, verb, shard):
    arguments = {"region": "eu", "shard": shard}
    params = {"name": "route", "arguments": arguments, "_meta": stateless_meta()}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    usual = {"mcp-method": "tools/call", "mcp-name": "route", "mcp-param-region": "eu"}
    response = Caller(served.url, headers=usual).http(verb, body, headers)
    assert response.status in (200, 204, 400, 403, 405)
    assert response.status != 200 or response.result()


@seeded
@given(st.data(), values, values)
def test_session_ids(served, data, capabilities, about):
    caller = Caller(served.url, HANDSHAKE)
    greeting = caller.request("initialize", {"capabilities": capabilities, "clientInfo": about})
    session = greeting.headers["mcp-session-id"]
    assert caller.request("ping", headers={"mcp-session-id": session}).result() == {}
    changed = spliced(data, session)
    status = caller.request("ping", headers={"mcp-session-id": changed}).status
    assert status == (200 if changed.strip(" ") == session else 404)


@seeded
@given(st.data(), st.sampled_from(["alg", "kid", "crit", "b64", "typ"]), values)
def test_bearer_tokens(guarded, data, field, value):
    _, claims, signature = guarded.token.split(".")
    head = urlsafe_b64encode(json.dumps({"alg": "ES256", field: value}).encode()).decode()
    for token in (f"{head.rstrip('=')}.{claims}.{signature}", spliced(data, claims) + "."):
        assert Caller(guarded.url, token=token).call("whoami").status == 401
