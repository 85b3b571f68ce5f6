"""examples/github.py, against a stand-in on loopback."""

import json
import re
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from mcpkit.testing import Client
from tests.examples.loading import load_example
from tests.wire import EXAMPLES, Peer

pytestmark = pytest.mark.slow

github = load_example("github.py")

TOKEN = "stand-in-token"
REPOSITORY = {
    "full_name": "acme/shop",
    "description": None,
    "default_branch": "main",
    "stargazers_count": 3,
    "html_url": "https://example.com/acme/shop",
}
FIRST_PAGE = "/repos/acme/shop/issues?state=open&per_page=100"


def issue(number, **extra):
    return {
        "number": number,
        "title": f"Issue {number}",
        "state": "open",
        "labels": [{"name": "bug"}],
        "html_url": f"https://example.com/{number}",
        "user": {"login": "reporter"},
        "body": None,
        **extra,
    }


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        path = self.path.removeprefix("/api/v3")
        seen = SimpleNamespace(path=path, headers=self.headers, port=self.client_address[1])
        self.server.seen.append(seen)
        status, body, headers = self.server.routes.get(path, (404, {"message": "Not Found"}, {}))
        data = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(data)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@contextmanager
def stand_in():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/api/v3"
        server.seen, server.routes = [], {"/repos/acme/shop": (200, REPOSITORY, {})}
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture(autouse=True)
def api(monkeypatch):
    with stand_in() as server:
        monkeypatch.setenv("GITHUB_API_URL", server.url)
        monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
        monkeypatch.setenv("no_proxy", "*")
        yield server


@pytest.fixture
def client():
    with Client(github) as client:
        yield client


def next_is(url):
    return {"Link": f'<{url}&last>; rel="last", <{url}>; rel="next"'}


def refusal(client, name="get_repository", repo="acme/shop"):
    return client.call(name, repo=repo, expect_error=True).text


def test_calls_share_one_connection_and_carry_the_token(api):
    with Peer(EXAMPLES / "github.py") as peer:
        for _ in range(2):
            assert peer.call("get_repository", repo="acme/shop")["structuredContent"] == {
                "name": "acme/shop",
                "description": None,
                "default_branch": "main",
                "stars": 3,
                "url": "https://example.com/acme/shop",
            }
        peer.finish()
        assert (peer.process.returncode, peer.stderr) == (0, "")
    first, second = api.seen
    assert first.port == second.port
    assert first.headers["Authorization"] == f"Bearer {TOKEN}"
    assert first.headers["Accept"] == "application/vnd.github+json"


def test_the_token_is_optional(api, client, monkeypatch):
    monkeypatch.delenv("GITHUB_TOKEN")
    client.call("get_repository", repo="acme/shop")
    assert "Authorization" not in api.seen[0].headers


def test_a_malformed_token_is_not_shown(client, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", f"{TOKEN}\nmore")
    assert refusal(client) == "GitHub could not be reached: LocalProtocolError."


@pytest.mark.parametrize(
    ("limit", "numbers", "more", "pages"),
    [(2, [5, 3], True, 1), (3, [5, 3, 2], True, 2), (4, [5, 3, 2, 1], False, 2)],
)
def test_paging_follows_the_link_as_far_as_needed(api, client, limit, numbers, more, pages):
    second = "/repositories/7/issues?after=Y3Vy%3D&page=2"
    first = [issue(5), issue(4, pull_request={}), issue(3)]
    api.routes[FIRST_PAGE] = (200, first, next_is(api.url + second))
    api.routes[second] = (200, [issue(2), issue(1)], {"Link": f'<{api.url}>; rel="prev"'})
    found = client.call("list_issues", repo="acme/shop", limit=limit).value
    assert ([item["number"] for item in found["issues"]], found["more"]) == (numbers, more)
    assert [request.path for request in api.seen] == [FIRST_PAGE, second][:pages]


def test_endless_paging_is_cut(api, client):
    api.routes[FIRST_PAGE] = (200, [], next_is(api.url + FIRST_PAGE))
    assert client.call("list_issues", repo="acme/shop").value == {"issues": [], "more": True}
    assert len(api.seen) == 10


@pytest.mark.parametrize("scheme", ["http:", ""])
def test_a_next_page_on_another_host_is_not_fetched(api, client, scheme):
    with stand_in() as other:
        link = scheme + other.url.removeprefix("http:") + FIRST_PAGE
        api.routes[FIRST_PAGE] = (200, [issue(1)], next_is(link))
        assert "another host" in refusal(client, "list_issues")
    assert other.seen == []


def test_a_redirect_keeps_the_token_only_on_the_same_host(api, client):
    with stand_in() as other:
        for name, server in {"renamed": api, "moved": other}.items():
            location = {"Location": f"{server.url}/repos/acme/shop"}
            api.routes[f"/repos/acme/{name}"] = (301, {}, location)
            assert client.call("get_repository", repo=f"acme/{name}").value["stars"] == 3
    assert [request.headers["Authorization"] for request in api.seen] == [f"Bearer {TOKEN}"] * 3
    assert [request.headers["Authorization"] for request in other.seen] == [None]


def test_an_issue_comes_with_its_comments(api, client):
    comments = [{"user": None, "body": "Same here"}]
    api.routes["/repos/acme/shop/issues/5"] = (200, issue(5), {})
    api.routes["/repos/acme/shop/issues/5/comments?per_page=100"] = (200, comments, {})
    assert client.call("read_issue", repo="acme/shop", number=5).value == {
        "issue": {
            "number": 5,
            "title": "Issue 5",
            "state": "open",
            "labels": ["bug"],
            "url": "https://example.com/5",
        },
        "posts": [{"author": "reporter", "body": ""}, {"author": None, "body": "Same here"}],
        "more": False,
    }


def test_404_may_mean_that_it_is_private(client):
    assert refusal(client, repo="acme/.hidden") == (
        "Not found: it does not exist, or GITHUB_TOKEN gives no access to it."
    )


@pytest.mark.parametrize("status", [403, 429])
@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({"x-ratelimit-remaining": 0, "x-ratelimit-reset": 1_000_900}, 900),
        ({"x-ratelimit-remaining": 9, "x-ratelimit-reset": 1_000_900, "retry-after": 30}, 30),
        ({"x-ratelimit-remaining": 9, "x-ratelimit-reset": 1_000_900}, 60),
    ],
)
def test_nothing_is_sent_until_a_rate_limit_ends(api, client, monkeypatch, status, headers, wait):
    clock = SimpleNamespace(time=lambda: 1_000_000)
    monkeypatch.setattr(github, "time", clock)
    api.routes[FIRST_PAGE] = (status, {"message": "You have exceeded a rate limit."}, headers)
    expected = f"GitHub's rate limit is reached. Try again in {wait} s."
    assert refusal(client, "list_issues") == refusal(client) == expected
    assert len(api.seen) == 1
    clock.time = lambda: 1_000_000 + wait
    assert client.call("get_repository", repo="acme/shop").value["stars"] == 3


@pytest.mark.parametrize("status", [401, 403, 500])
def test_other_failures_are_passed_on_and_block_nothing(api, client, status):
    headers = {"x-ratelimit-remaining": 9, "x-ratelimit-reset": int(time.time()) + 900}
    api.routes[FIRST_PAGE] = (status, {"message": "No entry"}, headers)
    assert re.fullmatch(f"GitHub answered {status}: .*No entry.*", refusal(client, "list_issues"))
    assert client.call("get_repository", repo="acme/shop").value["stars"] == 3


@pytest.mark.parametrize("repo", ["shop", "../user", "acme/..", "a/b/c", "a/b?c", "a/%2e", "a/b\n"])
def test_a_name_cannot_change_the_url(api, client, repo):
    assert refusal(client, repo=repo).startswith("Invalid arguments for get_repository:\nrepo:")
    assert api.seen == []
