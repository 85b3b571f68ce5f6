"""What a silent client makes the server hold is counted, and has a deadline."""

import select
import socket
from contextlib import ExitStack, suppress

import pytest

from tests.http.support import HANDSHAKE, Caller, Response, eventually
from tests.stdio.gates import Gates, agreed
from tests.stdio.support import call_line

pytestmark = pytest.mark.slow

HURRIED = "from mcpkit._http import asgi; asgi.SILENCE_SECONDS = {}"
HEAD = b"POST /mcp HTTP/1.1\r\nHost: localhost\r\n"
#: The header that announces a body, and that body's beginning.
UPLOADS = {
    "no body": (b"Content-Length: 100", b""),
    "half a body": (b"Content-Length: 100", b'{"jsonrpc":'),
    "chunked": (b"Transfer-Encoding: chunked", b"1\r\n{\r\n"),
}
#: Far more than the kernel takes on a reader's behalf.
SIZE = 24_000_000
accepts = pytest.mark.parametrize("accept", [b"application/json", b"text/event-stream"])


class Sockets(ExitStack):
    """Clients of one server, which leave before it is stopped."""

    def __init__(self, served):
        super().__init__()
        self.served = self.enter_context(served)

    def connect(self, sent):
        connection = self.enter_context(socket.socket())
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65_536)
        connection.settimeout(20)
        connection.connect(("127.0.0.1", self.served.port))
        connection.sendall(sent)
        return connection

    def stall(self, kind="half a body"):
        """An upload that the server has begun to read, and that goes no further."""
        header, beginning = UPLOADS[kind]
        connection = self.connect(HEAD + header + b"\r\nExpect: 100-continue\r\n\r\n")
        assert connection.recv(25) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(beginning)
        return connection

    def leave_unread(self, accept):
        """A call whose large result has begun to come."""
        body = call_line(1, "export", size=SIZE)
        headers = b"Accept: %s\r\nConnection: close\r\nContent-Length: %d" % (accept, len(body))
        connection = self.connect(HEAD + headers + b"\r\n\r\n" + body)
        assert connection.recv(12) == b"HTTP/1.1 200"
        return connection

    def status_of_a_call(self):
        return Caller(self.served.url).call("echo", message="hello").status

    def until_the_deadline_has_passed(self):
        """Yields now and then, until a client that falls silent now has been given up on."""
        silent = self.stall()
        for _ in range(1000):
            if select.select([silent], [], [], 0.025)[0]:
                return
            yield
        raise AssertionError("the silent client was never given up on")


@pytest.fixture
def gates(tmp_path):
    return Gates(tmp_path)


def read_to_end(connection):
    received = bytearray()
    with suppress(ConnectionResetError):
        while chunk := connection.recv(1 << 20):
            received += chunk
    return bytes(received)


@pytest.mark.parametrize("kind", UPLOADS)
def test_stalled_uploads_count_against_max_pending(gates, kind):
    with Sockets(gates.http(max_pending=2)) as clients:
        first = clients.stall(kind)
        assert clients.status_of_a_call() == 200
        clients.stall(kind)
        assert clients.status_of_a_call() == 503
        first.close()
        eventually(lambda: clients.status_of_a_call() == 200)


def test_a_cancellation_passes_stalled_uploads(gates):
    with Sockets(gates.http(max_pending=2)) as clients:
        caller = Caller(clients.served.url, HANDSHAKE).greet()
        clients.stall()
        clients.stall()
        assert caller.post(method="notifications/cancelled", params={"requestId": 1}).status == 202


@accepts
def test_unread_results_count_against_max_pending(gates, accept):
    with Sockets(gates.http(max_pending=2)) as clients:
        first, second = clients.leave_unread(accept), clients.leave_unread(accept)
        assert clients.status_of_a_call() == 503
        assert len(read_to_end(first)) > SIZE
        eventually(lambda: clients.status_of_a_call() == 200)
        second.close()


@accepts
def test_a_reader_that_leaves_makes_room(gates, accept):
    with Sockets(gates.http(max_pending=1)) as clients:
        clients.leave_unread(accept).close()
        eventually(lambda: clients.status_of_a_call() == 200)


@pytest.mark.parametrize("kind", UPLOADS)
def test_a_stalled_upload_is_given_up_on(gates, kind):
    with Sockets(gates.http(HURRIED.format(1), max_pending=1)) as clients:
        assert read_to_end(clients.stall(kind))[:12] in (b"HTTP/1.1 408", b"")
        eventually(lambda: clients.status_of_a_call() == 200)


@accepts
def test_an_unread_result_is_dropped(gates, accept):
    with Sockets(gates.http(HURRIED.format(1), max_pending=1)) as clients:
        connection = clients.leave_unread(accept)
        eventually(lambda: clients.status_of_a_call() == 200)
        assert len(read_to_end(connection)) < SIZE


@pytest.mark.parametrize("sent", [b"", b"POST /m", HEAD], ids=["nothing", "half a line", "some"])
def test_a_connection_that_never_finishes_its_headers_is_closed(gates, sent):
    with Sockets(gates.http(HURRIED.format(1))) as clients:
        assert read_to_end(clients.connect(sent))[:12] in (b"HTTP/1.1 408", b"")


def test_so_is_one_that_stalls_in_the_headers_of_its_second_request(gates):
    with Sockets(gates.http(HURRIED.format(1))) as clients:
        connection = clients.connect(b"OPTIONS /mcp HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert connection.recv(1000).startswith(b"HTTP/1.1 204")
        connection.sendall(HEAD)
        assert read_to_end(connection)[:12] in (b"HTTP/1.1 408", b"")


def test_a_slow_but_steady_upload_is_not_cut(gates):
    with Sockets(gates.http(HURRIED.format(2))) as clients:
        connection = clients.connect(HEAD + b"Transfer-Encoding: chunked\r\n\r\n")
        for _ in clients.until_the_deadline_has_passed():
            connection.sendall(b"1\r\n \r\n")
        body = call_line(1, "echo", message="slow")
        connection.sendall(b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body))
        assert connection.recv(12) == b"HTTP/1.1 200"


@accepts
def test_a_slow_but_steady_reader_is_not_cut(gates, accept):
    with Sockets(gates.http(HURRIED.format(2))) as clients:
        connection, received = clients.leave_unread(accept), 0
        for _ in clients.until_the_deadline_has_passed():
            received += len(connection.recv(65_536)) + len(connection.recv(65_536))
        assert received + len(read_to_end(connection)) > SIZE


def test_nor_is_one_that_reads_less_than_the_kernel_would_buffer(gates):
    with Sockets(gates.http(HURRIED.format(2))) as clients:
        connection, received = clients.leave_unread(b"application/json"), 0
        for _ in range(2):
            for _ in clients.until_the_deadline_has_passed():
                received += len(connection.recv(8192))
        assert received + len(read_to_end(connection)) > SIZE


def test_a_client_that_waits_for_the_server_or_its_user_is_not_cut(gates):
    with Sockets(gates.http(HURRIED.format(1))) as clients:
        caller = Caller(clients.served.url, HANDSHAKE).greet()
        only_json = Caller(clients.served.url, headers={"accept": "application/json"})
        calls = [caller.begin_call("hold", key="a"), only_json.begin_call("hold", key="b")]
        asking = caller.call("ask")
        question = asking.receive()
        gates.noted("a began", "b began")
        try:
            for _ in range(2):
                list(clients.until_the_deadline_has_passed())
        finally:
            gates.open()
        assert [Response(call).text() for call in calls] == ["a", "b"]
        assert caller.post(id=question["id"], result=agreed("plum")).status == 202
        assert asking.text() == "plum"
