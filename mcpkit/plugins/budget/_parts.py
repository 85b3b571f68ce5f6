"""Dividing a tool's result into parts, before they get their notes.

Some hosts show the model only the content blocks, and some only the structured content, so each of
the two must fit by itself. Later parts have only blocks, which every host shows. What a later part
continues must have begun where every host shows it. So the head of structured content that is cut
is repeated in a block, and other blocks beside it come either all at once or all later.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

from mcpkit.plugins._shared import JSON
from mcpkit.plugins.budget._sizes import encode, quoted_size, size
from mcpkit.plugins.budget._values import Cutter, end_of_text

_NOT_JSON: Any = object()


class Part(NamedTuple):
    """The content blocks of one part, with a description of their position in the whole."""

    blocks: list[JSON]
    position: str = ""
    structured: JSON | None = None


def text_block(text: str) -> JSON:
    return {"type": "text", "text": text}


def fits(blocks: list[JSON], structured: JSON | None, chars: int) -> bool:
    readable = [block for block in blocks if not is_media(block)]
    return size(readable, chars) <= chars and size(structured, chars) <= chars


def is_media(block: JSON) -> bool:
    return block.get("type") in ("image", "audio") or "blob" in block.get("resource", ())


def with_structured(
    blocks: list[JSON], structured: JSON, schema: JSON, room: int
) -> Iterator[Part]:
    """Cut a result so that its first part has structured content that satisfies the schema."""
    index, is_wrapped = _find_copy(blocks, structured)
    mirror = text_block("") if index is None else _with_text(blocks[index], "")
    before, after = (blocks, []) if index is None else (blocks[:index], blocks[index + 1 :])
    readable = [block for block in (*before, *after) if not is_media(block)]
    shared = size([mirror, *readable], room)
    is_postponed = shared > room // 2
    if is_postponed:
        before, after = list(filter(is_media, before)), list(filter(is_media, after))
        shared = size([mirror], room)
    cutter = Cutter(room - size(text_block(""), room))
    head, position = cutter.head(structured, schema, room - shared)
    copies = []
    if (index is not None or position) and (not is_wrapped or "result" in head):
        shown = head["result"] if is_wrapped else head
        is_plain = index is not None and _text_of(blocks[index]) == structured.get("result")
        copies.append(_with_text(mirror, shown if is_plain else encode(shown)))
    if is_postponed:
        position = "; ".join(filter(None, ("its text is in later parts", position)))
    yield Part([*before, *copies, *after], position, head)
    yield from _parts_of_pieces(cutter, "the structured result")
    if is_postponed:
        yield from of_blocks(readable, room, parse=True)


def without_structured(
    blocks: list[JSON], structured: JSON | None, room: int, parse: bool
) -> Iterator[Part]:
    """Cut a result into blocks alone. Structured content becomes text, unless a block has it."""
    if structured is not None and _find_copy(blocks, structured)[0] is None:
        blocks = [*blocks, text_block(encode(structured))]
    return of_blocks(blocks, room, parse)


def of_blocks(blocks: list[JSON], room: int, parse: bool) -> Iterator[Part]:
    """Cut blocks into parts, with all media in the first.

    With `parse`, a block that is one line of JSON is cut as a value, and not as text.
    """
    parts = _pack(blocks, room, parse)
    first, media = next(parts), list(filter(is_media, blocks))
    first.blocks.extend(media[sum(map(is_media, first.blocks)) :])
    yield first
    for part in parts:
        if readable := [block for block in part.blocks if not is_media(block)]:
            yield Part(readable, part.position)


def _pack(blocks: list[JSON], room: int, parse: bool) -> Iterator[Part]:
    packed: list[JSON] = []
    left = room
    for number, block in enumerate(blocks):
        needed = 0 if is_media(block) else size(block, room) + 1
        if needed > left and (needed <= room or left < room // 3):
            yield Part(packed, f"{number:,} of {len(blocks):,} content blocks so far")
            packed, left = [], room
        if needed <= left or is_media(block):
            packed.append(block)
            left -= needed
            continue
        pieces = _split(block, room, parse, left)
        first = next(pieces)
        yield from chain([Part(packed + first.blocks, first.position)], pieces)
        packed, left = [], room
    yield Part(packed)


def _split(block: JSON, room: int, parse: bool, first_room: int) -> Iterator[Part]:
    """Split a block that is too large for one part."""
    text = _text_of(block)
    if text is None or size(_with_text(block, ""), room) > room // 4:
        block, text = text_block(""), encode(block)
    overhead = size(_with_text(block, ""), room) + 1
    value = _parse(text) if parse and "\n" not in text.rstrip() else _NOT_JSON
    if isinstance(value, (list, dict)):
        cutter = Cutter(room - size(text_block(""), room))
        head, position = cutter.head(value, {}, first_room - overhead)
        yield Part([_with_text(block, encode(head))], position)
        yield from _parts_of_pieces(cutter, "the JSON text")
        return
    start, left = 0, first_room
    while start < len(text):
        end = end_of_text(text, start, left - overhead, size)
        position = f"the text has {end:,} of {len(text):,} characters so far"
        yield Part([_with_text(block, text[start:end])], position)
        start, left = end, room


def _parts_of_pieces(cutter: Cutter, subject: str) -> Iterator[Part]:
    for piece, position in cutter.pieces():
        yield Part([text_block(encode(piece))], f"this adds to {subject}: {position}")


def _find_copy(blocks: list[JSON], structured: JSON) -> tuple[int | None, bool]:
    """Find the text block that repeats the structured content, or just its key `result`.

    Return that block's index or None, and whether it repeats just `result`.
    """
    is_wrapper = structured.keys() == {"result"}
    for index, block in enumerate(blocks):
        if block.get("type") != "text" or quoted_size(_with_text(block, ""), 200) > 200:
            continue
        value = _parse(block["text"])
        if is_wrapper and structured["result"] in (block["text"], value):
            return index, True
        if value == structured:
            return index, False
    return None, False


def _parse(text: str) -> Any:
    """Parse JSON, unless writing it again would lose something, like digits or a repeated key."""
    try:
        return json.loads(
            text, object_pairs_hook=_exact_dict, parse_float=_exact_float, parse_constant=int
        )
    except (ValueError, RecursionError):
        return _NOT_JSON


def _exact_dict(pairs: list[tuple[str, Any]]) -> JSON:
    if len(mapping := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return mapping


def _exact_float(digits: str) -> float:
    if repr(number := float(digits)) != digits:
        raise ValueError("a float would be written differently")
    return number


def _text_of(block: JSON) -> str | None:
    text: str | None = block.get("resource", block).get("text")
    return text


def _with_text(block: JSON, text: str) -> JSON:
    if "resource" in block:
        return {**block, "resource": {**block["resource"], "text": text}}
    return {**block, "text": text}
