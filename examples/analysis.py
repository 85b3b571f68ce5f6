"""Tables and charts from CSV files. Each tool returns what pandas or matplotlib gives it.

    pip install pandas matplotlib
    python examples/analysis.py --data ~/reports

`load_csv` keeps a table in memory under a random handle, which the other tools take. With
authorization, a handle serves only the principal that loaded it. Without, all callers are one
owner, and only knowing the handle counts. Replicas do not share their tables.
"""

import os
import secrets
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from mcpkit import Context, Depends, Field, ToolError, Within, main, settings, tool

MAX_FILE_BYTES = 10_000_000
MAX_TABLES_EACH = 8
MAX_TABLES = 64
MAX_ROWS = 200
MAX_BARS = 30
#: What stands for no number. Among words, "NA" may be North America.
NO_NUMBER = r"(?i)#?n/?a|nan|null|none|[+-]?inf(?:inity)?"
#: A postcode or a card number, which would lose digits as a number.
CODE = r"0\d+|\d{16,}"

# A label such as "$5 to $10" is no formula, and all threads would share the formula parser.
matplotlib.rcParams["text.parse_math"] = False

Handle = Annotated[str, Field("What load_csv returned.")]
Statistic = Literal["sum", "mean", "median", "min", "max", "count"]


@settings(prefix="ANALYSIS_")
@dataclass
class Config:
    """Attributes:
    data: The folder that holds the CSV files.
    """

    data: Path

    def __post_init__(self) -> None:
        if not self.data.is_dir():
            raise ValueError("data must be a folder")


class Shelf:
    """The loaded tables, by owner and handle. The one that was used longest ago makes room."""

    def __init__(self) -> None:
        self._tables: dict[tuple[str | None, str], pd.DataFrame] = {}
        self._lock = threading.Lock()  # the tools are parallel

    def put(self, owner: str | None, table: pd.DataFrame) -> str:
        handle = secrets.token_urlsafe(16)
        with self._lock:
            own = [key for key in self._tables if key[0] == owner]
            if len(own) >= MAX_TABLES_EACH:
                del self._tables[own[0]]
            elif len(self._tables) >= MAX_TABLES:
                del self._tables[next(iter(self._tables))]
            self._tables[owner, handle] = table
        return handle

    def get(self, owner: str | None, handle: str) -> pd.DataFrame:
        with self._lock:
            if (owner, handle) not in self._tables:  # another's handle looks like an unknown one
                raise ToolError("You have no table with that handle. Call load_csv for a new one.")
            table = self._tables[owner, handle] = self._tables.pop((owner, handle))
        return table


def caller(ctx: Context) -> str | None:
    return ctx.principal.subject if ctx.principal else None


tables = Shelf()
Caller = Annotated[str | None, Depends(caller)]


@dataclass
class Loaded:
    handle: str
    rows: int
    columns: list[str]
    missing: dict[str, int]
    first_rows: pd.DataFrame


def read_cells(path: Path, separator: str, skip_first: int, skip_last: int) -> pd.DataFrame:
    """As text, since pandas would guess at types, and drop the end of a row that is too long."""
    advice = "It must be UTF-8. Check separator, and skip_first for lines above the header."
    try:
        cells = pd.read_csv(
            path,
            sep=separator,
            skiprows=skip_first,
            header=None,
            dtype=str,
            na_filter=False,
            skipinitialspace=True,
        )
    except ValueError as error:
        raise ToolError(f"The file cannot be read as CSV: {error}\n{advice}") from None
    cells = cells.apply(lambda column: column.str.strip().str.normalize("NFC"))
    cells = cells.mask(cells == "").dropna(how="all").dropna(how="all", axis="columns")
    if cells.empty:
        raise ToolError("The file has only empty cells.")
    names, rows = cells.iloc[0], cells.iloc[1 : max(len(cells) - skip_last, 0)]
    if names.iloc[1:].isna().all() and (len(names) > 1 or names.str.contains("[,;\t|]").any()):
        raise ToolError(f"The header is the one cell {names.iloc[0]!r}. {advice}")
    if names.dropna().duplicated().any():
        raise ToolError(f"The header has a name twice: {', '.join(names.dropna())}")
    if rows.iloc[-1:, 0].str.fullmatch(r"(?i)(grand )?totals?:?", na=False).any():
        raise ToolError("The last row is a total, which would count twice. Set skip_last.")
    return rows.reset_index(drop=True).set_axis(
        [n if pd.notna(n) else f"column {at + 1}" for at, n in names.items()], axis=1
    )


def read_numbers(cells: pd.Series, decimal: str) -> pd.Series:
    """The column as numbers if all of it is, and else as it was."""
    text = cells.mask(cells.str.fullmatch(NO_NUMBER, na=False))
    if decimal == ",":
        text = text.str.translate(str.maketrans(",.", ".,"))
    numbers = pd.to_numeric(text, errors="coerce")
    is_code = text.str.fullmatch(CODE, na=False).any()
    return cells if is_code or numbers.count() < text.count() else numbers


def read_dates(cells: pd.Series, date_format: str) -> pd.Series:
    try:
        dates = pd.to_datetime(cells, format=date_format, errors="coerce")
    except ValueError as error:
        raise ToolError(f"{cells.name!r} cannot be read as dates: {error}") from None
    for cell in cells[dates.isna()].dropna():
        raise ToolError(f"{cell!r} in {cells.name!r} is no {date_format} date. Set date_format.")
    return dates


def check_columns(table: pd.DataFrame, *names: str) -> None:
    for name in names:
        if name not in table.columns:
            raise ToolError(f"There is no column {name!r}. Columns: {', '.join(table.columns)}")


def grouped(table: pd.DataFrame, by: str, column: str, statistic: Statistic) -> pd.DataFrame:
    check_columns(table, by, column)
    if statistic != "count" and not pd.api.types.is_numeric_dtype(table[column]):
        cells = table[column].dropna()
        words = cells[pd.to_numeric(cells, errors="coerce").isna()]
        example = cells.iloc[:1] if words.empty else words.iloc[:1]
        raise ToolError(
            f"{column!r} does not hold numbers, so it can only be counted. "
            f"It has cells such as {' '.join(map(repr, example))}."
        )
    groups = table.groupby(by, dropna=False)[column]
    values = groups.sum(min_count=1) if statistic == "sum" else groups.agg(statistic)
    return values.to_frame(f"{statistic}_of_{column}")


@tool(read_only=True, parallel=True)
def list_files(config: Config) -> list[Path]:
    """Name the CSV files that can be loaded."""
    found = (p for p in config.data.rglob("*.[cC][sS][vV]") if p.is_file() and not p.is_symlink())
    return sorted(path.relative_to(config.data) for path in found)


@tool(read_only=True, parallel=True)
def load_csv(
    name: Annotated[Path, Within(Config, "data")],
    owner: Caller,
    dates: tuple[str, ...] = (),
    date_format: str = "ISO8601",
    separator: Literal[",", ";", "\t", "|"] = ",",
    decimal: Literal[".", ","] = ".",
    skip_first: Annotated[int, Field(ge=0, le=MAX_ROWS)] = 0,
    skip_last: Annotated[int, Field(ge=0)] = 0,
) -> Loaded:
    """Load a CSV file, and give the handle that the other tools take.

    Args:
        name: A file that list_files names.
        dates: The columns that hold dates.
        date_format: How they are written, such as %d/%m/%Y.
        separator: What stands between cells.
        decimal: The decimal mark.
        skip_first: How many lines stand above the header.
        skip_last: How many rows at the end are no data, such as totals.
    """
    if name.suffix.lower() != ".csv" or not os.path.isfile(name):
        raise ToolError("There is no such CSV file in the data folder. Call list_files.")
    if name.stat().st_size > MAX_FILE_BYTES:
        raise ToolError(f"The file is larger than {MAX_FILE_BYTES:,} bytes.")
    table = read_cells(name, separator, skip_first, skip_last)
    check_columns(table, *dates)
    for column, cells in table.items():
        is_dates = column in dates
        table[column] = read_dates(cells, date_format) if is_dates else read_numbers(cells, decimal)
    return Loaded(
        tables.put(owner, table), len(table), table.columns, table.isna().sum(), table[:5]
    )


@tool(read_only=True, parallel=True)
def describe(handle: Handle, owner: Caller) -> pd.DataFrame:
    """Give the count, mean, quartiles and commonest value of each column."""
    return tables.get(owner, handle).describe(include="all").rename_axis("statistic")


@tool(read_only=True, parallel=True)
def top_rows(
    handle: Handle,
    by: str,
    owner: Caller,
    count: Annotated[int, Field(ge=1, le=MAX_ROWS)] = 10,
    ascending: bool = False,
) -> pd.DataFrame:
    """Give the rows with the highest values in a column.

    Args:
        by: The column to sort by.
        count: How many rows.
        ascending: Give the lowest instead.
    """
    table = tables.get(owner, handle)
    check_columns(table, by)
    return (
        table.sort_values(by, ascending=ascending, kind="stable").head(count).reset_index(drop=True)
    )


@tool(read_only=True, parallel=True)
def summarize(
    handle: Handle,
    by: str,
    column: str,
    owner: Caller,
    statistic: Statistic = "sum",
) -> pd.DataFrame:
    """Give a statistic of a column for each group of rows.

    Args:
        by: The column whose values make the groups.
        column: The column to compute with.
        statistic: What to compute.
    """
    groups = grouped(tables.get(owner, handle), by, column, statistic)
    if len(groups) > MAX_ROWS:
        raise ToolError(f"{by!r} makes {len(groups):,} groups, and the limit is {MAX_ROWS}.")
    return groups


@tool(read_only=True, parallel=True)
def chart(
    handle: Handle,
    by: str,
    column: str,
    owner: Caller,
    statistic: Statistic = "sum",
) -> Figure:
    """Draw a statistic of a column as one bar for each group of rows.

    Args:
        by: The column whose values make the groups.
        column: The column to compute with.
        statistic: What to compute.
    """
    groups = grouped(tables.get(owner, handle), by, column, statistic)
    if not 0 < len(groups) <= MAX_BARS:
        raise ToolError(f"{by!r} makes {len(groups):,} groups, and a chart takes 1 to {MAX_BARS}.")
    # Not pyplot, nor DataFrame.plot: all threads share their current figure.
    figure = Figure(layout="constrained")
    axes = figure.subplots()
    axes.barh(range(len(groups)), groups.iloc[:, 0], tick_label=groups.index)
    axes.set(xlabel=f"{statistic} of {column}", ylabel=by)
    axes.invert_yaxis()
    return figure


if __name__ == "__main__":
    main()
