"""The analysis example: whose a handle is, which files it reads, and charts side by side."""

import ast
import re
from contextlib import ExitStack

import pytest

from mcpkit import DefinitionError, Server
from mcpkit.auth import Principal
from mcpkit.testing import Client
from tests.examples.loading import load_example
from tests.examples.sales import SALES, data_folder
from tests.wire import EXAMPLES, Peer

pytestmark = pytest.mark.slow

analysis = load_example("analysis.py")
GROUPS = {"by": "region", "column": "units"}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    folder = data_folder(tmp_path)
    monkeypatch.setenv("ANALYSIS_DATA", str(folder))
    return folder


@pytest.fixture
def connect(folder, monkeypatch):
    monkeypatch.setattr(analysis, "tables", analysis.Shelf())
    server = Server("analysis")
    server.include(analysis)
    with ExitStack() as stack:
        yield lambda who=None: stack.enter_context(Client(server, principal=who and Principal(who)))


def load(client, name="sales.csv"):
    return client.call("load_csv", name=name).value["handle"]


def is_held(client, handle):
    params = {"name": "top_rows", "arguments": {"handle": handle, "by": "units"}}
    return not client.request("tools/call", params).get("isError")


@pytest.mark.parametrize(
    ("tool", "more"),
    [("describe", {}), ("top_rows", {"by": "units"}), ("summarize", GROUPS), ("chart", GROUPS)],
)
def test_a_handle_serves_its_owner_alone(connect, tool, more):
    handle = load(connect("user-1"))
    assert connect("user-1").call(tool, handle=handle, **more).content
    for other in (connect("user-2"), connect()):
        refusal = other.call(tool, handle=handle, **more, expect_error=True).text
        assert refusal == other.call(tool, handle="unknown", **more, expect_error=True).text
        claim = other.call(tool, handle=handle, owner="user-1", **more, expect_error=True)
        assert "owner: unknown name" in claim.text


def test_handles_are_long_and_differ_throughout(connect):
    client = connect()
    handles = [load(client) for _ in range(20)]
    assert len(set(handles)) == 20 and min(map(len, handles)) >= 22
    assert all(len(set(letters)) > 1 for letters in zip(*handles, strict=True))


def test_a_caller_with_too_many_tables_loses_the_one_used_longest_ago(connect):
    busy, other = connect("user-1"), connect("user-2")
    others = load(other)
    first, second, *rest = [load(busy) for _ in range(analysis.MAX_TABLES_EACH)]
    assert is_held(busy, first)
    rest.append(load(busy))
    assert not is_held(busy, second)
    assert all(is_held(busy, handle) for handle in [first, *rest]) and is_held(other, others)


def test_tables_are_bounded_over_all_callers(connect, monkeypatch):
    monkeypatch.setattr(analysis, "MAX_TABLES", 3)
    clients = [connect(f"user-{n}") for n in range(5)]
    handles = [load(client) for client in clients]
    assert list(map(is_held, clients, handles)) == [False, False, True, True, True]


def test_only_csv_files_inside_the_folder_are_listed_and_read(connect, folder):
    outside = folder.with_name("data-private")  # fools a check by prefix
    for path in (outside / "pay.csv", folder / "2024" / "q1.csv", folder / "notes.txt"):
        path.parent.mkdir(exist_ok=True)
        path.write_text(SALES)
    (folder / "link.csv").symlink_to(outside / "pay.csv")
    (folder / "loop.csv").symlink_to("loop.csv")
    (folder / "door").symlink_to(outside)
    (folder / "folder.csv").mkdir()
    client = connect()
    assert client.call("list_files").value == ["2024/q1.csv", "sales.csv"]
    assert is_held(client, load(client, "2024/q1.csv"))
    names = ["../data-private/pay.csv", str(outside / "pay.csv"), (outside / "pay.csv").as_uri()]
    names += ["link.csv", "door/pay.csv", "loop.csv", "loop.csv/../link.csv", "folder.csv"]
    names += ["notes.txt", "absent.csv", "", "a\0.csv", "x" * 5000]
    refusals = {client.call("load_csv", name=name, expect_error=True).text for name in names}
    assert all(re.match("There is no such CSV|Invalid arguments", text) for text in refusals)


def test_nothing_is_served_until_a_folder_is_named(connect, monkeypatch):
    monkeypatch.delenv("ANALYSIS_DATA")
    with pytest.raises(DefinitionError, match="ANALYSIS_DATA"):
        connect().call("list_files")


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "cannot be read as CSV"),
        (b"a\n\xff\n", "cannot be read as CSV"),
        (b'a\n"open', "cannot be read as CSV"),
        (b"a,b\n1,200,3\n", "Expected 2 fields in line 2"),
        (b"a,a\n1,2\n", "a name twice"),
        (b"a\n" + b"1\n" * 100, "larger than 100 bytes"),
    ],
    ids=["empty", "not UTF-8", "open quote", "long row", "same name", "large"],
)
def test_a_bad_file_is_refused_with_a_reason(connect, folder, monkeypatch, data, reason):
    monkeypatch.setattr(analysis, "MAX_FILE_BYTES", 100)
    (folder / "bad.csv").write_bytes(data)
    assert reason in connect().call("load_csv", name="bad.csv", expect_error=True).text


CLEAN = "day,area,zip,price\n2024-02-01,NA,01234,1.5\n2024-03-04,Süd,20095,2\n"


@pytest.mark.parametrize(
    ("text", "options", "reason"),
    [
        (CLEAN, {}, None),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}, None),
        (CLEAN.replace(",", " , ").replace("ü", "u\u0308"), {}, None),
        (CLEAN.replace("\n", ",\n,,,,\n"), {}, None),
        (CLEAN.replace(",", "\t"), {"separator": "\t"}, "separator"),
        (
            CLEAN.replace(",", ";").replace(".", ","),
            {"separator": ";", "decimal": ","},
            "separator",
        ),
        ("Sales\n\n" + CLEAN, {"skip_first": 1}, "skip_first"),
        ("Sales,,,\n" + CLEAN, {"skip_first": 1}, "skip_first"),
        (CLEAN + "Total,,,3.5\n", {"skip_last": 1}, "skip_last"),
        (
            CLEAN.replace("2024-02-01", "01/02/2024").replace("2024-03-04", "04/03/2024"),
            {"date_format": "%d/%m/%Y"},
            "'01/02/2024' in 'day'",
        ),
    ],
    ids=range(10),
)
def test_a_file_reads_the_same_however_it_was_saved(connect, folder, text, options, reason):
    (folder / "saved.CSV").write_bytes(text.encode())
    client, arguments = connect(), {"name": "saved.CSV", "dates": ["day"]}
    assert "saved.CSV" in client.call("list_files").value
    if reason:
        assert reason in client.call("load_csv", **arguments, expect_error=True).text
    assert client.call("load_csv", **arguments, **options).value["first_rows"] == [
        {"day": "2024-02-01T00:00:00", "area": "NA", "zip": "01234", "price": 1.5},
        {"day": "2024-03-04T00:00:00", "area": "Süd", "zip": "20095", "price": 2},
    ]


def test_a_sum_of_nothing_is_null_and_a_word_among_numbers_is_named(connect, folder):
    (folder / "gaps.csv").write_text("g,a,b\nx,1,2\ny,n/a,#REF!\n")
    client = connect()
    groups = {"handle": load(client, "gaps.csv"), "by": "g"}
    assert [row["sum_of_a"] for row in client.call("summarize", **groups, column="a").value] == [
        1,
        None,
    ]
    assert "'#REF!'" in client.call("summarize", **groups, column="b", expect_error=True).text


@pytest.mark.parametrize("tool", ["summarize", "chart"])
def test_a_bad_grouping_is_refused_with_a_reason(connect, folder, tool):
    (folder / "long.csv").write_text("n,word\n" + "".join(f"{n},w\n" for n in range(300)))
    client = connect()
    handle = load(client, "long.csv")
    for by, column, reason in [
        ("wrod", "n", "Columns: n, word"),
        ("n", "word", "can only be counted"),
        ("n", "n", "makes 300 groups"),
    ]:
        result = client.call(tool, handle=handle, by=by, column=column, expect_error=True)
        assert reason in result.text


def test_charts_drawn_side_by_side_are_those_drawn_alone(folder):
    (folder / "odd.csv").write_text("label,a,b\n$5 ^^ $10,1,9\nplain,4,2\nplain,7,1\n")
    with Peer(EXAMPLES / "analysis.py") as peer:
        peer.greet()
        handle = peer.call("load_csv", name="odd.csv")["structuredContent"]["handle"]
        charts = [
            {"handle": handle, "by": "label", "column": column, "statistic": statistic}
            for column in "ab"
            for statistic in ("sum", "max")
        ]
        alone = [peer.call("chart", **chart)["content"] for chart in charts]
        assert len({block["data"] for [block] in alone}) == 4
        ids = [peer.begin("tools/call", {"name": "chart", "arguments": c}) for c in charts * 3]
        assert [peer.reply(id)["result"]["content"] for id in ids] == alone * 3


def test_it_converts_nothing_itself():
    tree = ast.parse((EXAMPLES / "analysis.py").read_text("utf-8"))
    used = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    converting = {"to_dict", "to_json", "tolist", "to_list", "item", "astype"}
    assert used.isdisjoint({*converting, "savefig", "isoformat", "register_type"})
