"""Clients that leave, stall or come in crowds."""

import json
import socket

import pytest

from tests.http.support import AGREED, HANDSHAKE, Caller, Process, Response, eventually

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def small():
    with Process(env={"SETTINGS": json.dumps({"max_pending": 3})}) as process:
        yield process


def census(served):
    return json.loads(Caller(served.url).call("census").text())


def is_back_to(served, before):
    return all(count <= before[kind] for kind, count in census(served).items())


@pytest.mark.parametrize("tool", ["hold", "hold_async"])
def test_a_disconnect_cancels_a_stateless_request(served, tool):
    connection = Caller(served.url).begin_call(tool, key=f"left {tool}")
    served.noted(f"left {tool} began")
    connection.close()
    served.noted(f"left {tool} cancelled")


def test_a_disconnect_does_not_cancel_a_handshake_request(served):
    caller = Caller(served.url, HANDSHAKE).greet()
    connection = caller.begin_call("hold", key="kept")
    served.noted("kept began")
    connection.close()
    caller.call("record", line="a pause for the server to notice", seconds=0.3).result()
    caller.call("release", key="kept").result()
    served.noted("kept ended")


def test_vanished_clients_leave_nothing_behind():
    with Process() as served:
        before = census(served)
        for number in range(10):
            modern, old = Caller(served.url), Caller(served.url, HANDSHAKE).greet()
            half_sent = socket.create_connection(("127.0.0.1", served.port))
            half_sent.sendall(
                b"POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{"
            )
            question = old.call("ask_city")
            assert question.receive()["method"] == "elicitation/create"
            held = modern.begin_call("hold", key=f"gone {number}")
            served.noted(f"gone {number} began")
            for connection in (half_sent, question, held, modern.listen(), old.http("GET")):
                connection.close()
        eventually(lambda: is_back_to(served, before))
        served.stop()
        assert served.log == f"mcpkit: serving {served.url}\n"


def test_overload_is_503_and_passes(small, era):
    caller, keys = Caller(small.url, era).greet(), [f"{era} {n}" for n in range(3)]
    held = {}
    for key in keys:
        held[key] = caller.begin_call("hold", key=key), caller.last_id
        small.noted(f"{key} began")
    busy = caller.call("record", line="refused")
    assert (busy.status, busy.headers["retry-after"]) == (503, "1")
    assert busy.reply()["id"] == caller.last_id and "max_pending" in busy.reason()
    for key, (connection, id) in held.items():
        if era == HANDSHAKE:
            cancel = caller.post(method="notifications/cancelled", params={"requestId": id})
            assert cancel.status == 202
        connection.close()
        small.noted(f"{key} cancelled")
    eventually(lambda: caller.call("add", a=1, b=1).status == 200)
    assert "refused" not in small.journal


def test_stalled_uploads_are_bounded(small):
    caller = Caller(small.url)
    stalled = [caller.start("POST", "{", {"content-length": "1000"}) for _ in range(6)]
    eventually(lambda: caller.call("add", a=1, b=1).status == 503)
    for connection in stalled:
        connection.close()
    eventually(lambda: caller.call("add", a=1, b=1).status == 200)


def test_waiting_questions_and_streams_are_no_load(small):
    caller = Caller(small.url, HANDSHAKE).greet()
    asked = [caller.call("ask_city") for _ in range(3)]
    with Caller(small.url).listen():
        assert caller.call("add", a=1, b=1).text() == "2"
        for stream in asked:
            assert caller.post(id=stream.receive()["id"], result=AGREED).status == 202
            assert stream.text() == "You chose Paris"


def test_too_many_streams_are_503(small, era):
    before = census(small)
    streams = [Caller(small.url, HANDSHAKE).greet().http("GET") for _ in range(3)]
    caller = Caller(small.url, era).greet()
    if era == HANDSHAKE:
        busy = caller.http("GET")
    else:
        busy = caller.request("subscriptions/listen", {"notifications": {}})
    for stream in streams:
        stream.close()
    eventually(lambda: is_back_to(small, before))
    assert [stream.status for stream in streams] == [200] * 3
    assert busy.status == 503 and int(busy.headers["retry-after"]) > 0


def test_abandoned_calls_do_not_pile_up_behind_a_busy_thread():
    with Process(env={"SETTINGS": json.dumps({"max_pending": 3, "max_threads": 1})}) as served:
        caller = Caller(served.url)
        busy = caller.begin_call("hold_regardless", key="busy")
        served.noted("busy began")

        def admitted(tool, **arguments):
            """There is room for a call once the server has noticed who has left."""
            return eventually(lambda: (got := caller.call(tool, **arguments)).status != 503 and got)

        try:
            for _ in range(12):
                caller.begin_call("record", line="abandoned").close()
                admitted("census")
            eventually(lambda: json.loads(admitted("census").text())["Reply"] <= 4)
        finally:
            admitted("release", key="busy").result()
        assert Response(busy).text() == "busy"


def test_what_a_stalled_reader_cannot_take_is_dropped_but_not_its_result(served):
    stalled = Caller(served.url, HANDSHAKE).greet().begin_call("flood", megabytes=60)
    served.noted("flooded")
    *logs, reply = Response(stalled).messages()
    assert 0 < len(logs) < 300, "600 were sent; the rest fit in the sockets' buffers"
    assert reply["result"]["content"][0]["text"] == "done"


def test_a_stalled_stream_of_changes_is_ended(served, era):
    caller, uri = Caller(served.url, era).greet(), f"memo://{era}" + "x" * 2000
    stream = caller.listen(uri)
    for _ in range(100):
        caller.call("change", uri=uri, times=200).result()
    assert 0 < len(stream.messages()) < 10_000, "20,000 were sent"


def test_a_question_is_never_among_what_is_dropped(served):
    caller = Caller(served.url, HANDSHAKE).greet()
    with caller.call("log_then_ask") as stream:
        question = next(m for m in iter(stream.receive, None) if "id" in m)
        assert caller.post(id=question["id"], result=AGREED).status == 202
        assert stream.text() == "You chose Paris"
