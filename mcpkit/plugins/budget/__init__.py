"""Large results in parts that are small enough for hosts, and `read_more` to get the rest.

A result is cut once, when the tool returns. The first part replaces it, and satisfies the tool's
output schema. The other parts wait in memory, each with a note that leads to the next.
"""

from __future__ import annotations

import os

from mcpkit import DefinitionError, Server
from mcpkit.plugins.budget._serving import Budget
from mcpkit.plugins.budget._store import Store

__all__ = ["setup"]

_MIN_CHARS = 2_000


def setup(server: Server, chars: int = 10_000, memory: int = 128 * 2**20, ttl: float = 900) -> None:
    """Send each tool result that is larger than `chars` in parts.

    Args:
        chars: The size of a part, with its note. It is counted as JSON in UTF-8, so a quote
            counts twice, and a character outside ASCII two to four times.
        memory: Bytes for the parts that wait to be read. One caller may fill half of it.
        ttl: Seconds for which a result is kept after its last use.
    """
    if not isinstance(chars, int) or chars < _MIN_CHARS:
        raise DefinitionError(f"chars must be a whole number from {_MIN_CHARS}, not {chars!r}")
    if not (isinstance(memory, (int, float)) and memory >= 10 * chars):
        raise DefinitionError(f"memory is in bytes, and at least 10 times chars, not {memory!r}")
    if not (isinstance(ttl, (int, float)) and ttl > 0):
        raise DefinitionError(f"ttl must be a number of seconds above 0, not {ttl!r}")
    # The check is in a lifespan, since a worker that fails in `setup` would just be restarted.
    server.lifespan(_refuse_several_processes)
    Budget(server, chars, Store(memory, ttl)).register()


def _refuse_several_processes() -> None:
    if (count := os.environ.get("MCPKIT_PROCESSES", "1")).isdecimal() and int(count) > 1:
        raise DefinitionError(
            f"budget keeps the rest of a result in one process, and under --workers {count} "
            "read_more may reach another; use one worker, or replicas that each keep their callers"
        )
