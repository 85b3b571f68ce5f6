"""Cutting a result, and giving each part the note that tells the model what is left."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from mcpkit.plugins._shared import JSON
from mcpkit.plugins.budget._parts import Part, text_block, with_structured, without_structured
from mcpkit.plugins.budget._schemas import NOTE_KEY
from mcpkit.plugins.budget._sizes import encode, size, to_bytes
from mcpkit.plugins.budget._store import BYTES_PER_PART, BYTES_PER_RESULT
from mcpkit.plugins.budget._values import Uncuttable, end_of_text

#: The room for the longest note with its block, not counting the name of `read_more`.
_NOTE_ROOM = 640
_POSITION_ROOM = 180
_NOT_A_FAILURE = "The tool succeeded; do not run it again. No part fits its output schema."
_ASK_FOR_LESS = "To see it, ask the tool for less at a time."


class Plan(NamedTuple):
    """How one result is to be cut."""

    chars: int
    #: The tool's output schema, if it has one.
    schema: JSON | None
    admits_note: bool
    #: The name under which the caller has `read_more`, if it does.
    reader: str | None
    #: The start of each of this result's cursors.
    key: str
    #: The most bytes that can be stored.
    capacity: int


def cut(result: JSON, plan: Plan) -> tuple[JSON, list[bytes]]:
    """Cut a result, and return the one to send now, with each later part's content as JSON."""
    room = plan.chars - _NOTE_ROOM - size(plan.reader, plan.chars)
    first, later, is_complete = _first_that_works(result, plan, room)
    sent = {field: value for field, value in result.items() if field != "structuredContent"}
    sent["content"], structured = first.blocks, first.structured
    # Only an error may lack the structured content that its tool's schema promises.
    is_exempt = plan.schema is not None and structured is None
    if is_exempt:
        sent["isError"] = True
    if later or not is_complete or is_exempt:
        left = sum(len(blocks) for blocks, _ in later)
        note = _note(plan, 1, len(later) + 1, is_complete, left, first.position)
        note = f"{_NOT_A_FAILURE} {note}" if is_exempt else note
        sent["content"] = [text_block(note), *first.blocks]
        structured = None if structured is None else {NOTE_KEY: note, **structured}
    if structured is not None:
        sent["structuredContent"] = structured
    stored = []
    for number, (blocks, position) in enumerate(later, 2):
        left -= len(blocks)
        note = _note(plan, number, len(later) + 1, is_complete, left, position)
        stored.append(b"[%b,%b" % (to_bytes(encode(text_block(note))), blocks[1:]))
    return sent, stored


def _first_that_works(
    result: JSON, plan: Plan, room: int
) -> tuple[Part, list[tuple[bytes, str]], bool]:
    """Try each way to cut: keeping structured content, between JSON elements, then as text."""
    blocks, structured = result.get("content", []), result.get("structuredContent")
    attempts = []
    if isinstance(structured, dict) and plan.admits_note and NOTE_KEY not in structured:
        attempts.append(with_structured(blocks, structured, plan.schema or {}, room))
    attempts.append(without_structured(blocks, structured, room, parse=True))
    for parts in attempts:
        with suppress(Uncuttable, RecursionError):
            return _collect(parts, plan)
    return _collect(without_structured(blocks, structured, room, parse=False), plan)


def _collect(parts: Iterator[Part], plan: Plan) -> tuple[Part, list[tuple[bytes, str]], bool]:
    """Return the first part, the later ones that can be stored, and whether those are all."""
    first, later = next(parts), list[tuple[bytes, str]]()
    spare = plan.capacity - BYTES_PER_RESULT
    for part in parts:
        blocks = to_bytes(encode(part.blocks))
        spare -= len(blocks) + _NOTE_ROOM + len(plan.reader or "") + BYTES_PER_PART
        if spare < 0 or plan.reader is None:
            return first, later, False
        later.append((blocks, part.position))
    return first, later, True


def _note(plan: Plan, number: int, total: int, is_complete: bool, left: int, position: str) -> str:
    end = end_of_text(position, 0, _POSITION_ROOM, size)
    where = position and f" ({position[:end]}{'...' * (end < len(position))})"
    if number == total and is_complete:
        return f"Part {number} of {total}{where}. This is the end of the result."
    if plan.reader is None:
        reason = "The rest cannot be read, as you have no tool for that."
        return f"INCOMPLETE result{where}. {reason} {_ASK_FOR_LESS}"
    if number == total:
        reason = "The rest was too large to keep, and cannot be read."
        return f"INCOMPLETE result: part {number}{where}. {reason} {_ASK_FOR_LESS}"
    lost = "" if is_complete else " Beyond those, the result was too large to keep."
    return (
        f"INCOMPLETE result: part {number} of {total}{where}. About {left:,} bytes are left."
        f'{lost} For the next part, call {plan.reader}(cursor="{plan.key}-{number + 1}").'
    )
