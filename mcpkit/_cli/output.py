"""Printing a command's result, and only that, on stdout."""

from __future__ import annotations

import json
import os
import sys
from functools import cache
from typing import Any, TextIO


class Output:
    """A command's stdout. Claim it before loading a target, so the user's prints go to stderr."""

    @staticmethod
    @cache
    def claim() -> Output:
        return Output()

    def __init__(self) -> None:
        self._stream: TextIO = sys.stdout
        if not sys.stdout.isatty():
            self._stream = open(os.dup(1), "w", encoding="utf-8", errors="replace")  # noqa: SIM115
            os.dup2(2, 1)
        sys.stdout = sys.stderr

    def line(self, text: str = "") -> None:
        print(text, file=self._stream, flush=True)

    def json(self, value: Any) -> None:
        self.line(json.dumps(value, indent=2, ensure_ascii=False))
