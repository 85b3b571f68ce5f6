"""`plugins`: lists the installed plugins, without importing them."""

from __future__ import annotations

from argparse import Namespace

from mcpkit._cli.output import Output
from mcpkit._server.plugins import installed


def main(options: Namespace) -> int:
    output = Output.claim()
    found = [
        {
            "name": point.name,
            "package": point.dist.name if point.dist else "",
            "version": point.dist.version if point.dist else "",
            "entryPoint": point.value,
        }
        for point in installed()
    ]
    if options.json:
        output.json(found)
        return 0
    for plugin in found:
        output.line("{name:16} {package} {version} ({entryPoint})".format(**plugin))
    if not found:
        output.line("No plugins are installed.")
    return 0
