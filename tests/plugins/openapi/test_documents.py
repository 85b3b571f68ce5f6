"""Reading documents as people write and save them."""

import asyncio
import gzip
import json
import re

import httpx
import pytest
import yaml

from mcpkit import DefinitionError, Server
from mcpkit.testing import Client
from tests.plugins.openapi.support import (
    INTEGER,
    Api,
    document,
    fields_of,
    parameter,
    record,
    secured_by,
    swagger,
    tools_of,
    with_body,
)
from tests.wire import cli

YAML = """\
openapi: 3.0
x-shared: &shared {in: query}
paths:
  /things:
    get:
      operationId: op
      summary: 목록
      responses: {200: {description: ok}}
      parameters:
        - {<<: *shared, name: country, required: yes, schema: {type: string, enum: [NO, no, on, 007, 12:30, 1]}}
        - {<<: *shared, name: since, required: no, schema: {type: string, default: 2024-01-31}}
        - {<<: *shared, name: version, schema: {type: string, enum: [1.10, 1.1, true]}}
        - {<<: *shared, name: on, schema: {type: boolean, default: no}}
        - {<<: *shared, name: size, schema: {type: number, default: "30", maximum: 1e3}}
"""  # noqa: E501


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_yaml_means_what_its_author_meant(tmp_path, encoding, newline):
    (tmp_path / "api.yaml").write_bytes(YAML.replace("\n", newline).encode(encoding))
    tool = tools_of(tmp_path / "api.yaml")["op"]
    assert tool["description"] == "목록"
    assert tool["inputSchema"]["required"] == ["country"]
    assert tool["inputSchema"]["properties"] == {
        "country": {"type": "string", "enum": ["NO", "no", "on", "007", "12:30", "1"]},
        "since": {"type": "string", "default": "2024-01-31"},
        "version": {"type": "string", "enum": ["1.10", "1.1", "true"]},
        "on": {"type": "boolean", "default": False},
        "size": {"type": "number", "maximum": 1000, "default": 30},
    }


def test_a_dict_may_hold_dates_and_numbers_as_keys():
    assert fields_of(yaml.safe_load(YAML))["since"]["default"] == "2024-01-31"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "api").write_text(json.dumps(document(), indent="\t"), encoding)
    assert list(tools_of(str(tmp_path / "api"))) == ["op"]


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (document(root={"servers": [{"url": "../v2"}]}), "/v2/things"),
        (document(), "/things"),
        (document(root={"servers": [{"url": "index.php/v1"}]}), "/docs/index.php/v1/things"),
        (swagger(root={"basePath": "/v1/"}), "/v1/things"),
        (document(servers=[{"url": "/{v}", "variables": {"v": {"default": 3}}}]), "/3/things"),
    ],
)
def test_a_server_is_relative_to_the_documents_url(api, source, target):
    api.reply(200, source)
    assert api.request_for(f"{api.url}/docs/api.json", base_url=None).target == target


@pytest.mark.parametrize(
    ("reply", "words"),
    [((404, b"", {}), "HTTP 404"), ((200, b"<html>", {"content-type": "text/html"}), "web page")],
)
def test_a_url_that_has_no_document(api, reply, words):
    api.replies.append(reply)
    with pytest.raises(DefinitionError, match=words) as raised:
        tools_of(f"{api.url}/docs?key=hunter22")
    assert "hunter22" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no OpenAPI document"),
        ("[1]", "no OpenAPI document"),
        ("a: [", "neither JSON nor YAML(?s:.*)line 2"),
        ("swagger: '1.2'", "not version '1.2'"),
        ("openapi: 3.1.0", "no operations"),
        ("openapi: 3.1.0\npaths: {/a: {get: {parameters: [1]}}}", "none of the operations"),
        (None, "cannot read .*api.yaml"),
    ],
)
def test_what_cannot_be_served_is_refused_with_the_cause(tmp_path, text, words):
    if text is not None:
        (tmp_path / "api.yaml").write_text(text)
    with pytest.raises(DefinitionError, match=words):
        tools_of(tmp_path / "api.yaml")


@pytest.mark.parametrize("base_url", [None, "127.0.0.1:3000", "/v1"])
def test_it_needs_a_whole_url(base_url):
    with pytest.raises(DefinitionError, match="base_url"):
        tools_of(document(), base_url=base_url)


@pytest.mark.parametrize(
    ("broken", "words"),
    [
        ({"parameters": [{"$ref": "#/nothing"}]}, "leads nowhere"),
        ({"parameters": [{"$ref": "#/paths/~1a%0Ab/get/parameters/0"}]}, "circle"),
        ({"parameters": [{"name": "a"}]}, "lacks 'name' or 'in'"),
        ({"parameters": [{"name": "a", "in": "body"}]}, "cannot be in 'body'"),
        ({"requestBody": {"content": ["a"]}}, "malformed"),
        ("text", "an object was expected"),
    ],
)
def test_a_broken_operation_is_skipped_in_one_line(caplog, broken, words):
    source = document()
    source["paths"]["/a\nb"] = {"get": broken}
    assert list(tools_of(source)) == ["op"]
    (line,) = caplog.messages
    assert line.startswith("openapi: skipped GET /a\\nb: ") and words in line


def test_an_external_reference_is_not_fetched(api, caplog):
    assert fields_of(with_body({"$ref": f"{api.url}/thing.json"})) == {"body": {}}
    assert not api.sent and "is not fetched" in caplog.text


def test_files_beside_the_document_are_read_and_no_others(tmp_path, caplog):
    (parts := tmp_path / "api" / "my parts").mkdir(parents=True)
    (tmp_path / "outside.yaml").write_text("description: private\ntype: string")
    (parts / "thing.yaml").write_text(
        "properties: {n: {$ref: '#/n'}, m: {$ref: '../root.json#/m'}, "
        "out: {$ref: '../../outside.yaml'}}\nn: {type: boolean}"
    )
    source = with_body({"$ref": "my parts/thing.yaml"}, root={"m": INTEGER})
    (parts.parent / "root.json").write_text(json.dumps(source))
    assert fields_of(parts.parent / "root.json") == {
        "n": {"type": "boolean"},
        "m": INTEGER,
        "out": {},
    }
    assert "leaves the document's folder" in caplog.text


def shop(**more):
    paths = {
        "/orders": {
            "get": {"operationId": "orders/list-open", "tags": ["orders"]},
            "post": {"operationId": "commandeCréée", "tags": ["orders", "Big, bad"]},
        },
        "/orders/{id}": {"delete": {}, "put": {"operationId": "2fa.set"}, "patch": {}},
        "/ordersheets": {"get": {"operationId": "목록", "summary": "Sheets", "deprecated": True}},
    }
    return {"openapi": "3.0.3", "paths": {**paths, **more}}


def test_names_and_annotations():
    writes = {"readOnlyHint": False, "destructiveHint": True}
    assert {name: tool["annotations"] for name, tool in tools_of(shop()).items()} == {
        "orders_list_open": {"readOnlyHint": True},
        "commandeCreee": {"readOnlyHint": False},
        "delete_orders_by_id": {**writes, "idempotentHint": True},
        "put_2fa_set": {**writes, "idempotentHint": True},
        "patch_orders_by_id": writes,
        "get_ordersheets": {"readOnlyHint": True},
    }
    assert tools_of(shop())["get_ordersheets"]["description"] == "Deprecated. Sheets"


def test_long_and_repeated_names_do_not_depend_on_order_or_selection():
    ids = ["same", "same", "list_" + "very_" * 20 + "long", "x" * 99, "x" * 98]
    paths = {f"/{n}": {"get": {"operationId": id, "summary": str(n)}} for n, id in enumerate(ids)}

    def names(paths, **options):
        tools = tools_of({"openapi": "3.0.0", "paths": paths}, **options)
        return {tool["description"]: name for name, tool in tools.items()}

    found = names(paths)
    assert len(set(found.values())) == 5 and found == names(dict(reversed(paths.items())))
    assert all(re.fullmatch(r"\w{1,52}", name) for name in found.values())
    assert names(paths, only="/1") == {"1": found["1"]}
    assert re.fullmatch(r"list_very.*_long_\w{6}", found["2"])


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({"only": ["orders"]}, 2),
        ({"only": "orders/list-open, get_ordersheets"}, 2),
        ({"only": "Big, bad"}, 1),
        ({"only": "/orders"}, 5),
        ({"only": "/orders/", "exclude": "/orders/{id}"}, 2),
        ({"exclude": ["*_by_id"]}, 4),
    ],
)
def test_selecting(options, count):
    assert len(tools_of(shop(), **options)) == count


@pytest.mark.parametrize("option", ["only", "exclude"])
def test_a_selector_that_matches_nothing_is_a_mistake(option):
    with pytest.raises(DefinitionError, match="'odrers'; did you mean 'orders'"):
        tools_of(shop(), **{option: "odrers"})


def test_two_documents_need_a_prefix(api):
    server, options = Server("two"), {"document": document(), "base_url": api.url}
    server.use("openapi", **options)
    with pytest.raises(DefinitionError, match="prefix"):
        server.use("openapi", **options)
    server.use("openapi", **options, prefix="b")
    assert [component.name for component in server.components()] == ["op", "b_op"]


@pytest.mark.slow
def test_from_the_command_line(api, tmp_path):
    (tmp_path / "api.json").write_text(json.dumps(shop(**document(parameter("q"))["paths"])))
    options = ["document=api.json", f"base_url={api.url}/v1", 'headers={"X-A": "b"}', "timeout=60"]
    words = ["--plugin", "openapi", *(word for each in options for word in ("--option", each))]
    listed = cli("list", "--json", *words, "--read-only", "--only", "orders", cwd=tmp_path)
    assert [tool["name"] for tool in json.loads(listed.stdout)["tools"]] == ["orders_list_open"]
    assert cli("call", *words, "op", "q=1", cwd=tmp_path).returncode == 0
    assert api.sent[0].target == "/v1/things?q=1" and api.sent[0].headers["x-a"] == "b"


def test_an_anchor_may_be_given_again_and_an_alias_means_the_latest(tmp_path):
    (tmp_path / "api.yaml").write_text(
        "openapi: 3.1.0\npaths:\n"
        "  /a: &x {get: {summary: &x One}}\n  /b: {get: {summary: *x}}\n"
        "  /c: {get: &x {summary: Two}}\n  /d: {get: {<<: *x}}\n"
    )
    described = [tool["description"] for tool in tools_of(tmp_path / "api.yaml").values()]
    assert described == ["One", "One", "Two", "Two"]


def test_the_operations_of_version_3_2(api, caplog):
    media = {"application/json": {"$ref": "#/components/mediaTypes/Search"}}
    item = {
        "query": {"requestBody": {"content": media}},
        "additionalOperations": {"COPY": {}, "link": {}},
    }
    components = {"mediaTypes": {"Search": {"schema": record(n=INTEGER)}}}
    source = {"openapi": "3.2.0", "paths": {"/a": item}, "components": components}
    with api.client(source) as client:
        hints = {t["name"]: t["annotations"]["readOnlyHint"] for t in client.list_tools()}
        client.call("query_a", n=1)
        client.call("copy_a")
    assert hints == {"query_a": True, "copy_a": False} and "skipped link /a" in caplog.text
    assert [(sent.method, sent.body) for sent in api.sent] == [("QUERY", b'{"n":1}'), ("COPY", b"")]


REPOSITORY = "/repositories/{workspace}/{repo_slug}"


@pytest.mark.parametrize("prefix", ["", "bitbucket"])
@pytest.mark.parametrize(
    ("path", "id", "kept"),
    [
        (f"{REPOSITORY}/deploy-keys/{{key_id}}", None, "deploy_keys"),
        (f"{REPOSITORY}/pullrequests/{{n}}/comments/{{id}}/resolve", None, "comments_resolve"),
        ("/checkpoints/{the_name_of_the_checkpoint}/{and_its_long_version}", None, "checkpoints"),
        (
            f"{REPOSITORY}/hooks/{{id}}",
            "get_repositories_by_workspace_hooks_by_the_id_of_the_one",
            "hooks",
        ),
        (f"{REPOSITORY}/keys", "getRepositoriesByWorkspaceByRepoSlugEnvironmentDeployKeys", "Keys"),
    ],
)
def test_a_shortened_name_keeps_its_noun(path, id, kept, prefix):
    (name,) = tools_of(document(path=path, operationId=id), prefix=prefix)
    assert kept in name and len(name) <= 52 and name.startswith(f"{prefix}_get".lstrip("_"))


@pytest.mark.parametrize(
    ("root", "url"),
    [
        ({"servers": [{"url": "//api.test/v1"}]}, "https://api.test/v1"),
        ({"servers": [{"url": "api.test:8443/v1/"}]}, "https://api.test:8443/v1"),
        ({"servers": [{"url": "/v1"}, {"url": "http://api.test/v2"}]}, "http://api.test/v2"),
        ({"servers": [{"url": "wss://a.test"}, {"url": "https://b.test"}]}, "https://b.test"),
        ({"servers": [{"url": "https://{you}.test"}, {"url": "//b.test"}]}, "https://b.test"),
        ({"swagger": "2.0", "host": "http://api.test/", "basePath": "v1"}, "http://api.test/v1"),
    ],
)
def test_the_first_server_that_names_a_host_is_taken(monkeypatch, root, url):
    async def echo(self, request):
        return httpx.Response(200, text=str(request.url))

    monkeypatch.setattr(httpx.AsyncHTTPTransport, "handle_async_request", echo)
    server = Server("api")
    server.use("openapi", document=(swagger if "swagger" in root else document)(root=root))
    with Client(server) as client:
        assert client.call("op").text == f"{url}/things"


@pytest.mark.parametrize("host", ["127.0.0.1:9", "api.test", "localhost", "my_api:9", "[::1]:9"])
def test_a_host_without_a_scheme_is_no_path_on_the_documents_host(monkeypatch, host):
    async def answer(self, request):
        if request.url.path == "/api.json":
            return httpx.Response(200, json=document(root={"servers": [{"url": f"{host}/v1"}]}))
        return httpx.Response(200, text=str(request.url))

    monkeypatch.setattr(httpx.AsyncHTTPTransport, "handle_async_request", answer)
    (server := Server("api")).use("openapi", document="http://docs.test/api.json")
    with Client(server) as client:
        assert client.call("op").text == f"https://{host}/v1/things"


@pytest.mark.parametrize("url", ["v1.0", "/api.test", "Your URL here"])
def test_a_path_is_not_taken_for_a_host(url):
    with pytest.raises(DefinitionError, match="base_url"):
        tools_of(document(root={"servers": [{"url": url}]}), base_url=None)


@pytest.mark.parametrize(
    ("options", "sent"),
    [
        ({"headers": {"Authorization": "token abc"}}, ["token abc"]),
        ({"credentials": "abc=="}, [None, "Bearer abc=="]),
        ({"credentials": "login=Token abc"}, [None, "Token abc"]),
        ({"credentials_env": "login=API_KEY"}, [None, "Basic YTpi"]),
    ],
)
def test_a_document_behind_the_apis_login(api, monkeypatch, options, sent):
    monkeypatch.setenv("API_KEY", "a:b")
    api.replies += [(401, b"", {})] * sent.count(None)
    api.reply(200, secured_by({"type": "oauth2"}))
    assert list(tools_of(f"{api.url}/api.json", base_url=f"{api.url}/v1", **options)) == ["op"]
    assert [each.headers["authorization"] for each in api.sent] == sent


@pytest.mark.parametrize("case", ["another host", "no base_url", "a redirect", "digest"])
def test_a_fetch_shows_a_secret_only_to_the_api(api, case):
    options = {"credentials": "ann:made-up", "base_url": None if "base" in case else api.url}
    with Api() as other:
        other.replies += [(401, b"", {})] * 2
        if case == "digest":
            api.reply(401, www_authenticate='Digest realm="a"')
        api.replies += [(302, b"", {"location": other.url})] * 2
        url = api.url if case in ("a redirect", "digest") else other.url
        with pytest.raises(DefinitionError, match=r"HTTP 401; .* give base_url"):
            tools_of(url, headers={"X-Key": "made-up"}, **options)
    assert not any(sent.headers["authorization"] or sent.headers["x-key"] for sent in other.sent)
    assert case != "digest" or [sent.headers["authorization"] for sent in api.sent] == [None]


@pytest.mark.slow
def test_a_documents_url_is_bounded_in_size(api):
    api.reply(200, gzip.compress(bytes(70 * 2**20), 1), content_encoding="gzip")
    with pytest.raises(DefinitionError, match=r"over 67,108,864 bytes\. Give it as a file"):
        tools_of(api.url)


@pytest.mark.timeout(10)
def test_a_documents_url_is_bounded_in_time(api):
    api.replies.append(api.trickle)
    with pytest.raises(DefinitionError, match=r"did not answer within 0\.1 s"):
        tools_of(api.url, timeout=0.1)


def test_a_document_can_be_fetched_from_async_code(api):
    async def load():
        Server("api").use("openapi", document=api.url)

    api.reply(200, document())
    asyncio.run(load())
