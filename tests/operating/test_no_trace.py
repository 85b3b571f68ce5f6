"""A hidden part leaves no trace: every reply equals that of a twin server that lacks the part."""

import itertools
import json
import sys
from contextlib import contextmanager

import pytest

from mcpkit._features.methods import BUILT_IN
from tests.http.support import CAN_ANSWER, Caller, Process
from tests.operating.twins import CASTS, LAYOUTS, SENTINEL, prefix_of
from tests.wire import ROOT, STATELESS, Peer

pytestmark = pytest.mark.slow

URIS = ["secret://fixed", "secret://keys/one", "secret://keys/bad", "secret://fixe"]
URIS += ["plain://fixed", "plain://keys/one", "both://a", "both://bc"]
LISTED = {
    "tools/list": "tools",
    "resources/list": "resources",
    "resources/templates/list": "templates",
    "prompts/list": "prompts",
}
_mounts = itertools.count()


def table(prefix, era):
    """For each method, the params to send it with. The key `headers` is for HTTP."""

    def named(*names, **more):  # with the name that it has inside, too
        return [{"name": each + name, **more} for name in names for each in sorted({prefix, ""})]

    argument = {"argument": {"name": "key", "value": ""}}
    prompts = named("secret_prompt", "secret_promp", "plain_prompt", "plain_promp")
    refs = [{"type": "ref/prompt", **prompt} for prompt in prompts]
    templates = ["secret://keys/{key}", "secret://keys/{ke}", "plain://keys/{key}", *URIS]
    refs += [{"type": "ref/resource", "uri": uri} for uri in templates]
    zoned = ("secret_zoned", "plain_zoned")
    return {
        "initialize": [{"protocolVersion": era, "capabilities": CAN_ANSWER}],
        "server/discover": [{}],
        "ping": [{}],
        "logging/setLevel": [{"level": "debug"}],
        **{
            method: [{}, *({"cursor": f"{name}:{place}"} for place in range(42))]
            for method, name in LISTED.items()
        },
        "tools/call": [
            *named("secret_tool", "secret_too", "secret_scoped", "plain_scoped", "plain_too"),
            *named("secret_tool", "plain_tool", _meta={"io.modelcontextprotocol/logLevel": "info"}),
            *named("secret_tool", arguments={"unknown": 1}),
            *named("secret_tool", requestState="stale"),
            *(named("secret_asks") if era == STATELESS else ()),
            *named(*zoned, arguments={"zone": "a"}),
            *named(*zoned, arguments={"zone": "a"}, headers={"mcp-param-zone": "a"}),
            *named(*zoned, arguments={"zone": "a"}, headers={"mcp-param-zone": "b"}),
            *named(*zoned, arguments={"zone": "a"}, headers={"mcp-param-zone": "=?base64?!?="}),
        ],
        "resources/read": [{"uri": uri} for uri in URIS],
        "prompts/get": [*prompts, *({**p, "arguments": {"key": "one"}} for p in prompts)],
        "completion/complete": [{"ref": ref, **more} for ref in refs for more in (argument, {})],
        "resources/unsubscribe": [{"uri": uri} for uri in URIS],
        # These come last, so that `news` finds them in force.
        "resources/subscribe": [{"uri": uri} for uri in [*URIS, SENTINEL]],
        "subscriptions/listen": [
            {
                "notifications": {
                    **{f"{name}ListChanged": True for name in ("tools", "resources", "prompts")},
                    "resourceSubscriptions": [*URIS, SENTINEL],
                }
            }
        ],
    }


def is_reply(message):
    return "method" not in message or message["method"].endswith("/acknowledged")


def up_to(is_last, receive):
    messages = [receive()]
    while not is_last(messages[-1]):
        messages.append(receive())
    return messages


def is_sentinel(message):
    return message.get("params", {}).get("uri") == SENTINEL


class OnStdio:
    def __init__(self, peer, era):
        self.peer = peer
        peer.greet(era, CAN_ANSWER)

    def ask(self, method, params, headers):
        self.peer.begin(method, params)
        return up_to(is_reply, self.peer.receive)

    def news(self, stir):
        self.peer.begin("tools/call", {"name": stir})
        return up_to(is_sentinel, self.peer.receive)


class OverHttp:
    def __init__(self, url, era):
        self.caller, self.stream = Caller(url, era).greet(), None

    def ask(self, method, params, headers):
        response = self.caller.request(method, params, headers)
        head = {"status": response.status, "challenge": response.headers["www-authenticate"]}
        if method == "subscriptions/listen" and self.caller.revision == STATELESS:
            self.stream = response
            return [head, response.receive()]
        return [head, *response.messages()]

    def news(self, stir):
        with self.stream or self.caller.http("GET") as stream:
            self.caller.call(stir).result()
            return up_to(is_sentinel, stream.receive)


@pytest.fixture(scope="module")
def host():
    words = ["-m", "uvicorn", "tests.operating.twins:app", "--port", 0, "--lifespan", "off"]
    with Process("--no-access-log", command=[sys.executable, *words]) as process:
        yield process


@pytest.fixture(params=["stdio", "http"])
def converse(request, era):
    """Gives all that a server says: for each method the messages of each request, and its news."""

    @contextmanager
    def connected(*words):
        if request.param == "http":
            url = request.getfixturevalue("host").url
            yield OverHttp("/".join([url, *words, str(next(_mounts)), "mcp"]), era)
        else:
            command = [sys.executable, "-m", "tests.operating.twins", *words]
            with Peer(command=command, cwd=ROOT) as peer:
                yield OnStdio(peer, era)

    def converse(layout, cast, secrets):
        prefix, said = prefix_of(layout), {}
        with connected(layout, cast, secrets) as client:
            for method, rows in table(prefix, era).items():
                said[method] = []
                for row in rows:
                    params = {key: value for key, value in row.items() if key != "headers"}
                    said[method].append([row, client.ask(method, params, row.get("headers"))])
            said["news"] = client.news(f"{prefix}stir")
        return json.loads(json.dumps(said), object_hook=without_what_may_differ)

    return converse


def without_what_may_differ(fields):
    ignored = ("id", "io.modelcontextprotocol/subscriptionId", "cacheScope")
    return {key: value for key, value in fields.items() if key not in ignored}


def test_the_table_has_every_method(era):
    assert table("", era).keys() == BUILT_IN.keys()


@pytest.mark.parametrize("cast", CASTS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_hidden_part_leaves_no_trace(converse, layout, cast):
    hiding, lacking = converse(layout, cast, "hidden"), converse(layout, cast, "lacked")
    for method in lacking:
        assert hiding[method] == lacking[method], method
    heard = [(news["method"], news.get("params", {}).get("uri")) for news in hiding["news"]]
    plain = [
        ("notifications/resources/updated", "plain://keys/one"),
        ("notifications/prompts/list_changed", None),
    ]
    assert heard[:-1] == (plain if cast == "mixed" else [])


def test_the_table_would_notice_a_part_that_is_shown(converse, era):
    showing, lacking = (converse("filter-on-child", "alone", s) for s in ("shown", "lacked"))
    telling = {
        *LISTED,
        "tools/call",
        "resources/read",
        "prompts/get",
        "completion/complete",
        "news",
    }
    if era == STATELESS:
        telling |= {"server/discover"}
    else:
        telling |= {"initialize", "resources/subscribe", "resources/unsubscribe"}
    assert {method for method in lacking if showing[method] != lacking[method]} >= telling
