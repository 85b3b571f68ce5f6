"""The plugin `budget`: how results of each kind are cut."""

import asyncio
import json
import re
import threading
from dataclasses import dataclass
from typing import Annotated

import pytest

from mcpkit import (
    Context,
    DefinitionError,
    EmbeddedResource,
    Field,
    Image,
    ResourceLink,
    Result,
    Server,
    Text,
    ToolError,
)
from mcpkit.plugins import budget
from mcpkit.plugins.budget import _serving
from mcpkit.plugins.tasks import setup as tasks
from mcpkit.plugins.tasks import task
from mcpkit.testing import Client
from tests.plugins.deployment import CAPABILITIES
from tests.plugins.reading import (
    NOTE_KEY,
    blocks_of,
    budgeted,
    call,
    follow,
    note_of,
    read_all,
    text_of,
    value_of,
    weight,
)
from tests.plugins.waiting import eventually
from tests.wire import ERAS, REVISIONS, Peer, cli, stateless_meta, write_module

ROWS = [{"id": number, "name": f'Zoë "{number}"'} for number in range(5000)]
NUMBERS = list(range(5000))
LINES = "".join(f"line {number} ✓\n" for number in range(5000))
LIFT = "anthropic/maxResultSizeChars"


@dataclass
class Report:
    passed: list[int]
    failed: Annotated[list[int], Field(min_length=3)]
    pair: tuple[str, list[int]]
    title: str


def parts_of(value, returns=None, protocol=REVISIONS[-1], **options):
    def large():
        return value

    if returns:
        large.__annotations__["return"] = returns
    server = budgeted()
    server.tool(large, **options)
    with Client(server, protocol=protocol) as client:
        return read_all(client, "large")


@pytest.mark.parametrize("protocol", REVISIONS)
def test_rows_add_up_in_every_revision(protocol):
    parts = parts_of(ROWS, list[dict], protocol)
    assert value_of(parts) == ({"result": ROWS} if protocol >= "2025-06-18" else ROWS)
    shown = json.loads(parts[0]["content"][1]["text"])
    assert shown == ROWS[: len(shown)]
    assert f"part 1 of {len(parts)} " in note_of(parts[0])
    assert f"has {len(shown)} of 5,000 elements" in note_of(parts[0])
    left = int(re.search(r"About ([\d,]+) bytes", note_of(parts[0]))[1].replace(",", ""))
    assert left == sum(weight(part["content"][1:]) for part in parts[1:])
    assert all(weight(part["content"]) > 9000 for part in parts[:-1])
    assert note_of(parts[-1]).endswith("This is the end of the result.")


@pytest.mark.parametrize("revision", ERAS)
def test_on_stdio_the_tool_runs_once_and_nothing_is_logged(tmp_path, revision):
    source = """
        from mcpkit import Server
        from mcpkit.plugins import budget

        server = Server("large")
        server.use(budget)
        runs = iter([list(range(50_000))])

        @server.tool
        def numbers() -> list[int]:
            return next(runs)
    """
    with Peer(write_module(tmp_path, source)) as peer:
        peer.greet(revision)
        assert value_of(follow(peer.call("numbers"), peer.call)) == {"result": list(range(50_000))}
        peer.finish()
        assert "characters" not in peer.stderr


def test_what_fits_is_untouched_and_one_byte_more_is_cut():
    text = "a" * (10_000 - weight([{"type": "text", "text": ""}]))
    assert [part["content"] for part in parts_of(text)] == [[{"type": "text", "text": text}]]
    assert len(parts_of(text[1:] + "é")) == 2


def test_text_is_cut_between_lines():
    parts = parts_of(LINES, str)
    assert text_of(parts) == LINES
    assert all(block["text"].endswith("✓\n") for block in blocks_of(parts))


@pytest.mark.parametrize("structured", [False, True])
def test_no_part_has_2000_lines(structured):
    parts = parts_of("1\n" * 3000, str, structured_output=structured)
    assert len(parts) > 1
    assert all(block["text"].count("\n") < 1900 for block in blocks_of(parts))


def test_a_structured_string_stays_plain_text():
    parts = parts_of(LINES, str, structured_output=True)
    assert value_of(parts) == {"result": LINES}
    assert parts[0]["content"][1]["text"] == parts[0]["structuredContent"]["result"] != ""


def test_large_members_share_the_first_part_and_small_ones_stay_whole():
    parts = parts_of(Report(NUMBERS, NUMBERS, ("x", NUMBERS), "Nightly"), Report)
    head = parts[0]["structuredContent"]
    assert min(len(head["passed"]), len(head["failed"]), len(head["pair"][1])) > 500
    assert (head["title"], head["pair"][0]) == ("Nightly", "x")
    assert all(f"/{place} has " in note_of(parts[0]) for place in ("passed", "failed", "pair/1"))
    expected = {"passed": NUMBERS, "failed": NUMBERS, "pair": ["x", NUMBERS], "title": "Nightly"}
    assert value_of(parts) == expected


def test_a_small_member_stays_beside_two_large_ones_that_no_schema_requires():
    value = {"stdout": LINES, "stderr": LINES, "status": 3}
    parts = parts_of(value, dict)
    assert parts[0]["structuredContent"]["status"] == 3
    assert list(value_of(parts).items()) == list(value.items())


def test_a_mapping_of_many_large_members_is_cut_between_them():
    files = {f"file {number}": LINES[:12_000] for number in range(20)}
    parts = parts_of(files, dict[str, str])
    assert list(parts[0]["structuredContent"]) == [NOTE_KEY, "file 0"]
    assert value_of(parts) == files


def test_a_mapping_keeps_its_order():
    counts = {f"key {number}": number for number in reversed(NUMBERS)}
    parts = parts_of(counts, dict[str, int])
    assert not parts[0].get("isError")
    assert list(value_of(parts).items()) == list(counts.items())


def test_only_a_schema_that_needs_it_is_amended():
    server = budgeted()
    closed = {"type": "object", "additionalProperties": False}
    server.tool(lambda: None, name="closed", output_schema=closed)
    server.tool(lambda: None, name="open", output_schema={"type": "object"})
    with Client(server) as client:
        schemas = {tool["name"]: tool.get("outputSchema") for tool in client.list_tools()}
    assert list(schemas["closed"]["properties"]) == [NOTE_KEY] and "properties" not in closed
    assert schemas["open"] == {"type": "object"}


def test_only_an_element_that_is_too_large_alone_is_split():
    files = [{"text": "a" * 6000}, {"text": "b" * 6000}, {"text": LINES, "n": 1}, {"text": "c"}]
    parts = parts_of(files, list[dict])
    assert value_of(parts) == {"result": files}
    pieces = [json.loads(block["text"]) for block in blocks_of(parts[1:])]
    assert parts[0]["structuredContent"]["result"] + pieces[0]["value"] == files[:2]
    assert pieces[1]["value"][0]["n"] == 1 and "/result/2/text has " in note_of(parts[2])
    assert pieces[2]["path"] == ["result", 2, "text"] and pieces[2]["value"].endswith("\n")


def test_json_in_a_string_is_cut_between_elements():
    parts = parts_of(json.dumps({"rows": ROWS, "total": 5000}), str)
    assert json.loads(parts[0]["content"][1]["text"])["total"] == 5000
    assert value_of(parts) == {"rows": ROWS, "total": 5000}


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(ROWS, indent=1),
        "[" + "1.10," * 5000 + "1]",
        "[" + "NaN," * 5000 + "1]",
        "{" + '"a":1,' * 5000 + '"a":2}',
        "[" * 20_000 + "]" * 20_000,
        "[" * 600 + json.dumps(LINES) + "]" * 600,
        json.dumps({"k" * 20_000: 1}, separators=(",", ":")),
    ],
    ids=["indented", "digits", "nan", "repeated key", "too deep", "deep", "huge key"],
)
def test_json_that_cannot_be_cut_as_a_value_is_cut_as_text(text):
    assert text_of(parts_of(text, str)) == text


def holding(schema):
    return {"type": "object", "properties": {"a": schema}, "required": ["a"]}


@pytest.mark.parametrize(
    "schema",
    [
        holding({"minItems": 5000}),
        holding({"contains": {"const": 4999}}),
        holding({"const": NUMBERS}),
        holding({"oneOf": [{"minItems": 1}, {"maxItems": 4000}]}),
        holding({"not": {"maxItems": 4000}}),
        {"type": "object", "maxProperties": 1},
        {"type": "object", "patternProperties": {"": {"type": "array"}}},
        {"type": "object", "allOf": [{"additionalProperties": {"type": "array"}}]},
        {"type": "object", "properties": {NOTE_KEY: {"type": "integer"}}},
    ],
)
def test_with_no_valid_cut_it_is_an_error_that_still_gives_everything(schema):
    parts = parts_of({"a": NUMBERS}, output_schema=schema)
    assert parts[0]["isError"] and "structuredContent" not in parts[0]
    assert note_of(parts[0]).startswith("The tool succeeded; do not run it again.")
    assert value_of(parts) == {"a": NUMBERS}


def test_the_key_that_tells_a_union_s_branches_apart_is_kept():
    branches = [{"properties": {"kind": {"const": kind}}} for kind in ("cat", "dog")]
    schema = {"type": "object", "oneOf": branches, "discriminator": {"propertyName": "kind"}}
    value = {**{f"key {number}": number for number in NUMBERS}, "kind": "cat"}
    parts = parts_of(value, output_schema=schema)
    assert parts[0]["structuredContent"]["kind"] == "cat" and value_of(parts) == value


@pytest.mark.parametrize(
    "rule",
    [
        {"enum": [{"a": 1}]},
        {"not": {"minProperties": 2}},
        {"if": {"required": ["a"]}, "then": {"maxProperties": 1}},
        {"dependentSchemas": {"a": {"maxProperties": 1}}},
    ],
)
def test_the_note_does_not_break_a_rule_for_the_whole_object(rule):
    parts = parts_of(Result(LINES, structured={"a": 1}), output_schema={"type": "object", **rule})
    assert text_of(parts) == LINES + '{"a":1}'


def test_middleware_added_after_the_plugin_sees_the_whole_result():
    server = budgeted()
    server.tool(lambda: LINES, name="large")

    @server.middleware(methods=["tools/call"])
    async def redact(request, call_next):
        result = await call_next(request)
        if request.params["name"] == "large":
            result["content"][0]["text"] = result["content"][0]["text"].replace("✓", "")
        return result

    with Client(server) as client:
        assert text_of(read_all(client, "large")) == LINES.replace("✓", "")


def test_a_client_that_is_shown_no_schema_needs_no_error():
    schema = holding({"minItems": 5000})
    parts = parts_of({"a": NUMBERS}, protocol="2025-03-26", output_schema=schema)
    assert not parts[0].get("isError") and value_of(parts) == {"a": NUMBERS}


def test_the_note_does_not_replace_a_key_of_the_value():
    value = {NOTE_KEY: "the tool's own", "a": NUMBERS}
    assert value_of(parts_of(value, dict)) == value


def test_text_that_differs_from_the_structured_content_is_sent_too():
    parts = parts_of(Result(LINES, structured={"rows": ROWS}, meta={"took": 1}))
    assert parts[0]["_meta"]["took"] == 1
    pieces = [part for part in parts[1:] if "the structured result" in note_of(part)]
    assert value_of([parts[0], *pieces]) == {"rows": ROWS}
    assert text_of([part for part in parts[1:] if part not in pieces]) == LINES


def test_small_structured_content_carries_the_note_for_large_text():
    parts = parts_of(Result(LINES, structured={"lines": 5000}))
    assert parts[0]["structuredContent"] == {NOTE_KEY: note_of(parts[0]), "lines": 5000}
    assert text_of(parts) == LINES


@pytest.mark.parametrize("shows_structure", [False, True])
@pytest.mark.parametrize(
    "text", [["A summary"], [LINES], LINES.splitlines()], ids=["short", "long", "blocks"]
)
def test_a_host_that_shows_text_or_structure_alone_misses_no_beginning(text, shows_structure):
    first, *later = parts_of(Result(text, structured={"rows": ROWS}))
    dropped = {"content": []} if shows_structure else {"structuredContent": None}
    shown = json.dumps([first | dropped, *later])
    assert list(map(int, re.findall(r'id\\?": ?(\d+)', shown))) == NUMBERS
    if len("".join(text)) > 10_000:
        assert list(map(int, re.findall(r"line (\d+)", shown))) == NUMBERS


def test_a_summary_beside_the_json_stays_in_the_first_part():
    parts = parts_of(Result(["5,000 rows", json.dumps({"rows": ROWS})], structured={"rows": ROWS}))
    assert parts[0]["content"][1]["text"] == "5,000 rows"
    assert value_of(parts) == {"rows": ROWS}


def test_many_small_blocks_stay_whole_and_share_parts():
    parts = parts_of([Text(str(number), annotations={"priority": 1}) for number in NUMBERS])
    assert [(int(b["text"]), b["annotations"]) for b in blocks_of(parts)] == [
        (number, {"priority": 1}) for number in NUMBERS
    ]
    assert len(parts) < 40


def test_an_embedded_resource_keeps_its_uri():
    parts = parts_of(EmbeddedResource("memo://log", LINES))
    assert {block["resource"]["uri"] for block in blocks_of(parts)} == {"memo://log"}
    assert text_of(parts) == LINES


def test_a_link_that_is_too_large_alone_is_split_as_text():
    assert value_of(parts_of(ResourceLink("memo://a", description=LINES)))["description"] == LINES


def test_images_and_blobs_are_untouched_and_not_counted():
    media = [Image(b"\x89PNG" * 12_500, "image/png"), EmbeddedResource("memo://a", b"x" * 50_000)]
    (whole,) = parts_of(["A picture", *media])
    parts = parts_of([LINES, *media])
    assert parts[0]["content"][2:] == whole["content"][1:] and text_of(parts) == LINES


def test_an_error_is_untouched():
    server = budgeted()

    @server.tool
    def fail() -> str:
        raise ToolError(LINES)

    with Client(server) as client:
        assert client.call("fail", expect_error=True).text == LINES


@pytest.mark.parametrize("protocol", ERAS)
def test_a_question_is_untouched_and_the_result_after_it_is_cut(protocol):
    server = budgeted()

    @server.tool
    def ask(ctx: Context) -> list[int]:
        return NUMBERS if ctx.confirm(LINES) else []

    with Client(server, protocol=protocol, answers=[True]) as client:
        parts = read_all(client, "ask")
    assert client.questions[0]["message"] == LINES
    assert len(parts) > 1 and value_of(parts) == {"result": NUMBERS}


def test_the_result_of_a_task_is_cut(tmp_path):
    server = budgeted()
    server.use(tasks, store=str(tmp_path / "tasks.db"))

    @server.tool
    @task
    def slow() -> Annotated[list[int], Field(min_length=3000)]:
        return NUMBERS

    @server.tool
    @task
    def rows() -> list[dict]:
        return ROWS

    def parts_of_task(name):
        meta = {"_meta": stateless_meta(CAPABILITIES)}
        id = client.request("tools/call", {"name": name, **meta})["taskId"]
        get = {"taskId": id, **meta}
        first = eventually(lambda: client.request("tasks/get", get).get("result"))
        return follow(first, lambda name, cursor: call(client, name, cursor=cursor))

    with Client(server) as client:
        assert value_of(parts_of_task("rows")) == {"result": ROWS}
        assert parts_of_task("slow")[0]["isError"]  # so the tool's schema was heeded


def test_the_event_loop_serves_others_during_a_cut(monkeypatch):
    server, cut = budgeted(), _serving.cut
    cutting, served = threading.Event(), threading.Event()
    server.tool(lambda: LINES, name="large")

    @server.tool
    async def small() -> None:
        served.set()

    def held_up(*arguments):
        cutting.set()
        assert served.wait(30)
        return cut(*arguments)

    async def main():
        async with Client(server) as client:
            large = asyncio.ensure_future(client.call("large"))
            await asyncio.to_thread(cutting.wait, 30)
            await client.call("small")
            assert (await large).text.startswith("INCOMPLETE")

    monkeypatch.setattr(_serving, "cut", held_up)
    asyncio.run(main())


@pytest.mark.parametrize(
    "options",
    [
        *({"chars": 1999}, {"chars": 2500.5}, {"chars": "many"}),
        *({"memory": 128}, {"memory": None}, {"ttl": 0}, {"ttl": None}),
    ],
)
def test_a_bad_option_stops_the_start(options):
    with pytest.raises(DefinitionError, match=next(iter(options))):
        Server("large").use(budget, **options)


def test_a_second_use_says_so():
    with pytest.raises(DefinitionError, match=r"has a budget already; keep one use\("):
        budgeted().use(budget, chars=20_000)


def test_only_several_processes_stop_the_start(monkeypatch):
    monkeypatch.setenv("MCPKIT_PROCESSES", "1")
    assert metas_of(budgeted())
    monkeypatch.setenv("MCPKIT_PROCESSES", "10")
    with pytest.raises(DefinitionError, match=r"--workers 10.*one worker"):
        metas_of(budgeted())


@pytest.mark.slow
def test_the_command_ends_under_several_workers():
    done = cli("--plugin", "budget", "--http", "--port", "0", "--workers", "2", timeout=20)
    assert done.returncode and "one worker" in done.stderr and "Traceback" not in done.stderr


def metas_of(server, **options):
    with Client(server, **options) as client:
        return {tool["name"]: tool.get("_meta") for tool in client.list_tools()}


def test_larger_parts_lift_the_cut_of_claude_code():
    server = budgeted(chars=100_000)
    server.tool(lambda: "", name="plain", meta={"own": 1})
    server.tool(lambda: "", name="low", meta={LIFT: 60_000})
    server.tool(lambda: "", name="enough", meta={LIFT: 200_000})
    lifted = {LIFT: 500_000}
    assert metas_of(server) == {
        "read_more": lifted,
        "plain": {"own": 1, **lifted},
        "low": lifted,
        "enough": {LIFT: 200_000},
    }
    assert not any(metas_of(server, protocol="2025-03-26").values())
    server.use("search")
    assert metas_of(server)["call_tool"] == lifted


def test_parts_of_the_default_size_add_nothing_to_the_list():
    assert metas_of(budgeted()) == {"read_more": None}
