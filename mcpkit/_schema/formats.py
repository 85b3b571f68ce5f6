"""Codecs for the standard library's classes that are sent as strings."""

from __future__ import annotations

import base64
import datetime as dt
import re
from collections.abc import Callable
from typing import Any

from mcpkit._schema.codec import Codec, ConversionState
from mcpkit._schema.foreign import as_plain, is_missing
from mcpkit._schema.problems import mismatch
from mcpkit._schema.scalars import NUMBERS

_DATE = r"\d{4}-\d\d-\d\d"
_TIME = r"(\d\d:\d\d)(:\d\d(?:\.\d+)?)?([Zz]|[+-]\d\d:?\d\d)?"
_DURATION = r"(-?)P(?=.)(?:(\d+)W)?(?:(\d+)D)?(?:T(?=.)(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)(\.\d+)?S)?)?"


class Formatted(Codec):
    """A value that is sent as text in a known format, such as a date or a UUID."""

    kinds: frozenset[type] = frozenset({str})

    def __init__(
        self,
        cls: type | tuple[type, ...],
        format: str | None,
        expected: str,
        parse: Callable[[str], Any],
        write: Callable[[Any], str] = str,
    ) -> None:
        self.cls, self.parse, self.write = cls, parse, write
        self.schema = {"type": "string", "format": format} if format else {"type": "string"}
        self.expected = expected
        self.takes_text = format is None
        self.ordered = format in ("decimal", "date", "date-time", "time", "duration")

    def load(self, value: Any, state: ConversionState) -> Any:
        text = state.read_text(value) if type(value) is int and self.takes_text else value
        if type(text) is str:
            try:
                return self.parse(text)
            except (ValueError, ArithmeticError):
                pass
        raise mismatch(self.expected, value)

    def dump(self, value: Any, state: ConversionState) -> Any:
        if is_missing(value):  # `NaT` passes for a datetime
            raise mismatch(self.expected, value)
        if isinstance(value, self.cls):
            return self.write(value)
        if (plain := as_plain(value)) is not value:
            return self.dump(plain, state)
        self.load(value, state.without_repair())  # text that is already in the right form will do
        return value


class _Decimal(Formatted):
    """A `Decimal`, which may also come as a JSON number."""

    kinds = NUMBERS | {str}

    def load(self, value: Any, state: ConversionState) -> Any:
        state.refuse_rounded(value)
        return super().load(repr(value) if type(value) in NUMBERS else value, state)

    def dump(self, value: Any, state: ConversionState) -> Any:
        value = as_plain(value)
        text = str(value) if isinstance(value, self.cls) or type(value) is int else value
        if type(text) is not str:
            raise mismatch(self.expected, value)
        return super().dump(text, state)


def _match(pattern: str, text: str) -> re.Match[str]:
    match = re.fullmatch(pattern, text.strip(), re.ASCII)
    if match is None:
        raise ValueError
    return match


def _date(text: str) -> dt.date:
    return dt.date.fromisoformat(_match(_DATE, text)[0])


def _time(text: str) -> dt.time:
    # Rewrite the time in the one form that `fromisoformat` reads on every supported Python.
    minutes, seconds, zone = _match(_TIME, text).groups("")
    whole, _, fraction = (seconds or ":00").partition(".")
    offset = "+00:00" if zone in ("Z", "z") else zone and f"{zone[:3]}:{zone[-2:]}"
    return dt.time.fromisoformat(f"{minutes}{whole}.{fraction[:6]:0<6}{offset}")


def _datetime(text: str) -> dt.datetime:
    day, clock = _match(f"({_DATE})[Tt ](.+)", text).groups()
    return dt.datetime.combine(_date(day), _time(clock))


def _duration(text: str) -> dt.timedelta:
    sign, *whole, fraction = _match(_DURATION, text).groups("0")
    weeks, days, hours, minutes, seconds = map(int, whole)
    span = dt.timedelta(days, seconds, round(float(fraction) * 1e6), 0, minutes, hours, weeks)
    return -span if sign else span


def _write_duration(span: dt.timedelta) -> str:
    size = abs(span)
    seconds = f"{size.seconds}.{size.microseconds:06}".rstrip("0").rstrip(".")
    return f"{'-' if span.days < 0 else ''}P{f'{size.days}D' if size.days else ''}T{seconds}S"


def _base64(text: str) -> bytes:
    compact = "".join(text.split())  # command-line encoders wrap their lines
    return base64.b64decode(compact, validate=True)


def _isoformat(value: Any) -> str:
    return str(value.isoformat())


def formatted(cls: type, known_as: str) -> Formatted:
    """Build the codec for `cls`, which is, or derives from, the standard class `known_as`."""
    if known_as == "datetime":
        expected = "a date and time as YYYY-MM-DDTHH:MM:SS, with Z or an offset if known"
        return Formatted(cls, "date-time", expected, _datetime, _isoformat)
    if known_as == "date":
        return Formatted(cls, "date", "a date as YYYY-MM-DD", _date, _isoformat)
    if known_as == "time":
        return Formatted(cls, "time", "a time as HH:MM:SS", _time, _isoformat)
    if known_as == "timedelta":
        expected = "an ISO 8601 duration without years or months, such as PT90S or P2DT3H"
        return Formatted(cls, "duration", expected, _duration, _write_duration)
    if known_as == "UUID":
        return Formatted(cls, "uuid", "a UUID", lambda text: cls(text.strip()))
    if known_as == "Decimal":
        number = r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d{1,4})?"
        expected = 'a decimal number such as "12.50"'
        return _Decimal(cls, "decimal", expected, lambda text: cls(_match(number, text)[0]))
    if known_as == "PurePath":
        return Formatted(cls, None, "a path", cls)
    if known_as == "_IPAddressBase":
        format = {"IPv4Address": "ipv4", "IPv6Address": "ipv6"}.get(cls.__name__)
        return Formatted(cls, format, f"an {cls.__name__}", lambda text: cls(text.strip()))
    codec = Formatted(
        (bytes, bytearray),
        "base64",
        "bytes as base64 text",
        lambda text: cls(_base64(text)),
        lambda data: base64.b64encode(data).decode(),
    )
    codec.schema["contentEncoding"] = "base64"
    codec.hashable = cls.__hash__ is not None
    return codec
