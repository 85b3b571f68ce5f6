"""Hearing of changes, in both eras."""

import pytest

from tests.protocol.support import EVERYTHING, SUBSCRIPTION, take_others
from tests.stdio.support import posix_only
from tests.wire import HANDSHAKE_REVISIONS, STATELESS, Peer, write_module

UPDATED = "notifications/resources/updated"


def heard_of_change(peer, uri="data://text"):
    peer.call("change", uri=uri)
    return take_others(peer)


def listen(peer, **wanted):
    id = peer.begin("subscriptions/listen", {"notifications": wanted})
    acknowledgement = peer.receive()
    assert acknowledgement["method"] == "notifications/subscriptions/acknowledged"
    assert acknowledgement["params"] == {"_meta": {SUBSCRIPTION: id}, "notifications": wanted}
    return id


@pytest.mark.parametrize("revision", HANDSHAKE_REVISIONS)
def test_a_handshake_client_hears_of_lists_and_of_what_it_subscribed_to(speaking, revision):
    peer = speaking(revision)
    lists = [f"notifications/{name}/list_changed" for name in ("tools", "prompts", "resources")] * 2
    assert [message["method"] for message in heard_of_change(peer)] == lists
    peer.request("resources/subscribe", {"uri": "data://text"})
    update = {"jsonrpc": "2.0", "method": UPDATED, "params": {"uri": "data://text"}}
    assert heard_of_change(peer)[6:] == [update]
    assert heard_of_change(peer, "data://other")[6:] == []
    peer.request("resources/unsubscribe", {"uri": "data://text"})
    assert heard_of_change(peer)[6:] == []


def test_each_listener_hears_only_what_it_asked_for():
    with Peer(EVERYTHING) as peer:

        def heard():
            messages = heard_of_change(peer)
            return [(m["method"], m["params"]["_meta"][SUBSCRIPTION]) for m in messages]

        peer.greet(STATELESS)
        assert heard() == []
        tools = listen(peer, toolsListChanged=True)
        text = listen(peer, resourceSubscriptions=["data://text"])
        assert heard() == [("notifications/tools/list_changed", tools)] * 2 + [(UPDATED, text)]
        peer.send(method="notifications/cancelled", params={"requestId": tools})
        assert heard() == [(UPDATED, text)]
        cancelled, farewell = peer.finish()
        assert cancelled["params"]["requestId"] == text
        assert farewell["id"] == farewell["result"]["_meta"][SUBSCRIPTION] == text


@pytest.mark.parametrize(
    "wanted",
    [None, [], *({"resourceSubscriptions": u} for u in ("a", [5], ["a"] * 999, ["a" * 9999]))],
)
def test_a_bad_filter_is_invalid(speaking, wanted):
    reply = speaking(STATELESS).request("subscriptions/listen", {"notifications": wanted})
    assert reply["error"]["code"] == -32602


def test_listeners_are_bounded_and_hold_up_no_call(tmp_path):
    source = """
        from mcpkit import Server

        server = Server("small", max_pending=2)
        server.tool(lambda: "hello", name="greet")
    """
    with Peer(write_module(tmp_path, source)) as peer:
        peer.greet(STATELESS)
        first, _ = listen(peer), listen(peer)
        refusal = peer.request("subscriptions/listen", {"notifications": {}})
        assert "max_pending" in refusal["error"]["message"]
        assert peer.text("greet") == "hello"
        peer.send(method="notifications/cancelled", params={"requestId": first})
        listen(peer)


@posix_only("on Windows a signal from another process cannot be caught")
def test_a_listener_is_closed_gracefully_at_shutdown():
    with Peer(EVERYTHING) as peer:
        peer.greet(STATELESS)
        id = listen(peer, toolsListChanged=True)
        peer.request("tools/list")  # by its reply, the listener has begun to wait
        peer.process.terminate()
        assert peer.reply(id)["result"]["_meta"][SUBSCRIPTION] == id
