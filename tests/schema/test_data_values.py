"""Arrays, frames, buffers and missing values convert alike with any hint, and at any depth."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, make_dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from io import BytesIO
from typing import Any, Literal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from jsonschema import validate
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, create_model

from mcpkit import DefinitionError, Result, Server
from mcpkit.testing import Client

NO_HINT = object()
COLUMNS = {"shop": ["a", "b", "a"], "year": [2020, 2021, 2021], "sum": [1.5, math.nan, 3.0]}
FRAME = pd.DataFrame(COLUMNS)
RECORDS = [
    {"shop": "a", "year": 2020, "sum": 1.5},
    {"shop": "b", "year": 2021, "sum": None},
    {"shop": "a", "year": 2021, "sum": 3.0},
]


@dataclass
class Sale:
    shop: str
    year: int
    sum: float | None


class SaleModel(BaseModel):
    shop: str
    year: int
    sum: float | None


def call(value, hint=NO_HINT, server=None, **options):
    def give():
        return value

    if hint is not NO_HINT:
        give.__annotations__["return"] = hint
    server = server or Server("test")
    server.tool(give)
    with Client(server) as client:
        result = client.call("give", **options)
        schema = client.list_tools()[0].get("outputSchema")
    if schema and not result.is_error:
        validate(result.raw["structuredContent"], schema)
    return result


def assert_sent(value, hint, expected):
    """As text, since Python holds 1, 1.0 and True equal."""
    assert call(value, hint).text == json.dumps(expected, separators=(",", ":"))


def refusal(value, hint=NO_HINT):
    return call(value, hint, expect_error=True).text


#: A value, what the client gets, and the hints that fit it.
CASES = {
    "int64": (np.int64(3), 3, [int, np.int64, int | str, Literal[3]]),
    "uint64": (np.uint64(2**64 - 1), 2**64 - 1, [int]),
    "float32": (np.float32(0.1), 0.1, [float, np.float32, np.floating, float | str]),
    "bool": (np.True_, True, [bool, np.bool_, int | bool]),
    "day": (np.datetime64("2020-01-02"), "2020-01-02", [date, np.datetime64]),
    "nanoseconds": (np.datetime64("2020-01-02T03:04", "ns"), "2020-01-02T03:04:00", [datetime]),
    "timedelta64": (np.timedelta64(5, "s"), "PT5S", [timedelta, np.timedelta64]),
    "matrix": (np.eye(2, dtype=int), [[1, 0], [0, 1]], [NDArray[np.int64], list[list[int]]]),
    "no dimensions": (np.array(5), 5, [int]),
    "NaN in an array": (np.array([0.1, np.nan], "f4"), [0.1, None], [Sequence[float | None]]),
    "masked": (np.ma.array([1, 2], mask=[0, 1]), [1, None], [np.ndarray, list[int | None]]),
    "structured": (np.array([(1, 0.5)], "i4,f4"), [{"f0": 1, "f1": 0.5}], [np.ndarray]),
    "numpy keys": ({np.int64(1): np.int64(2)}, {"1": 2}, [dict[int, int]]),
    "pandas frame": (FRAME, RECORDS, [pd.DataFrame, list[Sale], list[SaleModel], list]),
    "polars frame": (pl.DataFrame(COLUMNS), RECORDS, [pl.DataFrame, list[Sale], list[SaleModel]]),
    "no rows": (FRAME[:0], [], [pd.DataFrame, list[Sale]]),
    "a row": (FRAME.iloc[1], RECORDS[1], [pd.Series, Sale, SaleModel, dict[str, Any]]),
    "labels": (FRAME.groupby("shop")["year"].max(), {"a": 2021, "b": 2021}, [dict[str, int]]),
    "years": (FRAME.groupby("year").size(), {"2020": 1, "2021": 2}, [pd.Series, dict[int, int]]),
    "a column": (FRAME["sum"], [1.5, None, 3.0], [pd.Series, list[float | None]]),
    "an index": (FRAME.columns, list(COLUMNS), [pd.Index, list[str]]),
    "polars series": (pl.Series([0.1, None], dtype=pl.Float32), [0.1, None], [pl.Series]),
    "timestamp": (pd.Timestamp("2020-01-02"), "2020-01-02T00:00:00", [datetime]),
    "period": (pd.Period("2020-01"), "2020-01", [pd.Period, str]),
    "memoryview": (memoryview(b"\xff\n"), "/wo=", [bytes, memoryview]),
    "BytesIO": (BytesIO(b"\xff\n"), "/wo=", [bytes, BytesIO]),
}
EACH_CASE = pytest.mark.parametrize(("value", "expected", "hints"), CASES.values(), ids=list(CASES))


@EACH_CASE
def test_a_hint_changes_nothing(value, expected, hints):
    for hint in [NO_HINT, Any, *hints]:
        if hint is str:  # which is sent as text, and not as JSON
            assert call(value, hint).text == expected
        else:
            assert_sent(value, hint, expected)


@EACH_CASE
def test_depth_changes_nothing(value, expected, hints):
    for hint in [Any, *hints]:
        box = make_dataclass("Box", [("item", hint)])
        for outer in (NO_HINT, dict[str, list[box | None]]):
            assert_sent({"in": [box(value)]}, outer, {"in": [{"item": expected}]})
    model = create_model("Model", item=(Any, ...))
    if not isinstance(value, BytesIO):  # pydantic itself dumps a file, as an iterator of lines
        assert_sent(model(item=value), model, {"item": expected})
    whole = call(Result(structured={"item": value}))
    assert whole.raw["structuredContent"] == {"item": expected}


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (FRAME[FRAME["year"] > 2020].reset_index(drop=True), RECORDS[1:]),
        (FRAME.set_index("shop"), RECORDS),
        (FRAME.set_index("shop", drop=False), RECORDS),
        (FRAME.set_index(["shop", "year"]), RECORDS),
        (FRAME.set_index(["shop", "year"])["sum"], RECORDS),
        (FRAME.set_index("year")[["shop"]][:1], [{"year": 2020, "shop": "a"}]),
        (FRAME[["year"]].describe()[:1], [{"index": "count", "year": 3.0}]),
        (FRAME.groupby("year")[["year"]].count()[:1], [{"year_index": 2020, "year": 1}]),
        (
            FRAME.groupby("shop").agg({"year": ["min", "max"]})[:1],
            [{"shop": "a", "year_min": 2020, "year_max": 2021}],
        ),
        (pd.Series([1, 2], ["a", "a"]), [{"index": "a", "value": 1}, {"index": "a", "value": 2}]),
    ],
)
def test_a_meaningful_index_is_kept(table, expected):
    assert_sent(table, NO_HINT, expected)


def test_every_kind_of_column_can_have_a_gap():
    columns = {
        "time": pd.to_datetime(["2020-01-01", None]),
        "span": pd.to_timedelta([1, None], unit="s"),
        "whole": pd.array([1, None], "Int64"),
        "short": pd.array([0.1, None], "Float32"),
        "flag": pd.array([True, None], "boolean"),
        "text": pd.array(["a", None], "string"),
        "kind": pd.Categorical(["a", None]),
    }
    full = dict(zip(columns, ["2020-01-01T00:00:00", "PT1S", 1, 0.1, True, "a", "a"], strict=True))
    assert_sent(pd.DataFrame(columns), pd.DataFrame, [full, dict.fromkeys(columns)])


@pytest.mark.parametrize("names", [["a", "a"], [1, "1"]])
def test_columns_of_one_name_are_refused_and_not_merged(names):
    assert "invalid result" in refusal(pd.DataFrame([[1, 2]], columns=names))


MISSING = [math.nan, np.float32("nan"), Decimal("NaN"), np.datetime64("NaT", "s"), pd.NaT, pd.NA]


@pytest.mark.parametrize("missing", [*MISSING, np.ma.masked], ids=repr)
def test_a_missing_value_is_null_only_where_the_schema_admits_it(missing):
    assert_sent([missing], NO_HINT, [None])
    for hint in (float, int, str, bool, datetime, date, timedelta, Decimal, int | str):
        assert_sent([missing], list[hint | None], [None])
        assert "[0]: expected" in refusal([missing], list[hint])


@pytest.mark.parametrize("hint", [NO_HINT, list[float | None]])
def test_infinity_is_not_missing(hint):
    assert "[1]: expected a finite number" in refusal(np.array([1, np.inf]), hint)


@pytest.mark.parametrize("field", [datetime | None, Any], ids=["optional", "any"])
@pytest.mark.parametrize("is_hinted", [True, False])
def test_a_missing_date_in_a_model_is_null(field, is_hinted):
    model = create_model("Model", day=(field, ...))
    assert_sent(model(day=pd.NaT), model if is_hinted else NO_HINT, {"day": None})


def test_a_frame_with_gaps_fits_a_list_of_models():
    model = create_model("Model", day=(datetime | None, ...), units=(int | None, ...))
    frame = pd.DataFrame({"day": pd.to_datetime([None]), "units": pd.array([None], "Int64")})
    assert_sent(frame, list[model], [{"day": None, "units": None}])


def test_a_model_that_holds_a_frame_may_be_the_hint():
    class Report(BaseModel):
        model_config = ConfigDict(arbitrary_types_allowed=True)
        table: pd.DataFrame

    for hint in (NO_HINT, Report):
        assert_sent(Report(table=FRAME), hint, {"table": RECORDS})


@pytest.mark.parametrize(
    ("value", "hint"),
    [(np.True_, int), (np.float32(0.5), int), (np.timedelta64(5, "ns"), int), (FRAME, list[str])],
)
def test_a_wrong_hint_is_still_an_error(value, hint):
    assert "invalid result" in refusal(value, hint)


@pytest.mark.parametrize(
    ("value", "name", "remedy"),
    [
        (Fraction(1, 2), "fractions.Fraction", "register_type"),
        (np.complex64(1), "complex", "register_type"),
        (pl.LazyFrame(COLUMNS), "polars.lazyframe.frame.LazyFrame", "collect()"),
        (FRAME.groupby("shop"), "DataFrameGroupBy", "register_type"),
    ],
    ids=["fraction", "complex", "lazy", "groups"],
)
def test_anything_else_is_refused_with_its_place_its_name_and_a_remedy(value, name, remedy):
    text = refusal({"in": [value]})
    assert "in[0]: " in text and name in text and remedy in text


@pytest.mark.parametrize("hint", [NO_HINT, pd.DataFrame])
def test_a_registered_conversion_wins(hint):
    server = Server("test")
    server.register_type(pd.DataFrame, list[int], load=pd.DataFrame, dump=lambda t: list(t.shape))
    assert call(FRAME, hint, server).text == "[3,3]"


@pytest.mark.parametrize("hint", [pd.DataFrame, pl.DataFrame, np.ndarray])
def test_these_types_are_for_results_alone(hint):
    def take(table: hint): ...

    with pytest.raises(DefinitionError, match="parameter 'table'"):
        Server("test").tool(take)


@pytest.mark.parametrize(
    ("value", "expected"),
    [(FRAME, RECORDS), (np.arange(2), [0, 1]), (memoryview(b"\xff"), b"\xff")],
    ids=["frame", "array", "buffer"],
)
def test_a_resource_converts_as_a_tool_does(value, expected):
    server = Server("test")
    server.resource("x://data", name="data")(lambda: value)
    with Client(server) as client:
        got = client.read("x://data")
    assert (got if isinstance(got, bytes) else json.loads(got)) == expected
