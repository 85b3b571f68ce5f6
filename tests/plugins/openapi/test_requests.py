"""Requests are written as the document says, and an argument stays a value."""

import base64
import email
import json
from urllib.parse import parse_qsl, unquote

import pytest

from tests.plugins.openapi.support import (
    INTEGER,
    STRING,
    STRINGS,
    document,
    fields_of,
    parameter,
    record,
    swagger,
    with_body,
)

pytestmark = pytest.mark.slow

VALUES = "a b", ["x", "y,z"], {"k": 1, "on": True}
FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
BINARY = {"type": "string", "format": "binary"}
ANY = {"description": "Any value."}


@pytest.mark.parametrize(
    ("style", "explode", "written"),
    [
        ("simple", False, ["a%20b", "x,y%2Cz", "k,1,on,true"]),
        ("simple", True, ["a%20b", "x,y%2Cz", "k=1,on=true"]),
        ("label", False, [".a%20b", ".x,y%2Cz", ".k,1,on,true"]),
        ("label", True, [".a%20b", ".x.y%2Cz", ".k=1.on=true"]),
        ("matrix", False, [";v=a%20b", ";v=x,y%2Cz", ";v=k,1,on,true"]),
        ("matrix", True, [";v=a%20b", ";v=x;v=y%2Cz", ";k=1;on=true"]),
    ],
)
def test_styles_in_a_path(api, style, explode, written):
    source = document(parameter("v", "path", ANY, style=style, explode=explode), path="/{v}")
    assert [api.request_for(source, {"v": value}).target[1:] for value in VALUES] == written


@pytest.mark.parametrize(
    ("fields", "written"),
    [
        ({}, ["v=a%20b", "v=x&v=y%2Cz", "k=1&on=true"]),
        ({"explode": False}, ["v=a%20b", "v=x,y%2Cz", "v=k,1,on,true"]),
        ({"style": "spaceDelimited"}, ["v=a%20b", "v=x%20y%2Cz", "v=k%201%20on%20true"]),
        ({"style": "pipeDelimited"}, ["v=a%20b", "v=x%7Cy%2Cz", "v=k%7C1%7Con%7Ctrue"]),
        (
            {"style": "deepObject"},
            ["v=a%20b", "v%5B%5D=x&v%5B%5D=y%2Cz", "v%5Bk%5D=1&v%5Bon%5D=true"],
        ),
    ],
)
def test_styles_in_a_query(api, fields, written):
    source = document(parameter("v", "query", ANY, **fields))
    targets = [api.request_for(source, {"v": value}).target for value in VALUES]
    assert [target.removeprefix("/things?") for target in targets] == written


@pytest.mark.parametrize(
    ("place", "explode", "written"),
    [
        ("header", False, ["a b", "x,y,z", "k,1,on,true"]),
        ("header", True, ["a b", "x,y,z", "k=1,on=true"]),
        ("cookie", False, ["v=a b", "v=x,y,z", "v=k,1,on,true"]),
        ("cookie", True, ["v=a b", "v=x; v=y,z", "k=1; on=true"]),
    ],
)
def test_styles_in_headers(api, place, explode, written):
    source = document(parameter("v", place, ANY, explode=explode))
    name = "v" if place == "header" else "cookie"
    assert [api.request_for(source, {"v": value}).headers[name] for value in VALUES] == written


@pytest.mark.parametrize(
    ("written", "query"),
    [(None, "a,b"), ("ssv", "a%20b"), ("tsv", "a%09b"), ("pipes", "a%7Cb"), ("multi", "a&v=b")],
)
def test_swaggers_collection_formats(api, written, query):
    listed = {"name": "v", "in": "query", **STRINGS, "collectionFormat": written or "csv"}
    assert api.request_for(swagger(listed), {"v": ["a", "b"]}).target == f"/things?v={query}"


def test_a_parameter_as_json(api):
    source = document(
        {"name": "v", "in": "query", "content": {"application/json": {"schema": ANY}}}
    )
    assert unquote(api.request_for(source, {"v": {"a": [1]}}).target) == '/things?v={"a":[1]}'


@pytest.mark.parametrize(
    "text", ["a/b", "a?b=c#d", "%2e%2e", "//x", "@x:1", "한 글+&", "{id}", "a\r\nb"]
)
@pytest.mark.parametrize("allows_reserved", [False, True])
def test_text_stays_text(api, text, allows_reserved):
    query = parameter("q", allowReserved=allows_reserved)
    source = document(query, path="/a/{id}/b")
    sent = api.request_for(source, {"id": text, "q": text})
    path, query = sent.target.split("?", 1)
    assert list(map(unquote, path.split("/"))) == ["", "a", text, "b"]
    assert parse_qsl(query) == [("q", text)]


@pytest.mark.parametrize("text", ["ab+/cd==", "s%3Aa.b", "a@b.c", '{"a":[1, 2]}', ""])
@pytest.mark.parametrize("fields", [{}, {"style": "cookie"}])
def test_a_cookie_arrives_as_it_was_given(api, text, fields):
    source = document(parameter("a:b", "cookie", **fields))
    assert api.request_for(source, {"a_b": text}).headers["cookie"] == f"a:b={text}"


@pytest.mark.parametrize(
    "value", ["a;b", "a admin=1", "a,admin=1", "a\r\nb", "한", " a", {"a=b": 1}, {"a; b": 1}]
)
def test_what_no_cookie_can_hold_is_refused(api, value):
    assert "no cookie" in api.refusal_of(document(parameter("c", "cookie", ANY)), {"c": value})


@pytest.mark.parametrize(
    ("place", "fields", "value"),
    [
        ("query", {}, []),
        ("query", {}, {}),
        ("query", {}, {"ids": [], "state": "open"}),
        ("query", {"explode": False}, []),
        ("query", {"style": "pipeDelimited"}, []),
        ("query", {"style": "deepObject"}, {"id": {"in": []}, "state": "open"}),
        ("header", {}, []),
        ("cookie", {}, []),
    ],
)
def test_an_empty_filter_is_refused_and_not_dropped(api, place, fields, value):
    source = document(parameter("v", place, ANY, **fields), method="delete")
    assert "empty list or object" in api.refusal_of(source, {"v": value})


@pytest.mark.parametrize("media_type", [FORM, MULTIPART])
@pytest.mark.parametrize("items", [STRING, BINARY])
def test_an_empty_list_in_a_form_is_refused(api, media_type, items):
    source = with_body(record(ids={"type": "array", "items": items}), media_type)
    assert "ids: an empty list" in api.refusal_of(source, {"ids": []})


def test_an_empty_list_is_sent_where_it_goes_as_json(api):
    listed = {"name": "v", "in": "query", "content": {"application/json": {"schema": STRINGS}}}
    sent = api.request_for(with_body(record(a=ANY), FORM, listed), {"v": [], "a": {"b": []}})
    assert (unquote(sent.target), unquote(sent.body)) == ("/things?v=[]", 'a={"b":[]}')


@pytest.mark.parametrize("text", ["", ".", "..", "../admin", "a/../../b", "a\\..\\b", "..;x"])
def test_an_argument_cannot_climb_the_path(api, text):
    assert "id: it is part of the path" in api.refusal_of(document(path="/a/{id}"), {"id": text})


def test_a_slash_cannot_reach_another_operation_even_an_excluded_one(api):
    source = document(path="/users/{id}")
    source["paths"]["/users/{id}/keys"] = {"get": {"operationId": "keys"}}
    for text in ("1/keys", "1/Keys/", "1//keys"):
        assert "another endpoint" in api.refusal_of(source, {"id": text}, exclude="keys")
    assert api.request_for(source, {"id": "group/name"}).target == "/users/group%2Fname"


def test_a_header_cannot_add_another(api):
    source = document(parameter("X-Note", "header"))
    assert "line break" in api.refusal_of(source, {"X-Note": "a\r\nX-Admin: 1"})
    sent = api.request_for(source, {"X-Note": " 한글 "})
    assert sent.headers["x-note"].encode("latin-1").decode() == "한글"


def test_our_own_headers_are_no_arguments():
    names = ["Host", "Authorization", "Content-Length", "X-Tenant", "X-Free"]
    source = document(*(parameter(name, "header") for name in names))
    assert list(fields_of(source, headers={"x-tenant": "a"})) == ["X-Free"]


def test_an_exploded_object_cannot_set_another_parameter(api):
    source = document(parameter("where", schema={"type": "object"}), parameter("limit"))
    assert "another parameter" in api.refusal_of(source, {"where": {"limit": 9}})


def test_a_query_in_the_path_or_the_base_url_is_kept(api):
    source = document(parameter("q"), path="/목록?action=list#one")
    sent = api.request_for(source, {"q": "1"}, base_url=f"{api.url}/v1/?v=2")
    assert unquote(sent.target) == "/v1/목록?v=2&action=list&q=1"


def test_one_name_in_several_places_and_names_that_hosts_refuse(api):
    parameters = parameter("id"), parameter("$top"), parameter("top"), parameter("ids[]")
    body = record(id=INTEGER, self=STRING, **{"@type": STRING})
    source = with_body(body, "application/json", *parameters, path="/{id}")
    names = ["id", "query_id", "query_top", "top", "ids", "body_id", "self", "type"]
    assert list(fields_of(source)) == names
    sent = api.request_for(source, {name: str(number) for number, name in enumerate(names)})
    assert unquote(sent.target) == "/0?id=1&$top=2&top=3&ids[]=4"
    assert json.loads(sent.body) == {"id": 5, "self": "6", "@type": "7"}


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (STRINGS, ["a", "한"]),
        (STRING, "a"),
        (INTEGER, 0),
        ({"type": "object"}, {"a": None}),
        ({"type": "object"}, {}),
        ({"oneOf": [record(a=STRING), STRINGS]}, []),
    ],
)
def test_a_body_that_has_no_fields_is_one_argument(api, schema, value):
    sent = api.request_for(with_body(schema, "application/vnd.x+json"), {"body": value})
    assert json.loads(sent.body) == value
    assert sent.headers["content-type"] == "application/vnd.x+json"


def test_null_clears_a_field_and_what_is_left_out_is_not_sent(api):
    source = with_body(
        record(a={**STRING, "nullable": True}, b=STRING, c={**STRING, "default": "c"})
    )
    assert api.request_for(source, {"a": None, "b": None}).body == b'{"a":null}'
    assert api.request_for(source).body == b"{}"


def test_an_optional_body_may_be_left_out(api):
    source = with_body(record(["a"], a=STRING), required=False)
    assert "Required if" in fields_of(source)["a"]["description"]
    sent = api.request_for(source)
    assert sent.body == b"" and "content-type" not in sent.headers


def test_an_open_body_takes_further_fields(api):
    source = with_body({**record(a=STRING), "additionalProperties": True})
    assert json.loads(api.request_for(source, {"a": "1", "z": [2]}).body) == {"a": "1", "z": [2]}


def test_a_form(api):
    schema = record(text=STRING, tags=STRINGS, deep=ANY, plain=ANY)
    source = with_body(schema, FORM, encoding={"deep": {"style": "deepObject", "explode": True}})
    given = {"text": "한&a=b", "tags": ["a", "b"], "deep": [{"a": {"b": 1}}], "plain": {"a": 1}}
    sent = api.request_for(source, given)
    assert sent.headers["content-type"] == FORM
    assert parse_qsl(sent.body.decode()) == [
        *[("text", "한&a=b"), ("tags", "a"), ("tags", "b")],
        *[("deep[0][a][b]", "1"), ("plain", '{"a":1}')],
    ]


def parts_of(sent):
    head = f"Content-Type: {sent.headers['content-type']}\r\n\r\n".encode()
    return [
        (
            part.get_param("name", header="content-disposition"),
            part.get_filename(),
            part["content-type"],
            part.get_payload(decode=True),
        )
        for part in email.message_from_bytes(head + sent.body).get_payload()
    ]


def test_multipart(api):
    schema = record(note=STRING, meta=record(text=STRING), files={"type": "array", "items": BINARY})
    files = [
        {"filename": "a.png", "base64": base64.encodebytes(bytes(range(256))).decode()},
        {"filename": 'b"\r\nX: y.txt', "text": "한"},
    ]
    given = {"note": "n", "meta": {"text": "t"}, "files": files}
    assert parts_of(api.request_for(with_body(schema, MULTIPART), given)) == [
        ("note", None, None, b"n"),
        ("meta", None, "application/json", b'{"text":"t"}'),
        ("files", "a.png", "image/png", bytes(range(256))),
        ("files", "b%22%0D%0AX: y.txt", "text/plain", "한".encode()),
    ]


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ({"filename": "a.txt"}, "either text or base64"),
        ({"base64": "plain words!"}, "no base64"),
        ({"text": "", "mime_type": "a/b\r\nX: y"}, "no media type"),
    ],
)
def test_a_bad_file(api, file, words):
    assert words in api.refusal_of(with_body(record(f=BINARY), MULTIPART), {"f": file})


def test_swaggers_forms_and_bodies(api):
    note = {"name": "note", "in": "formData", "type": "string"}
    assert api.request_for(swagger(note, method="post"), {"note": "a b"}).body == b"note=a%20b"
    upload = swagger(note, {"name": "f", "in": "formData", "type": "file"}, method="post")
    sent = api.request_for(upload, {"f": {"filename": "a.txt", "text": "t"}})
    assert parts_of(sent) == [("f", "a.txt", "text/plain", b"t")]
    body = {"name": "thing", "in": "body", "schema": record(a=INTEGER)}
    assert api.request_for(swagger(body, method="put"), {"a": 1}).body == b'{"a":1}'


@pytest.mark.parametrize(
    ("media_type", "schema", "value", "body", "sent_as"),
    [
        ("text/markdown", STRING, "# 한", "# 한".encode(), "text/markdown"),
        ("application/xml", record(a=STRING), "<a/>", b"<a/>", "application/xml"),
        ("application/zip", BINARY, {"base64": "AAE="}, b"\0\1", "application/zip"),
        ("image/*", BINARY, {"base64": "AAE=", "filename": "a.png"}, b"\0\1", "image/png"),
        ("application/*+json", STRING, "a", b'"a"', "application/json"),
        ("*/*", STRINGS, ["a"], b'["a"]', "application/json"),
    ],
)
def test_other_bodies(api, media_type, schema, value, body, sent_as):
    sent = api.request_for(with_body(schema, media_type), {"body": value})
    assert (sent.body, sent.headers["content-type"]) == (body, sent_as)


@pytest.mark.parametrize(
    ("other", "refused", "sent"),
    [
        ("/users/all", "all", "allen"),
        ("/users/{name}:purge", "a:purge", "a:b"),
        ("/users/{name}:purge", "a/b:purge", "a/b"),
        ("/users/{id}.json", "1.json", "1.5"),
    ],
)
def test_an_argument_cannot_spell_another_operations_path(api, other, refused, sent):
    source = document(path="/users/{id}", method="delete")
    for path in (other, "/users/{same}", "/{kind}/allen"):  # the last two take nothing over
        source["paths"][path] = {"delete": {}}
    assert "another endpoint" in api.refusal_of(source, {"id": refused}, only="op")
    assert unquote(api.request_for(source, {"id": sent}).target) == f"/users/{sent}"


@pytest.mark.parametrize("key", ["action", "v"])
def test_an_exploded_object_cannot_repeat_a_query_that_is_fixed(api, key):
    source = document(parameter("where", schema={"type": "object"}), path="/?action=list")
    refusal = api.refusal_of(source, {"where": {key: "delete"}}, base_url=f"{api.url}?v=2")
    assert "another parameter" in refusal


@pytest.mark.parametrize("other", ["/refs/{ref}.{format}", "/refs/{first}-to-{last}"])
def test_a_path_that_is_nearly_all_placeholders_takes_no_ordinary_value(api, other):
    source = document(path="/refs/{ref}")
    source["paths"][other] = {"get": {}}
    assert api.request_for(source, {"ref": "v1.0"}).target == "/refs/v1.0"


@pytest.mark.parametrize(
    "schema",
    [
        record(["a", "z"], a=STRING),
        {**record(a=STRING), "patternProperties": {"^z": INTEGER}},
        {**record(a=STRING), "discriminator": {"propertyName": "a"}},
        {**record(a=STRING), "if": record(["a"]), "then": record(z=INTEGER)},
        {"anyOf": [{**record(a=STRING), "additionalProperties": True}, {"type": "null"}]},
        {"allOf": [record(a=STRING), {**record(b=STRING), "additionalProperties": True}]},
        {"allOf": [{"oneOf": [record(z=INTEGER)]}, {"oneOf": [record(a=STRING)]}]},
    ],
)
def test_a_body_is_open_if_the_document_hints_at_fields_that_are_not_listed(api, schema):
    assert api.request_for(with_body(schema), {"a": "1", "z": 2}).body == b'{"a":"1","z":2}'


@pytest.mark.parametrize("schema", [{"additionalProperties": BINARY}, STRING, {"type": "object"}])
def test_any_multipart_body_has_parts_and_takes_files(api, schema):
    sent = api.request_for(with_body(schema, MULTIPART), {"body": {"f": {"text": "t"}}})
    assert parts_of(sent) == [("f", "f", "application/octet-stream", b"t")]


FILE = {"filename": "a.txt", "text": "t"}
FILE_PART = "a.txt", "text/plain", b"t"


def offering(content, method="post", **encoding):
    media = {kind: {"schema": schema, "encoding": encoding} for kind, schema in content.items()}
    return document(method=method, requestBody={"content": media, "required": True})


def json_or_upload(schema, method="post", **encoding):
    """A body that has the file `f` and the field `v`, both as JSON and as multipart."""
    content = dict.fromkeys(["application/json", MULTIPART], record(f=BINARY, v=schema))
    return offering(content, method, **encoding)


@pytest.mark.parametrize("other", ["application/json", FORM])
@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (BINARY, FILE),
        ({**BINARY, "nullable": True}, FILE),
        ({"type": "array", "items": BINARY}, [FILE]),
        ({"anyOf": [BINARY, STRING]}, FILE),
        ({"type": "string", "contentMediaType": "text/plain"}, FILE),
    ],
)
def test_a_file_goes_as_multipart_whatever_else_is_offered(api, other, schema, value):
    source = offering(dict.fromkeys([other, MULTIPART], record(n=INTEGER, f=schema)))
    sent = api.request_for(source, {"n": 1, "f": value})
    assert parts_of(sent) == [("n", None, None, b"1"), ("f", *FILE_PART)]
    assert api.request_for(source, {"n": 1}).headers["content-type"] == other


def test_a_call_without_a_file_keeps_what_only_json_can_say(api):
    nullable = {"nullable": True}
    schema = record(f=BINARY | nullable, note=STRING | nullable, tags=STRINGS, data=ANY)
    source = offering(dict.fromkeys(["application/json", MULTIPART], schema))
    assert "note: null cannot" in api.refusal_of(source, {"f": FILE, "note": None})
    given = {"f": None, "note": None, "tags": [], "data": {"text": "no file"}}
    assert json.loads(api.request_for(source, given).body) == given


def test_json_and_multipart_may_have_different_fields(api):
    parts = record(["f"], f=BINARY, image=BINARY, part=STRING)
    source = offering(
        {"application/json": record(["url"], url=STRING, image=STRING), MULTIPART: parts}
    )
    for given in ({"url": "u"}, {"image": "id"}):
        assert json.loads(api.request_for(source, given).body) == given
    for name in ("f", "image"):
        assert parts_of(api.request_for(source, {name: FILE})) == [(name, *FILE_PART)]
    assert parts_of(api.request_for(source, {"part": "p"})) == [("part", None, None, b"p")]
    source = offering({"application/json": {}, MULTIPART: parts})
    assert parts_of(api.request_for(source, {"f": FILE})) == [("f", *FILE_PART)]


def test_a_part_with_no_type_takes_a_file_or_any_other_value(api):
    schema = record(one={}, many={"type": "array", "items": {}}, meta={})
    source = with_body(schema, MULTIPART, encoding={"meta": {"contentType": "application/json"}})
    assert "A file is" in fields_of(source)["one"]["description"]
    assert "either text or base64" in api.refusal_of(source, {"one": {"text": 5}})
    given = {"one": FILE, "many": [FILE, "word"], "meta": {"text": "t"}}
    assert parts_of(api.request_for(source, given)) == [
        *[("one", *FILE_PART), ("many", *FILE_PART), ("many", None, None, b"word")],
        ("meta", None, "application/json", b'{"text":"t"}'),
    ]


def test_a_part_that_is_not_listed_takes_a_file(api):
    source = with_body({**record(a=STRING), "additionalProperties": BINARY}, MULTIPART)
    assert parts_of(api.request_for(source, {"more": FILE})) == [("more", *FILE_PART)]


@pytest.mark.parametrize("value", [[1, 2], ["a"], [], [{"a": 1}, {"b": 2}], {"a": 1}])
def test_an_untyped_list_or_object_is_one_field_of_json(api, value):
    text = json.dumps(value, separators=(",", ":"))
    for source in (json_or_upload(ANY), with_body(record(f=BINARY, v=ANY), MULTIPART)):
        sent = api.request_for(source, {"f": FILE, "v": value})
        assert parts_of(sent)[1:] == [("v", None, "application/json", text.encode())]
    sent = api.request_for(with_body(record(v=ANY), FORM), {"v": value})
    assert parse_qsl(sent.body.decode()) == [("v", text)]


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (record(city=STRING), {"city": "Oslo"}),
        ({"type": "array", "items": record(city=STRING)}, [{"city": "Oslo"}]),
        ({"type": "array", "items": STRINGS}, [["a"]]),
        ({"type": "array", "items": {**STRING, "nullable": True}}, ["a", None]),
        ({"type": "array", "items": {}}, [1]),
        (ANY, "12"),
    ],
)
def test_a_value_that_an_upload_could_change_is_refused(api, schema, value):
    given = {"f": FILE, "v": value}
    assert "v: this value cannot" in api.refusal_of(json_or_upload(schema), given)
    assert json.loads(api.request_for(json_or_upload(schema), {"v": value}).body) == {"v": value}
    declared = json_or_upload(schema, v={"contentType": "application/json"})
    assert len(parts_of(api.request_for(declared, given))) == 2


def test_a_list_of_scalars_goes_beside_a_file(api):
    sent = api.request_for(json_or_upload(STRINGS), {"f": FILE, "v": ["a", "b"]})
    assert parts_of(sent)[1:] == [("v", None, None, b"a"), ("v", None, None, b"b")]


@pytest.mark.parametrize("nullable", [False, True])
def test_an_upload_does_not_leave_a_boolean_to_be_read_as_false(api, nullable):
    flag = {"type": "boolean", "nullable": nullable}
    assert "v: give true or false" in api.refusal_of(json_or_upload(flag), {"f": FILE})
    source = json_or_upload({**flag, "default": True})
    for given, written in [({}, b"true"), ({"v": False}, b"false")]:
        sent = api.request_for(source, {"f": FILE, **given})
        assert parts_of(sent)[1:] == [("v", None, None, written)]


@pytest.mark.parametrize("default", [{}, {"default": True}])
def test_a_patch_with_a_file_leaves_an_omitted_boolean_alone(api, default):
    source = json_or_upload({"type": "boolean", **default}, "patch")
    assert parts_of(api.request_for(source, {"f": FILE})) == [("f", *FILE_PART)]
