"""A child process together with all its descendants, so that they can be ended as one.

On POSIX the child leads a session of its own. On Windows it is in a job object.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

if sys.platform != "win32":

    class ProcessTree:
        """A child, and its descendants."""

        def __init__(self, command: list[Any], keywords: dict[str, Any]) -> None:
            self.child = subprocess.Popen(command, **{**keywords, "start_new_session": True})
            self._members: set[int] = set()

        @property
        def is_alive(self) -> bool:
            with suppress(OSError):
                os.killpg(self.child.pid, 0)
                return True
            return False

        def terminate(self) -> None:
            """Ask the processes to end, so that a program such as git can remove its lock file."""
            self._send(signal.SIGTERM)

        def kill(self) -> None:
            self._send(signal.SIGKILL)

        def close(self) -> None:
            """Do nothing: only Windows has a handle to release."""

        def _send(self, number: int) -> None:
            leader, processes = self.child.pid, list(_processes())
            if self.child.returncode is not None and any(pid == leader for pid, *_ in processes):
                return  # the child's id now belongs to another process
            # A process that has left the child's group, as `timeout` does, is found by its parent.
            while new := {
                pid
                for pid, parent, _, session in processes
                if pid not in self._members and (session == leader or parent in self._members)
            }:
                self._members |= new
            others = (p for p, _, group, _ in processes if p in self._members and group != leader)
            for pid in (-leader, *others):
                with suppress(OSError):
                    os.kill(pid, number)

    def _processes() -> Iterator[tuple[int, ...]]:
        """Give each process's id, parent, group and session, where the system has /proc."""
        for name in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else ()):
            with suppress(OSError), open(f"/proc/{name}/stat", "rb") as file:
                if fields := file.read().rpartition(b")")[2].split()[1:4]:
                    yield int(name), *map(int, fields)

else:
    import ctypes

    _kernel, _handle = ctypes.WinDLL("kernel32"), ctypes.c_void_p
    _kernel.CreateJobObjectW.restype = _handle
    _SUSPENDED, _KILL_ON_CLOSE = 0x4, 0x2000
    _ACCOUNTING, _EXTENDED_LIMITS = 1, 9

    class ProcessTree:
        """A child, and its descendants. Windows also ends them if this process is killed."""

        def __init__(self, command: list[Any], keywords: dict[str, Any]) -> None:
            program, *words = map(os.fsdecode, command)
            if program.lower().endswith((".bat", ".cmd")) and {*"".join(words)} & {*'"%&<>^|\r\n'}:
                raise ValueError(f"cmd.exe would take a part of {program}'s arguments for its own")
            flags = keywords.get("creationflags", 0) | _SUSPENDED  # until the child is in the job
            self.child = subprocess.Popen(command, **{**keywords, "creationflags": flags})
            self._job = _handle(_kernel.CreateJobObjectW(None, None))
            limits = (ctypes.c_uint32 * (36 if sys.maxsize > 2**32 else 28))()
            limits[4] = _KILL_ON_CLOSE
            _kernel.SetInformationJobObject(
                self._job, _EXTENDED_LIMITS, limits, ctypes.sizeof(limits)
            )
            process = _handle(int(self.child._handle))
            _kernel.AssignProcessToJobObject(self._job, process)
            ctypes.WinDLL("ntdll").NtResumeProcess(process)

        @property
        def is_alive(self) -> bool:
            counts = (ctypes.c_uint32 * 12)()
            _kernel.QueryInformationJobObject(self._job, _ACCOUNTING, counts, 48, None)
            return bool(counts[10])

        def kill(self) -> None:
            if job := self._job:  # no handle would mean this process's own job
                _kernel.TerminateJobObject(job, 1)

        terminate = kill

        def close(self) -> None:
            job, self._job = self._job, _handle()
            _kernel.CloseHandle(job)
