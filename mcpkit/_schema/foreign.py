"""Values of numpy, pandas, Pillow, Django and other libraries, known by their classes' names.

No library is imported to recognise its values. Each value is turned into plain Python, which the
codecs then treat as any other, so that it converts the same way with or without a hint.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from mcpkit._schema.problems import rejected


class Attachment:
    """A value, such as an image, that is sent beside the JSON. The JSON only refers to it."""


class Labelled(dict[Any, Any]):
    """A row or a series. Its labels, such as years, may be written as text where a hint says so."""

    __slots__ = ()


_ORIENTATION = 274  # the Exif tag
#: Each class's family, which decides how it converts, by the package and name of the class or a
#: base.
_FAMILIES = {
    "numpy.MaskedConstant": "missing",
    "pandas.NaTType": "missing",
    "pandas.NAType": "missing",
    "numpy.generic": "numpy scalar",
    "numpy.ndarray": "numpy array",
    "pandas.DataFrame": "pandas frame",
    "pandas.Series": "pandas series",
    "pandas.Index": "pandas array",
    "pandas.ExtensionArray": "pandas array",
    "pandas.Period": "text",
    "pandas.Interval": "text",
    "numpy.dtype": "text",
    "pandas.ExtensionDtype": "text",
    "polars.DataType": "text",
    "polars.DataFrame": "polars frame",
    "polars.Series": "polars series",
    "builtins.memoryview": "buffer",
    "mmap.mmap": "buffer",
    "pickle.PickleBuffer": "buffer",
    "pyarrow.Buffer": "buffer",
    "_io.BytesIO": "bytes file",
    "collections.UserString": "text",
    "django.Promise": "lazy",
    "django.Model": "django model",
    "django.BaseManager": "django manager",
    "django.QuerySet": "query",
    "django.RawQuerySet": "query",
    "sqlalchemy.Query": "query",
    "sqlalchemy.Row": "sqlalchemy row",
    **dict.fromkeys(("sqlite3.Row", "asyncpg.Record", "psycopg2.DictRow", "google.Row"), "row"),
    "PIL.Image": "picture",
    "matplotlib.Figure": "figure",
    "matplotlib.Axes": "figure",
}


@lru_cache(512)
def family_of(cls: type) -> str | None:
    names = (f"{str(base.__module__).partition('.')[0]}.{base.__name__}" for base in cls.__mro__)
    return next((_FAMILIES[name] for name in names if name in _FAMILIES), None)


def is_attachment(cls: type) -> bool:
    return family_of(cls) in ("picture", "figure") or issubclass(cls, Attachment)


def is_missing(value: Any) -> bool:
    """Tell whether a value is None, NaN, `NaT`, `NA` or masked."""
    cls: type = type(value)
    family = family_of(cls)
    if isinstance(value, float) or family == "numpy scalar":
        return bool(value != value)
    if cls.__name__ == "Decimal":
        return bool(getattr(value, "is_nan", bool)())
    return value is None or family == "missing"


def as_plain(value: Any) -> Any:
    """Convert a known library's value to a list, dict or standard scalar. Leave others alone."""
    cls: type = type(value)
    convert = _CONVERTERS.get(family_of(cls) or "")
    return convert(value) if convert else value


def as_items(value: Any) -> Any:
    """Convert as `as_plain` does, but turn a pandas series into a list of its values."""
    cls: type = type(value)
    return _column(value) if family_of(cls) == "pandas series" else as_plain(value)


def as_labelled(value: Any) -> Any:
    """Convert as `as_plain` does, but turn a pandas series into a dict by its labels."""
    cls: type = type(value)
    return _by_label(value) if family_of(cls) == "pandas series" else as_plain(value)


def _numpy_scalar(value: Any) -> Any:
    kind = value.dtype.kind
    if kind == "f":
        return float(str(value))  # a float32 0.1 as it is written, and not 0.10000000149
    if kind in "mM" and type(value.item()) is int:  # nanoseconds, which Python's classes lack
        return value.astype(f"{kind}8[us]").item()
    if value.dtype.names:
        return {name: value[name] for name in value.dtype.names}
    return complex(value) if kind == "c" else value.item()


def _numpy_array(array: Any) -> Any:
    if array.ndim == 0:
        return as_plain(array[()])
    if array.dtype.kind in "biuUO" or array.dtype.name == "float64":
        return array.tolist()
    return [as_plain(item) for item in getattr(array, "A", array)]  # a matrix's rows stay matrices


def _column(values: Any) -> list[Any]:
    is_short_float = str(values.dtype).lower() in ("float16", "float32")
    if is_short_float:
        return list(_numpy_array(values.to_numpy(str(values.dtype).lower(), na_value=float("nan"))))
    return list(values.tolist())


def _pandas_frame(frame: Any) -> list[dict[Any, Any]]:
    """Give a frame's rows. Its index is among the columns, unless it only counts from 0."""
    names = [_label(name) for name in frame.columns]
    columns = [_column(frame.iloc[:, at]) for at in range(len(names))]
    for at in reversed(range(frame.index.nlevels)):
        level = frame.index.get_level_values(at)
        is_alone = frame.index.nlevels == 1
        labels = _column(level)
        is_count = level.dtype.kind in "iu" and labels == list(range(len(labels)))
        if level.name is None and is_alone and (is_count or not labels):
            continue
        name = (
            _label(level.name) if level.name is not None else "index" if is_alone else f"level_{at}"
        )
        if name in names and list(map(repr, columns[names.index(name)])) == list(map(repr, labels)):
            continue
        names.insert(0, f"{name}_index" if name in names else name)
        columns.insert(0, labels)
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise rejected(f"two columns are called {twice!r}; rename one", frame)
    record = dict if all(type(name) is str for name in names) else Labelled
    return [record(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _label(name: Any) -> Any:
    """Join the levels of a column label, such as ("price", "mean"), into one name."""
    return "_".join(filter(None, map(str, name))) if isinstance(name, tuple) else name


def label_text(label: Any) -> str:
    if is_missing(label):
        return "null"
    if isinstance(label, bool):
        return str(label).lower()
    return (
        label.isoformat() if hasattr(label, "year") and hasattr(label, "isoformat") else str(label)
    )


def _pandas_series(series: Any) -> Any:
    index = series.index
    is_numbered = type(index).__name__ == "RangeIndex" and (index.start, index.step) == (0, 1)
    if is_numbered and index.name is None:
        return _column(series)
    if index.nlevels == 1 and index.is_unique:
        return _by_label(series)
    frame = series.to_frame("value" if series.name is None else series.name)
    return _pandas_frame(frame.rename_axis("index") if index.names == [None] else frame)


def _by_label(series: Any) -> dict[Any, Any]:
    if not series.index.is_unique:
        raise rejected("a label comes twice, so it cannot be a key", series)
    return Labelled(zip(map(_label, _column(series.index)), _column(series), strict=True))


def _polars_series(series: Any) -> list[Any]:
    if str(series.dtype) == "Float32":
        return [text and float(text) for text in series.cast(str).to_list()]
    return list(series.to_list())


def _polars_frame(frame: Any) -> list[dict[str, Any]]:
    rows = zip(*map(_polars_series, frame.get_columns()), strict=True)
    names = frame.columns
    return [dict(zip(names, row, strict=True)) for row in rows]


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "missing": lambda _: None,
    "numpy scalar": _numpy_scalar,
    "numpy array": _numpy_array,
    "pandas frame": _pandas_frame,
    "pandas series": _pandas_series,
    "pandas array": _column,
    "polars frame": _polars_frame,
    "polars series": _polars_series,
    "text": str,
    "lazy": lambda value: str(value) if hasattr(value, "casefold") else value,
    "django manager": lambda manager: list(manager.all()),
    "query": list,
    "buffer": lambda buffer: memoryview(buffer).tobytes(),
    "bytes file": lambda file: file.getvalue(),
}


def plain_hint(cls: type) -> Any:
    """Return the hint for what `as_plain` makes of a class, or None if there is no such hint."""
    family, names = family_of(cls), {base.__name__ for base in cls.__mro__}
    if family == "numpy scalar":
        scalars = {
            "timedelta64": Any,
            "integer": int,
            "floating": float,
            "bool": bool,
            "bool_": bool,
        }
        return next((hint for name, hint in scalars.items() if name in names), Any)
    hints: dict[str | None, Any] = {
        **dict.fromkeys(("pandas frame", "polars frame"), list[dict[Any, Any]]),
        **dict.fromkeys(("numpy array", "pandas array", "polars series"), list[Any]),
        **dict.fromkeys(("buffer", "bytes file"), bytes),
        "pandas series": Any,
        "text": str,
    }
    return Any if is_attachment(cls) else hints.get(family)


def picture_file(value: Any) -> tuple[bytes, str]:
    """Encode a Pillow image or a matplotlib figure, and return the bytes and the MIME type."""
    from importlib import import_module
    from io import BytesIO

    file, format = BytesIO(), "png"
    if hasattr(value, "getbands"):
        try:
            value.load()
        except (AssertionError, AttributeError, ValueError):
            raise ValueError("the image's file is closed; call load() while it is open") from None
        if value.mode[0] in "IF" and value.mode != "I;16":  # Pillow would clip it to 0..255
            raise ValueError(
                f"an image of mode {value.mode} has no set range; scale it to 0..255, "
                'and call convert("L")'
            )
        format = "jpeg" if value.format == "JPEG" and "A" not in value.mode else "png"
        if value.format and value.getexif().get(_ORIENTATION, 1) != 1:  # a camera's rotation tag
            value = import_module("PIL.ImageOps").exif_transpose(value)
        is_fit = format == "jpeg" or value.mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
        (value if is_fit else value.convert("RGBA")).save(file, format)
    else:
        value.figure.figure.savefig(file, format=format)  # from axes, through a subfigure
    return file.getvalue(), f"image/{format}"
