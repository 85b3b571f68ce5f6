"""The entry that an `install` updates: its variables are kept, and no guard of it may be lost."""

from __future__ import annotations

from argparse import Namespace
from contextlib import suppress
from itertools import pairwise, takewhile

from mcpkit._base.json import JSON
from mcpkit._base.log import log
from mcpkit._cli.shipping.host_file import FAILURES, HostFile, locked, path_for
from mcpkit._cli.shipping.hosts import Host

_FILTERS = ("--read-only", "--only", "--exclude")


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
    had, has = ({word.partition("=")[0] for word in _own_words(host, each)} for each in (old, new))
    return next((flag for flag in _FILTERS if flag in had - has), None)


def report_lost_plugins(host: Host, old: object, new: JSON) -> None:
    had, has = (
        {name for flag, name in pairwise(_own_words(host, each)) if flag == "--plugin"}
        for each in (old, new)
    )
    for name in sorted(had - has):
        log(f"the entry no longer has --plugin {name}")


def _own_words(host: Host, entry: object) -> list[str]:
    """List the words of an entry, without the program's own arguments."""
    return list(takewhile("--".__ne__, map(str, host.words_of(entry))))
