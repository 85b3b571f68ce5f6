"""`uninstall`: takes one server out of a host's configuration."""

from __future__ import annotations

import os
from argparse import Namespace
from contextlib import nullcontext

from mcpkit._base.log import ERROR, announce
from mcpkit._cli.output import Output
from mcpkit._cli.shipping.host_file import FAILURES, HostFile, locked, path_for
from mcpkit._cli.shipping.hosts import HOSTS


def main(options: Namespace) -> int:
    output, host, wanted = Output.claim(), HOSTS[options.host], options.name
    path, as_path = path_for(host, options.config), os.path.abspath(os.path.expanduser(wanted))
    try:
        with locked(path) if path.exists() else nullcontext():
            file = HostFile(host, path)
            names = [
                name
                for name, entry in file.servers.items()
                if any(
                    as_path in (word, str(word).partition("=")[2]) for word in host.words_of(entry)
                )
            ]
            names = [wanted] if wanted in file.servers else names
            if len(names) != 1:
                problem = f"several entries start {wanted}" if names else f"there is no {wanted}"
                known = ", ".join(names or file.servers) or "none"
                announce(f"{problem} in {path}; the names: {known}", level=ERROR)
                return 1
            file.remove(names[0])
            file.save()
    except FAILURES as error:
        announce(f"{path} is untouched, as it cannot be edited ({error})", level=ERROR)
        return 1
    if options.json:
        output.json({"path": str(path), "name": names[0], "changed": True})
    else:
        output.line(f"Removed {names[0]} from {path}. Restart the host to drop it.")
    return 0
