"""The entry that an `install` updates: its variables are kept, and no guard of it may be lost."""

from __future__ import annotations

from argparse import Namespace
from contextlib import suppress
from itertools import pairwise, takewhile

from mcpkit._base.json import JSON
from mcpkit._base.log import log
from mcpkit._cli.shipping.host_file import FAILURES, HostFile, locked, path_for
from mcpkit._cli.shipping.hosts import Host


def variables_already_there(
    host: Host, options: Namespace, subject: str, name: str | None
) -> tuple[str | None, JSON]:
    """Find the server's entry of this name, or else its only one. Return its name and variables."""
    with suppress(*FAILURES):  # such a failure is reported later, when the file is written
        if options.print or not (path := path_for(host, options.config)).exists():
            return None, {}
        with locked(path):  # on Windows, a reader would keep another install from writing
            servers = HostFile(host, path).servers
        ours = [key for key, entry in servers.items() if subject in host.words_of(entry)]
        if name in ours or (len(ours) == 1 and not name):
            return name or ours[0], dict(servers[name or ours[0]].get(host.env_key) or {})
    return None, {}


def lost_filter(host: Host, old: object, new: JSON) -> str | None:
    """Name a flag with which the old entry hides tools, if the new entry lacks it."""
    had, has = (_flags(host, each) for each in (old, new))
    if excluded := _values(had, "--exclude") - _values(has, "--exclude"):
        return f"--exclude {min(excluded)}"
    return next(
        (flag for flag in ("--read-only", "--only") if flag in had and flag not in has), None
    )


def report_lost_plugins(host: Host, old: object, new: JSON) -> None:
    had, has = (_values(_flags(host, each), "--plugin") for each in (old, new))
    for name in sorted(had - has):
        log(f"the entry no longer has --plugin {name}")


def _flags(host: Host, entry: object) -> list[str]:
    """List an entry's words before the program's own, with each `--flag=value` as two words."""
    words = takewhile("--".__ne__, map(str, host.words_of(entry)))
    return [part for word in words for part in (word.split("=", 1) if word[:2] == "--" else [word])]


def _values(words: list[str], flag: str) -> set[str]:
    return {value for word, value in pairwise(words) if word == flag}
