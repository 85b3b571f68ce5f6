"""What an operator can set with no change to the code: what is served, for how long, and logs."""

from __future__ import annotations

from argparse import Namespace

from mcpkit._base.errors import DefinitionError
from mcpkit._base.log import ACCESS_LOGGER, LOGGER
from mcpkit._features.service import Service
from mcpkit._protocol.request import Component, Request
from mcpkit._schema.problems import nearest
from mcpkit._server.server import Server


def apply_flags(server: Server, options: Namespace) -> None:
    if getattr(options, "log_level", None) or getattr(options, "access_log", False):
        _set_up_logging(options)
    if getattr(options, "timeout", None):
        _set_default(server._service, "timeout", options.timeout)
    if getattr(options, "parallel", False):
        _set_default(server._service, "parallel", True)
    if getattr(options, "read_only", False):
        server.filter(_is_read_only)
    if only := _labels(server, "only", options):
        server.filter(lambda component, _: bool(only & _labels_of(component)))
    if excluded := _labels(server, "exclude", options):
        server.filter(lambda component, _: not excluded & _labels_of(component))


def _set_default(service: Service, option: str, value: object) -> None:
    """Replace the default that a server has for its functions, be it an included one."""
    service.settings.function_defaults[option] = value
    for component in service.catalogue.all():
        component.inherited_options = {**component.inherited_options, option: value}
    for child in service.included:
        _set_default(child, option, value)


def _is_read_only(component: Component, _: Request) -> bool:
    options = component.options
    hint = options.get("annotations", {}).get("readOnlyHint") is True
    return component.kind != "tool" or bool(options.get("read_only", hint))


def _labels_of(component: Component) -> set[str]:
    return {component.name, component.options.get("uri", component.name), *component.tags}


def _labels(server: Server, flag: str, options: Namespace) -> set[str]:
    """A name that nothing has is a mistake: in --exclude it would leave a tool exposed."""
    if not (words := getattr(options, flag, None)):
        return set()
    known = set().union(*map(_labels_of, server.components()))
    labels = {p.strip() for w in words for p in ([w] if w in known else w.split(","))} - {""}
    if not labels:
        raise DefinitionError(f"--{flag} needs a name or a tag")

    def check() -> None:
        known = set().union(*map(_labels_of, server.components()))
        for label in sorted(labels - known):
            hint = nearest(label, known)
            raise DefinitionError(f"--{flag}: nothing has the name or tag {label!r}{hint}")

    if server._service.lifespans or server._service.included:
        server.lifespan(check)  # after the others, which may add it
    else:
        check()
    return labels


def _set_up_logging(options: Namespace) -> None:
    """After the target's import, so that a set-up of its own comes first."""
    import logging

    if options.log_level:
        logging.basicConfig(format="%(name)s: %(message)s")
        for name in (None, LOGGER):
            logging.getLogger(name).setLevel(options.log_level.upper())
    if getattr(options, "access_log", False):
        logging.getLogger(ACCESS_LOGGER).setLevel(logging.INFO)
