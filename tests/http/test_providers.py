"""Tokens as each provider shapes them, and the scopes that clients are told to ask for."""

import json
import re
from contextlib import contextmanager

import pytest
from fastapi.testclient import TestClient

from mcpkit import DefinitionError, Server
from mcpkit.auth import Auth
from tests.http.issuer import RESOURCE
from tests.http.providers import APP, CLIENT, PROVIDERS
from tests.http.support import Caller, Process

pytestmark = pytest.mark.slow


@contextmanager
def serving(name, *flags, audience=None):
    """Give the server, and a function from a kind of token to a caller who holds one."""
    provider = PROVIDERS[name]
    flags = ("--audience", audience or provider.audience, *flags)
    with provider.issuer() as issuer, Process(*issuer.flags, *flags) as served:

        def caller(kind, **changed):
            return Caller(served.url, token=provider.token(issuer, kind, **changed))

        yield served, caller


def asked_for(response, status):
    assert response.status == status
    found = re.search(r'\bscope="(.*?)"', response.headers["www-authenticate"])
    return found[1].split() if found else []


def first_asked_for(served):
    """The challenge and the metadata must agree."""
    stranger = Caller(served.url)
    scopes = asked_for(stranger.call("whoami"), 401)
    metadata = json.loads(stranger.http("GET", path="/.well-known/oauth-protected-resource").body)
    assert metadata.get("scopes_supported", []) == scopes
    return scopes


@pytest.mark.parametrize("name", PROVIDERS)
def test_access_tokens_are_accepted_and_no_other_kind_is(name):
    provider = PROVIDERS[name]
    expected = dict.fromkeys(provider.access_tokens, 200) | dict.fromkeys(
        provider.other_tokens, 401
    )
    with serving(name) as (served, caller):
        assert {kind: caller(kind).call("whoami").status for kind in expected} == expected
        for kind in provider.access_tokens:
            assert caller(kind, aud="https://other.example.com").call("whoami").status == 401
        served.stop()
        assert ("code_challenge_methods_supported" in served.log) != provider.lists_pkce


def test_entra_is_asked_for_long_scopes_and_grants_short_ones():
    flags = "--scope", "read", "--advertised-scope", f"api://{APP}/{{scope}}"
    with serving("Entra v2", *flags) as (served, caller):
        assert first_asked_for(served) == [f"api://{APP}/read"]
        assert caller("user").call("whoami").text() == "first ['read']"
        refused = caller("user", scp="read openid offline_access").call("erase", line="no")
        assert asked_for(refused, 403) == [f"api://{APP}/read", f"api://{APP}/write", "openid"]
        assert caller("user", scp="read write").call("erase", line="yes").text() == "erased"
        assert asked_for(caller("application").call("whoami"), 403) == [f"api://{APP}/read"]


def test_entras_roles_as_scopes():
    flags = "--scope-claim", "roles", "--advertised-scope", f"api://{APP}/.default"
    with serving("Entra v2", *flags) as (_, caller):
        assert caller("application").call("erase", line="yes").text() == "erased"
        refused = caller("user", scp="write", roles=["read"]).call("erase", line="no")
        assert asked_for(refused, 403) == [f"api://{APP}/.default"]
        assert caller("ID without a nonce").call("erase", line="no").status == 401
        assert caller("application", roles=[["read"]]).call("whoami").status == 401


def test_cognitos_long_scopes_count_under_their_short_names():
    flags = "--scope", "read", "--advertised-scope", f"{RESOURCE}/{{scope}}"
    with serving("Cognito", *flags) as (served, caller):
        assert first_asked_for(served) == [f"{RESOURCE}/read"]
        assert caller("machine").call("whoami").text() == f"{CLIENT} ['{RESOURCE}/read', 'read']"
        held = ["aws.cognito.signin.user.admin", "https://b.example.com/write", f"{RESOURCE}/read"]
        refused = caller("user", scope=" ".join(held)).call("erase", line="no")
        assert asked_for(refused, 403) == [*held, f"{RESOURCE}/write"]
        for kind in ("user", "bound"):
            assert caller(kind, client_id="another").call("whoami").status == 401


def test_cognito_without_an_audience_takes_only_bound_tokens():
    with serving("Cognito", audience=RESOURCE) as (_, caller):
        assert caller("bound").call("whoami").status == 200
        assert caller("user").call("whoami").status == 401


@pytest.mark.parametrize(
    ("name", "claim", "changed", "scopes"),
    [
        ("Auth0", "permissions", {}, ["read"]),
        ("Auth0", "https://example.com/roles", {"https://example.com/roles": ["a"]}, ["a"]),
        ("Keycloak", "realm_access.roles", {}, ["offline_access", "write"]),
        ("Keycloak", "resource_access.mcp.example.com.roles", {}, ["admin"]),
        ("Keycloak", "realm_access.roles", {"realm_access": None}, []),
    ],
)
def test_the_named_claim_alone_gives_the_scopes(name, claim, changed, scopes):
    with serving(name, "--scope-claim", claim) as (_, caller):
        assert caller("user", **changed).call("whoami").text().endswith(f" {scopes}")


@pytest.mark.parametrize(
    ("advertised", "required", "first", "for_the_tool"),
    [
        ("api://A/.default", [], ["api://A/.default"], ["api://A/.default"]),
        ("api://A/{scope}", [], ["api://A/.default"], ["api://A/write"]),
        ("notes/{scope}", [], [], ["notes/write"]),
        ("mcp offline_access", ["openid"], ["mcp", "openid"], ["mcp", "openid"]),
        ("{scope}", ["offline_access", "read"], ["read"], ["read", "write"]),
    ],
)
def test_what_is_advertised(issuer, advertised, required, first, for_the_tool):
    flags = ["--advertised-scope", advertised, *(f"--scope={scope}" for scope in required)]
    with Process(*issuer.flags, *flags) as served:
        assert first_asked_for(served) == first
        token = issuer.token(scope=required)
        refused = Caller(served.url, token=token).call("erase", line="no")
        assert asked_for(refused, 403) == for_the_tool
        assert ("has no scope to name" in served.whole_log(token)) == (not first)


def test_a_403_leaves_out_offline_access(issuer, era):
    with Process(*issuer.flags) as served:
        assert first_asked_for(served) == []
        caller = Caller(served.url, era, token=issuer.token(scope="openid offline_access read"))
        assert asked_for(caller.greet().call("erase", line="no"), 403) == [
            "openid",
            "read",
            "write",
        ]


def test_offline_access_is_not_required_since_no_client_is_told_to_ask(issuer):
    with Process(*issuer.flags, "--scope", "read", "--scope", "offline_access") as served:
        token = issuer.token(scope=first_asked_for(served))
        assert Caller(served.url, token=token).call("whoami").status == 200
        assert "offline_access is neither" in served.whole_log(token)


def statuses_with(auth, tokens):
    server, ping = Server("guarded", auth=auth), {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    with TestClient(server.asgi(), base_url="http://localhost") as client:
        headers = ({"authorization": f"Bearer {token}"} for token in tokens)
        return [client.post("/mcp", json=ping, headers=each).status_code for each in headers]


@pytest.mark.parametrize(
    ("name", "claim", "audiences"),
    [("Entra v1", "aud", [APP, f"api://{APP}"]), ("Cognito", "client_id", (CLIENT, "another"))],
)
def test_several_audiences(name, claim, audiences):
    provider = PROVIDERS[name]
    with provider.issuer() as issuer:
        auth = Auth(issuer=issuer.url, resource=RESOURCE, audience=audiences)
        tokens = [provider.token(issuer, "user", **{claim: each}) for each in (*audiences, "third")]
        assert statuses_with(auth, tokens) == [200, 200, 401]


@pytest.mark.parametrize("audience", [7, [7], [APP, None], [APP, ""], b"APP"])
def test_an_audience_that_is_no_text_stops_the_start(audience):
    with pytest.raises(DefinitionError, match="audience"):
        Auth(issuer="https://login.example.com", resource=RESOURCE, audience=audience)
