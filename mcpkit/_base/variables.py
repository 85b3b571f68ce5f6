"""Reading environment variables leniently: stray quotes, and the usual words for on and off."""

from __future__ import annotations

import os

SWITCHES = {
    **dict.fromkeys(("1", "true", "yes", "on"), True),
    **dict.fromkeys(("0", "false", "no", "off"), False),
}


def text_of_variable(name: str) -> str:
    """Read a variable, without the quotes, line end or byte order mark of a `.env` file."""
    return unquoted(os.environ.get(name) or os.environ.get(f"\ufeff{name}", ""))


def unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1].strip() if len(text) > 1 and text[0] == text[-1] in "'\"" else text
