"""Applying an operator's flags and variables: plugins, selection, defaults, auth and logging."""

from __future__ import annotations

import os
from argparse import Namespace

from mcpkit._base.errors import DefinitionError
from mcpkit._base.log import ACCESS_LOGGER, LOGGER
from mcpkit._features.service import Service
from mcpkit._protocol.request import Authenticator, Component
from mcpkit._schema.problems import nearest
from mcpkit._server.environment import blame, options_from_variables
from mcpkit._server.targets import load_attribute


def apply_variables(service: Service, is_http: bool) -> Namespace:
    """Set a server up as the `MCPKIT_` variables say, and give the flags that they stand for."""
    options = options_from_variables(is_http)
    try:
        if not service.is_configured:
            for name, given in options.plugins:
                service.catalogue.server.use(name, **given)
            apply_flags(service, options, is_complete=False)
            service.is_configured = True
        if options.http:
            service.auth = auth_from(options) or service.auth
    except DefinitionError as error:
        raise blame(error, options) from None
    return options


def apply_flags(service: Service, options: Namespace, is_complete: bool) -> None:
    """Apply the flags that are not for HTTP. `is_complete` means the server's file has been run."""
    if getattr(options, "log_level", None) or getattr(options, "access_log", False):
        _set_up_logging(options)
    if getattr(options, "timeout", None):
        _set_default(service, "timeout", options.timeout)
    if getattr(options, "parallel", False):
        _set_default(service, "parallel", True)
    if getattr(options, "trace", None):
        from mcpkit._protocol.trace import Trace

        service.trace = Trace(options.trace)
    if options.read_only:
        service.catalogue.select(_is_read_only)
    if only := _labels(service, "only", options, is_complete):
        service.catalogue.select(lambda component, _: bool(only & _labels_of(component)))
    if excluded := _labels(service, "exclude", options, is_complete):
        service.catalogue.select(lambda component, _: not excluded & _labels_of(component))


def auth_from(options: Namespace) -> Authenticator | None:
    """Make the `Auth` that the flags for HTTP describe, if they describe one."""
    flags: tuple[str, ...] = ("issuer", "resource", "audience", "verify", "token_env", "scope")
    flags += ("jwks_uri", "scope_claim", "advertised_scope")
    if not (given := [flag.replace("_", "-") for flag in flags if getattr(options, flag)]):
        return None
    from mcpkit.auth import Auth

    if not (options.issuer or options.verify or options.token_env):
        raise DefinitionError(f"--{given[0]} needs an issuer, a verify function or a token_env")
    if "MCPKIT_TOKEN_ENV" in options.variables and not os.environ.get(options.token_env):
        raise DefinitionError("--token-env must name another variable, which holds the token")
    return Auth(
        issuer=options.issuer,
        resource=options.resource,
        audience=options.audience or None,
        verify=load_attribute(options.verify) if options.verify else None,
        token_env=options.token_env,
        scopes=options.scope,
        jwks_uri=options.jwks_uri,
        scope_claim=options.scope_claim,
        advertised_scope=options.advertised_scope,
    )


def _set_default(service: Service, option: str, value: object) -> None:
    """Replace a default for the functions of a server, and of all the servers that it includes."""
    service.settings.function_defaults[option] = value
    for component in service.catalogue.all():
        component.inherited_options = {**component.inherited_options, option: value}
    for child in service.included:
        _set_default(child, option, value)


def _is_read_only(component: Component, _: object) -> bool:
    options = component.options
    hint = options.get("annotations", {}).get("readOnlyHint") is True
    return component.kind != "tool" or bool(options.get("read_only", hint))


def _labels_of(component: Component) -> set[str]:
    return {component.name, component.options.get("uri", component.name), *component.tags}


def _labels(service: Service, flag: str, options: Namespace, is_complete: bool) -> set[str]:
    """Read the labels of --only or --exclude. Refuse a typo, which could leave a tool exposed."""
    if not (words := getattr(options, flag, None)):
        return set()
    known = set().union(*map(_labels_of, service.catalogue.server.components()))
    labels = {p.strip() for w in words for p in ([w] if w in known else w.split(","))} - {""}
    if not labels:
        raise DefinitionError(f"--{flag} needs a name or a tag")

    def check() -> None:
        known = set().union(*map(_labels_of, service.catalogue.server.components()))
        for label in sorted(labels - known):
            hint = nearest(label, known)
            raise DefinitionError(f"--{flag}: nothing has the name or tag {label!r}{hint}")

    if service.lifespans or service.included or not is_complete:
        service.start_checks.append(check)  # check after the lifespans, which may add components
    else:
        check()
    return labels


def _set_up_logging(options: Namespace) -> None:
    """Apply the logging flags. Call this after the target's import, so its own set-up wins."""
    import logging

    from mcpkit._base.secrets import hide_secrets

    class WithoutSecrets(logging.Formatter):
        """Hides secrets in libraries' lines too. At the level info, httpx logs each whole URL."""

        def format(self, record: logging.LogRecord) -> str:
            return hide_secrets(super().format(record))

    if options.log_level:
        (handler := logging.StreamHandler()).setFormatter(WithoutSecrets("%(name)s: %(message)s"))
        logging.basicConfig(handlers=[handler])
        for name in (None, LOGGER):
            logging.getLogger(name).setLevel(options.log_level.upper())
    if getattr(options, "access_log", False):
        logging.getLogger(ACCESS_LOGGER).setLevel(logging.INFO)
