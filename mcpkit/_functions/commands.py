"""The subprocess behind `ctx.run`. It ends with its call, and too much output is an error."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import IO, Any

from mcpkit._base.errors import ToolError
from mcpkit._base.secrets import hide_secrets, hide_url_credentials
from mcpkit._runtime.executor import SECONDS_TO_FINISH, SECONDS_TO_RETURN, Run
from mcpkit._runtime.lifecycle import Runtime
from mcpkit._runtime.pending import Pending
from mcpkit._runtime.processes import ProcessTree
from mcpkit._runtime.threads import spawn

_CHARACTERS_SHOWN = 2000


class _Failed(subprocess.CalledProcessError, ToolError):
    """A command's exit status was not 0. Code written for `subprocess.run` can catch this too."""

    def __str__(self) -> str:
        ends = map(_end_of, (self.stdout, self.stderr))
        first = f"{_name_of(self.cmd)} exited with status {self.returncode}."
        return "\n".join(filter(None, (first, *ends)))


class _TimedOut(subprocess.TimeoutExpired, ToolError):
    """The command's own `timeout` has passed."""

    def __str__(self) -> str:
        return f"{_name_of(self.cmd)} was ended after {self.timeout:g} s. It may have acted."


class Command:
    """One subprocess, from the keywords of `ctx.run` to a `CompletedProcess`."""

    def __init__(self, words: Sequence[Any], max_output: int, keywords: dict[str, Any]) -> None:
        if isinstance(words, (str, bytes, os.PathLike)) or keywords.pop("shell", False):
            raise TypeError('ctx.run has no shell; give it a list, as in ["git", "status"]')
        self._words, self._max_output, self._keywords = list(words), max_output, keywords
        self._timeout, self._input = keywords.pop("timeout", None), keywords.pop("input", None)
        self._text = keywords.pop("text", keywords.pop("universal_newlines", None))
        self._encoding = keywords.pop("encoding", None) or "utf-8"
        self._errors = keywords.pop("errors", None) or "replace"
        keywords.pop("capture_output", None)
        if isinstance(self._input, str):
            self._input = self._input.encode(self._encoding, self._errors)
        if keywords.get("stdin") in (None, subprocess.PIPE):
            keywords["stdin"] = subprocess.DEVNULL if self._input is None else subprocess.PIPE
        elif self._input is not None:
            raise ValueError("stdin and input may not both be used")
        for name in ("stdout", "stderr"):
            keywords[name] = subprocess.PIPE if keywords.get(name) is None else keywords[name]
        self._stdout, self._stderr, self._ended = bytearray(), bytearray(), Pending()
        #: Why the command was ended early, if it was.
        self._failure: BaseException | None = None

    async def run(self, runtime: Runtime, run: Run, check: bool, on_loop: bool) -> Any:
        """Run the command and wait for it. In a stopped call, only clean-up code may start one."""
        timers = runtime.executor.timers
        is_clean_up = run.reason is not None and run.cancellable
        if is_clean_up and not (run.is_closing or _is_unwinding()):
            raise _interruption(run, on_loop)
        self._runtime, self._tree = runtime, ProcessTree(self._words, self._keywords)
        runtime.unfinished.add(self._kill)
        try:
            spawn(self._follow, "command")
            if is_clean_up:
                self._timeout = self._timeout or SECONDS_TO_FINISH
            elif run.cancellable and not run.has_ended:
                run.halted.then(lambda: self._stop(run.reason) if run.reason else None)
                run.then(partial(self._end_with_call, run))
            if self._timeout is not None:
                error = _TimedOut(self._words, self._timeout)
                self._ended.then(timers.call_later(self._timeout, partial(self._stop, error)))
            await runtime.executor.wait(self._ended, on_loop)
        except BaseException as interrupt:  # such as a cancellation by `asyncio.wait_for`
            self._stop(interrupt)
            raise
        if self._failure:
            raise _interruption(run, on_loop) if self._failure is run.reason else self._failure
        return self._result(check)

    def _end_with_call(self, run: Run) -> None:
        """Stop the command's processes if the call has failed, or has ended before the command."""
        try:
            run.result()
        except BaseException as error:
            return self._stop(error)
        if not self._ended.done:
            self._stop(ToolError("The call that started this command has ended."))

    def _result(self, check: bool) -> subprocess.CompletedProcess[Any]:
        status, outputs = self._tree.child.returncode, map(bytes, (self._stdout, self._stderr))
        stdout, stderr = outputs if self._text is False else map(self._as_text, outputs)
        self._stdout, self._stderr = bytearray(), bytearray()
        if check and status:
            raise _Failed(status, self._words, stdout, stderr)
        return subprocess.CompletedProcess(self._words, status, stdout, stderr)

    def _as_text(self, data: bytes) -> Any:
        text = data.decode(self._encoding, self._errors).replace(os.linesep, "\n")
        return text.replace("\r\n", "\n").replace("\r", "\n") if self._text else text

    def _follow(self) -> None:
        child, readers = self._tree.child, []
        try:
            if child.stdin:
                spawn(partial(self._write, child.stdin), "command")
            readers.append(spawn(partial(self._read, child.stderr, self._stderr), "command"))
        except RuntimeError as error:  # no more threads can be started
            self._stop(error)
        self._read(child.stdout, self._stdout)
        for reader in readers:
            reader.join()
        child.wait()
        if not (self._failure or self._tree.is_alive):
            self._forget()
        self._ended.settle()

    def _write(self, pipe: IO[bytes]) -> None:
        with suppress(OSError), pipe:  # the command need not read all its input
            pipe.write(self._input)

    def _read(self, pipe: IO[bytes] | None, output: bytearray) -> None:
        if pipe:
            with pipe:
                while not self._is_too_long and (piece := os.read(pipe.fileno(), 1 << 16)):
                    output += piece
                if self._is_too_long:
                    problem = f"wrote more than {self._max_output:,} bytes, and was ended"
                    self._stop(ToolError(f"{_name_of(self._words)} {problem}. Ask for less."))

    @property
    def _is_too_long(self) -> bool:
        return len(self._stdout) + len(self._stderr) > self._max_output

    def _stop(self, reason: BaseException) -> None:
        """Ask the processes to end, and kill any that are still alive after a grace period."""
        if not self._failure:
            self._failure, executor = reason, self._runtime.executor
            if self._kill in self._runtime.unfinished:
                self._tree.terminate()
                grace = SECONDS_TO_RETURN / (10 if executor.is_stopping else 1)
                executor.timers.call_later(grace, self._kill)

    def _kill(self) -> None:
        if self._kill in self._runtime.unfinished:
            self._failure = self._failure or ToolError("The server is shutting down")
            self._tree.kill()
            self._forget()
            self._ended.settle()  # a process that has escaped may keep the pipes open

    def _forget(self) -> None:
        self._runtime.unfinished.discard(self._kill)
        self._tree.close()


def _is_unwinding() -> bool:
    """Tell whether the caller is in a `finally` or `except` block that handles an interrupt."""
    error = sys.exc_info()[1]
    return error is not None and not isinstance(error, Exception)


def _interruption(run: Run, on_loop: bool) -> BaseException:
    return sys.modules["asyncio"].CancelledError() if on_loop else run.interruption()


def _name_of(words: Sequence[Any]) -> str:
    return os.path.basename(os.fsdecode(words[0]))


def _end_of(output: str | bytes) -> str:
    end = output[-10 * _CHARACTERS_SHOWN :]
    text = end if isinstance(end, str) else end.decode(errors="replace")
    # Hide secrets before the last cut, which could split a secret.
    text = hide_secrets(hide_url_credentials(text)).strip()
    return f"...{text[-_CHARACTERS_SHOWN:]}" if len(text) > _CHARACTERS_SHOWN else text
