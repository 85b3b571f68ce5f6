"""Taking the standard streams away from user code, so that nothing it prints reaches the host."""

from __future__ import annotations

import os
import sys
from functools import cache, partial

from mcpkit._base.log import print_at_once
from mcpkit._runtime.forks import disown
from mcpkit._stdio.transport import Wire


@cache
def claim_wire() -> Wire:
    """Keep private copies of descriptors 0 and 1, and point those at nothing and at stderr."""
    null = os.open(os.devnull, os.O_RDWR)
    try:
        os.fstat(2)
    except OSError:  # no stderr: without this, a copy below would become descriptor 2
        os.dup2(null, 2)
    wire = Wire(os.dup(0), os.dup(1))
    os.dup2(null, 0)
    os.dup2(2, 1)
    if null > 2:
        os.close(null)
    if sys.platform == "win32":
        import ctypes
        import msvcrt

        for descriptor in (wire.source, wire.sink):
            msvcrt.setmode(descriptor, os.O_BINARY)
        for handle, descriptor in ((-10, 0), (-11, 1)):  # what child processes inherit
            replacement = ctypes.c_void_p(msvcrt.get_osfhandle(descriptor))
            ctypes.windll.kernel32.SetStdHandle(handle, replacement)
    else:
        for descriptor in (wire.source, wire.sink):
            os.set_blocking(descriptor, True)
            os.register_at_fork(after_in_child=partial(disown, descriptor))
    # Only now may it flush: what was printed before, and is still buffered, goes to stderr.
    print_at_once()
    return wire
