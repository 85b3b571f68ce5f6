"""Tokens from an issuer."""

import json
import time

import jwt
import pytest

from mcpkit import DefinitionError
from mcpkit.auth import Auth
from tests.http.issuer import RESOURCE, Issuer, new_key
from tests.http.support import SERVED, Caller, Process, Response, eventually
from tests.wire import cli

pytestmark = pytest.mark.slow

METADATA_PATH = "/.well-known/oauth-protected-resource/mcp"
OPENID_PATH = "/.well-known/openid-configuration"
POINTER = f'resource_metadata="https://mcp.example.com{METADATA_PATH}"'
UNFIT_TOKENS = {
    "expired": lambda issuer: issuer.token(exp=int(time.time()) - 60),
    "never expiring": lambda issuer: issuer.token(exp=None),
    "not yet valid": lambda issuer: issuer.token(nbf=int(time.time()) + 300),
    "other audience": lambda issuer: issuer.token(aud="https://other.example.com/mcp"),
    "part of the audience": lambda issuer: issuer.token(aud="https://mcp.example.com"),
    "no audience": lambda issuer: issuer.token(aud=None),
    "other issuer": lambda issuer: issuer.token(iss="https://other.example.com"),
    "part of the issuer": lambda issuer: issuer.token(iss=issuer.url[:-1]),
    "no subject": lambda issuer: issuer.token(sub=None),
    "unsigned": lambda issuer: jwt.encode(issuer.claims(), None, "none", {"kid": "one"}),
    "signature cut off": lambda issuer: issuer.token().rpartition(".")[0] + ".",
    "symmetric": lambda issuer: jwt.encode(issuer.claims(), "k" * 32, "HS256", {"kid": "one"}),
    "other key": lambda issuer: jwt.encode(issuer.claims(), new_key(), "ES256", {"kid": "one"}),
    "unknown key": lambda issuer: jwt.encode(issuer.claims(), new_key(), "ES256", {"kid": "x"}),
    "key of another kind": lambda issuer: jwt.encode(
        issuer.claims(), new_key(), "ES256", {"kid": "RS256"}
    ),
    "a number as scope": lambda issuer: issuer.token(scope=7),
    "true as scope": lambda issuer: issuer.token(scope=True),
    "an object as scope": lambda issuer: issuer.token(scope={"read": False}),
    "an object among the scopes": lambda issuer: issuer.token(scope=None, scp=["read", {}]),
    "a number among the scopes": lambda issuer: issuer.token(scope=["read", 7]),
    "an object as subject": lambda issuer: issuer.token(sub={"id": 1}),
    "an object as client": lambda issuer: issuer.token(sub=None, client_id={"id": 1}),
    "a list as issuer": lambda issuer: issuer.token(iss=[issuer.url]),
    "an object as audience": lambda issuer: issuer.token(aud={RESOURCE: 1}),
    "a list among the audiences": lambda issuer: issuer.token(aud=[RESOURCE, []]),
    "only the client as audience": lambda issuer: issuer.token(aud=None, client_id=RESOURCE),
    "a list as expiry": lambda issuer: issuer.token(exp=[1]),
    "infinite expiry": lambda issuer: issuer.token(exp=float("inf")),
    "a word as start": lambda issuer: issuer.token(nbf="now"),
    "a list as claims": lambda issuer: issuer.sign([issuer.claims()]),
    "no JWT": lambda issuer: "not.a-real.token",
}


@pytest.fixture(scope="module")
def trusted():
    with Issuer() as issuer:
        issuer.add_key("RS256", "RS256")
        issuer.add_key("EdDSA", "EdDSA")
        yield issuer


@pytest.fixture(scope="module")
def guarded(trusted):
    with Process(*trusted.flags, "--scope", "read") as process:
        yield process


def whoami(served, token):
    return Caller(served.url, token=token).call("whoami")


@pytest.mark.parametrize("path", [METADATA_PATH, METADATA_PATH.removesuffix("/mcp")])
def test_the_metadata_needs_no_token(guarded, trusted, path):
    assert json.loads(Caller(guarded.url).http("GET", path=path).body) == {
        "resource": RESOURCE,
        "authorization_servers": [trusted.url],
        "scopes_supported": ["read"],
        "bearer_methods_supported": ["header"],
    }


@pytest.mark.parametrize("header", [None, "Bearer", "Basic YTpi"])
@pytest.mark.parametrize("verb", ["POST", "GET", "DELETE"])
def test_no_token_is_401_with_a_pointer_to_the_metadata(guarded, verb, header):
    response = Caller(guarded.url).http(verb, headers={"authorization": header})
    assert response.status == 401
    assert response.headers["www-authenticate"] == f'Bearer scope="read", {POINTER}'


def test_a_token_in_the_query_counts_for_nothing(guarded, trusted):
    path = f"/mcp?access_token={trusted.token()}"
    assert Caller(guarded.url).http("POST", path=path).status == 401


@pytest.mark.parametrize("kind", UNFIT_TOKENS)
def test_an_unfit_token_is_401_runs_nothing_and_is_not_logged(guarded, trusted, kind):
    token = UNFIT_TOKENS[kind](trusted)
    response = Caller(guarded.url, token=token).call("record", line=kind)
    assert response.status == 401
    assert response.headers["www-authenticate"].startswith('Bearer error="invalid_token"')
    assert kind not in guarded.journal and token not in guarded.whole_log(trusted.token())


@pytest.mark.parametrize(
    "claims",
    [
        {},
        {"kid": "RS256"},
        {"kid": "EdDSA"},
        {"aud": ["https://other.example.com", RESOURCE]},
        {"aud": RESOURCE + "/"},
        {"scope": None, "scp": ["read"]},
        {"sub": None, "client_id": "first"},
        {"scope": "", "scp": "read"},
        {"typ": [], "token_use": {}, "events": 7, "nonce": "n"},
    ],
    ids=str,
)
def test_a_fit_token_gives_the_principal(guarded, trusted, claims):
    assert whoami(guarded, trusted.token(**claims)).text() == "first ['read']"


def test_the_resources_host_is_allowed(guarded, trusted):
    caller = Caller(guarded.url, token=trusted.token(), headers={"host": "mcp.example.com"})
    assert caller.call("whoami").status == 200


def test_a_token_without_the_servers_scope_is_403(guarded, trusted):
    response = whoami(guarded, trusted.token(scope="reading"))
    challenge = f'Bearer error="insufficient_scope", scope="read", {POINTER}'
    assert (response.status, response.headers["www-authenticate"]) == (403, challenge)


def test_a_tools_scope_is_asked_for_along_with_those_held(guarded, trusted, era):
    response = Caller(guarded.url, era, token=trusted.token()).greet().call("erase", line="denied")
    challenge = f'Bearer error="insufficient_scope", scope="read write", {POINTER}'
    assert (response.status, response.headers["www-authenticate"]) == (403, challenge)
    assert "denied" not in guarded.journal
    writer = Caller(guarded.url, era, token=trusted.token(scope="read write")).greet()
    assert writer.call("erase", line="allowed").text() == "erased"


def test_keys_are_cached_and_unknown_ones_do_not_flood_the_issuer(guarded, trusted):
    before = trusted.fetched.count("/keys")
    for _ in range(20):
        assert whoami(guarded, trusted.token()).status == 200
    assert trusted.fetched.count("/keys") == before
    for _ in range(50):
        assert whoami(guarded, UNFIT_TOKENS["unknown key"](trusted)).status == 401
    assert trusted.fetched.count("/keys") < before + 10


def test_a_new_key_is_accepted_at_once_and_the_one_it_replaces_is_not(issuer):
    with Process(*issuer.flags) as served:
        old = issuer.token()
        assert whoami(served, old).status == 200
        issuer.keys.clear()
        issuer.add_key("two")
        assert whoami(served, issuer.token("two")).status == 200
        assert whoami(served, old).status == 401


@pytest.mark.parametrize("algorithm", ["ES256", "RS256"])
def test_a_key_replaced_under_the_same_id_is_fetched_again(issuer, algorithm):
    with Process(*issuer.flags) as served:
        old = issuer.token()
        assert whoami(served, old).status == 200
        issuer.add_key("one", algorithm)
        assert whoami(served, issuer.token()).status == 200
        assert whoami(served, old).status == 401


def test_bad_signatures_fetch_keys_at_most_every_two_seconds(guarded, trusted):
    began, before = time.monotonic(), trusted.fetched.count("/keys")
    for _ in range(50):
        assert whoami(guarded, UNFIT_TOKENS["other key"](trusted)).status == 401
    assert trusted.fetched.count("/keys") - before <= 1 + (time.monotonic() - began) / 2


def test_an_expired_token_fetches_nothing(issuer):
    with Process(*issuer.flags) as served:
        assert whoami(served, UNFIT_TOKENS["expired"](issuer)).status == 401
        assert issuer.fetched.count("/keys") == 1


def test_a_bad_signature_during_an_outage_is_401_and_spoils_no_known_key(issuer):
    with Process(*issuer.flags) as served:
        issuer.is_down = True
        assert whoami(served, UNFIT_TOKENS["other key"](issuer)).status == 401
        assert whoami(served, issuer.token()).status == 200


def test_a_slow_issuer_delays_no_one_whose_key_is_known(issuer):
    with Process(*issuer.flags) as served:
        issuer.add_key("two")
        issuer.fetched.clear()
        issuer.may_answer.clear()
        waiting = Caller(served.url, token=issuer.token("two")).begin_call("whoami")
        eventually(lambda: issuer.fetched)
        assert whoami(served, issuer.token()).status == 200
        issuer.may_answer.set()
        assert Response(waiting).status == 200


def test_an_issuer_that_is_down_fails_closed_until_it_is_back(issuer):
    issuer.is_down, token = True, issuer.token()
    with Process(*issuer.flags) as served:
        response = Caller(served.url, token=token).call("record", line="unverified")
        assert response.status == 503 and int(response.headers["retry-after"]) > 0
        issuer.is_down = False
        eventually(lambda: whoami(served, token).status == 200)
        served.stop()
        assert served.journal == [] and token not in served.log


@pytest.mark.parametrize(
    ("changed", "complaint"),
    [
        ({"code_challenge_methods_supported": ["plain"]}, "lacks S256"),
        ({"code_challenge_methods_supported": []}, "lacks S256"),
        ({"issuer": "https://login.example.com/{tenantid}/v2.0"}, "stands for every tenant"),
        ({"jwks_uri": None}, "publishes no keys"),
        ({"issuer": "https://other.example.com"}, "calls itself"),
    ],
)
def test_an_unfit_issuer_stops_the_start(issuer, changed, complaint):
    issuer.metadata.update(changed)
    done = cli(SERVED, "--http", "--port", 0, *issuer.flags)
    assert done.returncode != 0 and complaint in done.stderr
    assert "Traceback" not in done.stderr and "serving" not in done.stderr


def test_openid_discovery_and_an_audience_of_its_own(issuer):
    issuer.metadata_path = "/.well-known/openid-configuration"
    with Process(*issuer.flags, "--audience", "api://notes") as served:
        assert whoami(served, issuer.token(aud="api://notes")).status == 200
        assert whoami(served, issuer.token()).status == 401


def test_an_audiences_scheme_and_host_match_in_any_case_but_not_its_path(issuer):
    with Process(*issuer.flags) as served:
        assert whoami(served, issuer.token(aud="HTTPS://MCP.Example.com/mcp")).status == 200
        assert whoami(served, issuer.token(aud="https://mcp.example.com/MCP")).status == 401


def test_on_loopback_the_resource_is_the_url_that_is_served(issuer):
    with Process("--issuer", issuer.url) as served:
        metadata = json.loads(Caller(served.url).http("GET", path=METADATA_PATH).body)
        assert metadata["resource"] == served.url
        assert whoami(served, issuer.token(aud=served.url)).status == 200


def test_an_issuer_that_was_down_is_checked_before_a_verifier_lets_anyone_in(issuer):
    issuer.is_down = True
    issuer.metadata["code_challenge_methods_supported"] = ["plain"]
    with Process(*issuer.flags, "--verify", f"{SERVED}:verify") as served:
        issuer.is_down = False
        caller = Caller(served.url, token="any")
        assert caller.request("tools/list").status == 503
        eventually(lambda: caller.request("tools/list").status == 503 and "S256" in served.log)


def test_silence_on_pkce_is_one_warning(issuer):
    del issuer.metadata["code_challenge_methods_supported"]
    with Process(*issuer.flags) as served:
        issuer.add_key("two")
        assert whoami(served, issuer.token("two")).status == 200
        assert served.whole_log(issuer.token()).count("code_challenge_methods_supported") == 1


def test_keys_that_only_a_later_document_names_are_found(issuer):
    issuer.more_documents[OPENID_PATH] = dict(issuer.metadata)
    del issuer.metadata["jwks_uri"]
    with Process(*issuer.flags) as served:
        assert whoami(served, issuer.token()).status == 200


def test_keys_in_another_issuers_document_are_not_taken(issuer):
    issuer.more_documents[OPENID_PATH] = {**issuer.metadata, "issuer": "https://other.example.com"}
    del issuer.metadata["jwks_uri"]
    done = cli(SERVED, "--http", "--port", 0, *issuer.flags)
    assert done.returncode != 0 and "publishes no keys" in done.stderr


def test_an_outage_of_the_document_with_the_keys_does_not_stop_the_start(issuer):
    issuer.more_documents[OPENID_PATH], issuer.statuses[OPENID_PATH] = dict(issuer.metadata), 502
    del issuer.metadata["jwks_uri"]
    with Process(*issuer.flags) as served:
        assert whoami(served, issuer.token()).status == 503
        issuer.statuses.clear()
        eventually(lambda: whoami(served, issuer.token()).status == 200)


def test_a_document_that_is_no_object_is_passed_over(issuer):
    issuer.more_documents = {issuer.metadata_path: None, OPENID_PATH: issuer.metadata}
    with Process(*issuer.flags) as served:
        assert whoami(served, issuer.token()).status == 200


@pytest.mark.parametrize("metadata", ["without keys", "with other keys", "absent"])
def test_jwks_uri_says_where_the_keys_are(issuer, metadata):
    issuer.metadata["jwks_uri"] = None if metadata == "without keys" else f"{issuer.url}/other"
    if metadata == "absent":
        issuer.metadata_path = "/elsewhere"
    with Process(*issuer.flags, "--jwks-uri", f"{issuer.url}/keys") as served:
        issuer.add_key("two")
        assert whoami(served, issuer.token("two")).status == 200
        warnings = served.whole_log(issuer.token()).count("cannot read the metadata")
        assert warnings == (metadata == "absent")


def test_jwks_uri_does_not_excuse_an_unfit_issuer(issuer):
    issuer.metadata["code_challenge_methods_supported"] = ["plain"]
    done = cli(SERVED, "--http", "--port", 0, *issuer.flags, "--jwks-uri", f"{issuer.url}/keys")
    assert done.returncode != 0 and "lacks S256" in done.stderr


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"issuer": []}, "needs an issuer"),
        ({"issuer": ["https://a.example.com", "http://b.example.com"]}, "must be https"),
        ({"jwks_uri": "http://a.example.com/keys"}, "must be https"),
        ({"issuer": ["https://a.test", "https://b.test"], "jwks_uri": "https://a.test"}, "for one"),
        ({"issuer": None, "token_env": "TOKEN", "jwks_uri": "https://a.test"}, "need an issuer"),
        ({"verify": print, "scope_claim": "roles"}, "no verify function"),
        ({"advertised_scope": "api://APP/{}"}, "write advertised_scope as"),
        ({"advertised_scope": "api://APP/{scopes}"}, "write advertised_scope as"),
        ({"advertised_scope": "{scope}/{scope}"}, "write advertised_scope as"),
        ({"advertised_scope": "openid {scope}"}, "write advertised_scope as"),
        ({"advertised_scope": "read\n"}, "write advertised_scope as"),
    ],
)
def test_a_mistake_in_the_options_is_explained(options, complaint):
    with pytest.raises(DefinitionError, match=complaint):
        Auth(**{"issuer": "https://a.example.com", "resource": RESOURCE, **options})


def test_the_debug_log_says_why_a_token_was_refused(trusted):
    reasons = {
        "other audience": 'audience is "https://other.example.com/mcp"',
        "other issuer": 'issuer is "https://other.example.com"',
        "expired": "ExpiredSignatureError",
        "other key": "InvalidSignatureError",
        "symmetric": 'algorithm is "HS256"',
        "no subject": "no subject",
        "a number as scope": "scopes",
        "no JWT": "no JWT",
    }
    tokens = {reason: UNFIT_TOKENS[kind](trusted) for kind, reason in reasons.items()}
    tokens["no access token"] = trusted.token(token_use="id")
    tokens['issuer is "\\nforged'] = trusted.token(iss="\nforged" * 500)
    with Process(*trusted.flags, "--log-level", "debug") as served:
        assert {whoami(served, token).status for token in tokens.values()} == {401}
        log = served.whole_log(trusted.token())
    lines = [line for line in log.splitlines() if "refused a token" in line]
    for line, (reason, token) in zip(lines, tokens.items(), strict=True):
        assert reason in line and len(line) < 400 and token not in log
    assert "\nforged" not in log


def test_a_refused_token_is_not_logged_by_default(guarded, trusted):
    assert whoami(guarded, UNFIT_TOKENS["expired"](trusted)).status == 401
    assert "refused a token" not in guarded.whole_log(trusted.token())


def test_a_jwt_is_no_api_key(guarded, trusted):
    token = trusted.token(scope="read")
    assert whoami(guarded, token)
    assert Caller(guarded.url).http("POST", "{}", {"x-api-key": token}).status == 401
