"""Every message fits its revision's schema, and holds no field that the revision lacks."""

import json

import jsonschema
import pytest

from tests.protocol.support import ACCEPT, CAN_ANSWER, EVERYTHING, LOG_LEVEL, converse, is_question
from tests.wire import REVISIONS, SHARED, STATELESS, Peer

pytestmark = pytest.mark.shared

RESULTS = {
    "initialize": "InitializeResult",
    "server/discover": "DiscoverResult",
    "ping": "EmptyResult",
    "logging/setLevel": "EmptyResult",
    "resources/subscribe": "EmptyResult",
    "resources/unsubscribe": "EmptyResult",
    "subscriptions/listen": "SubscriptionsListenResult",
    "tools/list": "ListToolsResult",
    "tools/call": "CallToolResult",
    "prompts/list": "ListPromptsResult",
    "prompts/get": "GetPromptResult",
    "resources/list": "ListResourcesResult",
    "resources/templates/list": "ListResourceTemplatesResult",
    "resources/read": "ReadResourceResult",
    "completion/complete": "CompleteResult",
}
ERRORS = {
    -32021: "MissingRequiredClientCapabilityError",
    -32022: "UnsupportedProtocolVersionError",
}
ANSWERS = {
    "confirm": ACCEPT,
    "form": {**ACCEPT, "content": {"name": "A"}},
    "choices": {**ACCEPT, "content": {"value": ["a"]}},
    "url": ACCEPT,
    "sample": {"role": "assistant", "model": "m", "content": {"type": "text", "text": "t"}},
    "audio": {"role": "assistant", "model": "m", "content": {"type": "text", "text": "t"}},
    "roots": {"roots": []},
}
#: Users put their own fields in these.
OPEN = ("inputSchema", "outputSchema", "_meta")


def closed(node, name=""):
    """The schema with no room for undeclared fields."""
    if name in OPEN or not isinstance(node, (dict, list)):
        return node
    if isinstance(node, list):
        return [closed(item) for item in node]
    copy = {key: closed(item, key) for key, item in node.items()}
    is_object = node.get("type") == "object" and node.get("properties")
    if is_object and not name.endswith("MetaObject"):
        copy["additionalProperties"] = False
    if name == "ServerCapabilities":  # an open set, in which extensions declare themselves
        copy["properties"].setdefault("extensions", {"type": "object"})
    return copy


class Specification:
    def __init__(self, revision):
        path = SHARED / "spec-schemas" / f"{revision}.json"
        self.published = json.loads(path.read_text(encoding="utf-8"))
        self.schema = closed(self.published)
        self.section = "$defs" if "$defs" in self.schema else "definitions"

    def check(self, value, name):
        schema = self.published if name in ("JSONRPCMessage", *ERRORS.values()) else self.schema
        validator = jsonschema.validators.validator_for(schema)
        validator({**schema, "$ref": f"#/{self.section}/{name}"}).validate(value)

    def check_inside_envelope(self, message, name):
        if self.section == "definitions":  # the older schemas describe the envelope apart
            message = {k: v for k, v in message.items() if k not in ("jsonrpc", "id")}
        self.check(message, name)


class RecordingPeer(Peer):
    def __init__(self, *words):
        super().__init__(*words)
        self.methods = {}

    def begin(self, method, params=None):
        id = super().begin(method, params)
        self.methods[id] = method
        return id


def use_everything(peer, revision):
    peer.greet(revision, CAN_ANSWER)
    if revision == STATELESS:
        lists = {f"{name}ListChanged": True for name in ("tools", "resources", "prompts")}
        wanted = {**lists, "resourceSubscriptions": ["data://text"]}
        peer.begin("subscriptions/listen", {"notifications": wanted})
        peer.request("tools/list", {"_meta": {"io.modelcontextprotocol/protocolVersion": "1"}})
        unable = {"io.modelcontextprotocol/clientCapabilities": {}}
        peer.request("prompts/get", {"name": "asking", "_meta": unable})
    peer.request("ping")
    peer.request("logging/setLevel", {"level": "debug"})
    peer.request("resources/subscribe", {"uri": "data://text"})
    for listed in ("tools", "prompts", "resources", "resources/templates"):
        peer.request(f"{listed}/list")
    for name in ("add", "blocks", "whole", "report", "refuse", "change", "absent"):
        peer.request("tools/call", {"name": name, "_meta": {"progressToken": 1, LOG_LEVEL: "info"}})
    peer.call("add", a=1)
    for kind, answer in ANSWERS.items():
        converse(peer, "tools/call", {"name": "ask", "arguments": {"kind": kind}}, answer)
    for uri in ("data://text", "data://bytes/small/a/b?n=2", "data://guarded", "data://absent"):
        converse(peer, "resources/read", {"uri": uri}, ACCEPT)
    for name in ("talk", "asking"):
        converse(peer, "prompts/get", {"name": name}, ACCEPT)
    reference, argument = {"type": "ref/prompt", "name": "talk"}, {"name": "tone", "value": ""}
    peer.request("completion/complete", {"ref": reference, "argument": argument})
    peer.request("resources/unsubscribe", {"uri": "data://text"})
    peer.request("absent/method")
    if revision >= "2025-11-25":  # older schemas have no form for an error without an id
        peer.write(b"not JSON\n")
    peer.begin("tools/call", {"name": "ask", "arguments": {"kind": "roots"}})
    peer.until(lambda message: is_question(message) or message.get("id") == peer.last_id)
    peer.finish()


@pytest.mark.parametrize("revision", REVISIONS)
def test_every_message_fits_the_schema(revision):
    specification, seen = Specification(revision), set()
    with RecordingPeer(EVERYTHING) as peer:
        use_everything(peer, revision)
    for message in peer.transcript:
        specification.check(message, "JSONRPCMessage")
        if "method" in message:
            kind = "ServerRequest" if "id" in message else "ServerNotification"
            specification.check_inside_envelope(message, kind)
            seen.add(message["method"])
        elif "result" in message:
            is_asking = message["result"].get("resultType") == "input_required"
            name = "InputRequiredResult" if is_asking else RESULTS[peer.methods[message["id"]]]
            specification.check(message["result"], name)
            seen.add(name)
        elif name := ERRORS.get(message["error"]["code"]):
            specification.check(message, name)
            seen.add(name)
    changes = "tools/list_changed prompts/list_changed resources/list_changed resources/updated"
    expected = {f"notifications/{name}" for name in f"progress message {changes}".split()}
    if revision == STATELESS:
        expected |= {*RESULTS.values(), *ERRORS.values(), "InputRequiredResult"}
        expected |= {"notifications/subscriptions/acknowledged", "notifications/cancelled"}
        expected -= {"InitializeResult", "EmptyResult"}
    else:
        expected |= set(RESULTS.values()) - {"DiscoverResult", "SubscriptionsListenResult"}
        expected |= {"sampling/createMessage", "roots/list", "notifications/cancelled"}
        expected |= {"elicitation/create"} if revision >= "2025-06-18" else set()
    assert seen == expected


@pytest.mark.parametrize(
    "result",
    [
        {"content": [], "structuredContent": {}},
        {"content": [{"type": "audio", "data": "", "mimeType": "audio/wav"}]},
    ],
)
def test_the_check_notices_what_a_revision_lacks(result):
    Specification("2025-06-18").check(result, "CallToolResult")
    with pytest.raises(jsonschema.ValidationError):
        Specification("2024-11-05").check(result, "CallToolResult")
