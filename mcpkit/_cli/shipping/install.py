"""`install`: adds a server to a host's configuration, after checking that its entry starts."""

from __future__ import annotations

import os
import re
import sys
from argparse import Namespace
from contextlib import suppress
from os.path import abspath
from pathlib import Path
from urllib.parse import urlsplit

from mcpkit._base.errors import DefinitionError, require_extra
from mcpkit._base.json import JSON
from mcpkit._base.log import ERROR, announce, log
from mcpkit._cli.output import Output
from mcpkit._cli.shipping.entry_settings import given_settings
from mcpkit._cli.shipping.host_file import FAILURES, HostFile, as_text, locked, path_for
from mcpkit._cli.shipping.hosts import HOSTS, Host
from mcpkit._cli.shipping.launch import launcher, run_words
from mcpkit._cli.shipping.old_entry import lost_filter, report_lost_plugins, variables_already_there
from mcpkit._cli.shipping.trial import DidNotStart, bare_environment, settings_in, try_out
from mcpkit._functions.settings import Setting
from mcpkit._server.targets import is_path, split_target

_REMEDY = (
    "A host starts it in another folder, and with few variables. Give those with --env or "
    "--env-file, and find files from __file__. With --no-check, the entry is written untried."
)


def main(options: Namespace) -> int:
    output, host = Output.claim(), HOSTS[options.host]
    found_name, entry, subject, proof = (_remote if options.url else _local)(host, options)
    name, path = _name(options, found_name), path_for(host, options.config)
    if options.print:
        output.line(as_text(host, name, entry))
        return 0
    try:
        with locked(path):
            file = HostFile(host, path)
            old = file.servers.get(name)
            is_another = old and subject not in host.words_of(old)
            if is_another and not options.name:
                announce(
                    f"another server is called {name} in {path}; choose with --name", level=ERROR
                )
                return 1
            if problem := lost_filter(host, old, entry):
                announce(
                    f"{name}'s entry has {problem}, which this would drop; "
                    "give it again, or lift it with uninstall first",
                    level=ERROR,
                )
                return 1
            report_lost_plugins(host, old, entry)
            if is_another:  # the new entry must not inherit the other server's variables
                file.remove(name)
            file.update(name, entry)
            file.warn_if_too_loose()
            changed = file.save()
    except FAILURES as error:
        announce(f"{path} is untouched, as it cannot be edited ({error}). Add this:", level=ERROR)
        output.line(as_text(host, name, entry))
        return 1
    if options.json:
        output.json({"path": str(path), "name": name, "changed": changed, "entry": entry})
    elif changed:
        output.line(f"{proof}\nWrote {name} to {path}. Restart the host to load it.".strip())
    else:
        output.line(f"{name} is in {path} already.")
    return 0


def _name(options: Namespace, found: str) -> str:
    if options.name in (reserved := HOSTS[options.host].reserved_names):
        raise DefinitionError(f"{options.host} keeps that name for itself; give another --name")
    found += "-server" * (found in reserved)
    if options.host != "codex":
        return str(options.name or found)
    if options.name and not re.fullmatch(r"[\w:@/.-]+", options.name, re.ASCII):
        raise DefinitionError("Codex takes only ASCII letters, digits and _-.:@/ in a --name")
    return str(options.name or re.sub(r"[^A-Za-z0-9_]+", "-", found).strip("-") or "server")


def _remote(host: Host, options: Namespace) -> tuple[str, JSON, str, str]:
    """Build the entry for a remote server, and return the same four values as `_local`.

    The server is not tried, since it may need a sign-in, which is the host's job.
    """
    local = (
        "targets",
        "plugins",
        "env",
        "env_file",
        "read_only",
        "only",
        "exclude",
        "arguments",
        "trace",
    )
    if any(vars(options)[key] for key in local):
        raise DefinitionError("--url goes with no target, plugin, filter or variable")
    if host.remote is None:
        raise DefinitionError(f"{options.host} takes a remote server in Settings, as a connector")
    if not re.fullmatch(r"https?://[^\s/]+\S*", url := options.url.strip()):
        raise DefinitionError("--url needs a whole URL, such as https://HOST/mcp")
    headers = {}
    for header in options.header:
        if not (found := re.fullmatch(r"([\w-]+) ?: *(.*)", header.strip(), re.ASCII)):
            raise DefinitionError("write --header 'NAME: VALUE'")
        headers[found[1]] = found[2]
    for what, value in {"the URL": url, **headers}.items():
        if _has_stray_reference(host, value.removeprefix("Bearer ")):
            log(f"{options.host} would read a part of {what} as a variable")
    name = re.sub(r"\W+", "-", (urlsplit(url).hostname or "").removeprefix("mcp."))
    return name, host.remote_entry(url, headers), url, ""


def _local(host: Host, options: Namespace, name: str | None = None) -> tuple[str, JSON, str, str]:
    """Build the entry for a local server, and try it unless `--no-check` is given.

    Return the server's name, the entry, the word that tells this entry from others, and a sentence
    that reports on the trial. `name` is the entry's, once a first trial has told it.
    """
    if options.header:
        raise DefinitionError("--header goes with --url")
    if not options.targets and not options.plugins:
        raise DefinitionError("give a file or module to serve, --plugin NAME or --url URL")
    words, (ahead, env) = run_words(options, placed=str), launcher(options)
    command, subject = [*ahead, "run", *words], words[words[0] == "--plugin"]
    untried_name = Path(split_target(subject)[0]).name.removesuffix(".py")
    if words[:2] == ["--plugin", "openapi"]:  # one plugin serves many APIs, so use the API's word
        subject = next((w for w in words if w.startswith(("document=", "app="))), subject)
    env |= _variables(options)
    if _has_module_here(options.targets):
        env = _with_search_path(env, [os.getcwd()])
    _check_entry(host, options.host, command, env)
    checked = set(env)
    kept_from, kept = variables_already_there(host, options, subject, name or options.name)
    fields = options.fields
    served: JSON | DefinitionError = {}
    # Even with --no-check, only the server can tell whether unknown flags are its settings.
    if not options.no_check or (fields is None and options.undecided):
        served, env, fields = _prove(host, command, env, kept)
    if fields or options.undecided:
        if isinstance(served, DefinitionError) and not fields:
            raise served
        env |= given_settings(options, fields or [], kept | env)
        served = {}
    if not (served or options.no_check):
        served, env, _ = _prove(host, command, env, kept)
    _check_entry(host, options.host, [], {k: v for k, v in env.items() if k not in checked})
    if options.no_check:
        found, proof = kept_from or untried_name, ""
    elif isinstance(served, DefinitionError):
        raise served
    else:
        found, count = served["serverInfo"]["name"], len(served["tools"])
        where = " under uv" * (command[0] != sys.executable)
        proof = f"It starts{where}, and has {count} tool{'s' * (count != 1)}."
    if kept and kept_from != _name(options, found):  # those variables are another entry's
        return _local(host, options, _name(options, found))
    return found, host.entry(command, env), subject, proof


def _prove(
    host: Host, command: list[str], env: dict[str, str], kept: JSON
) -> tuple[JSON | DefinitionError, dict[str, str], list[Setting]]:
    """Start the entry as the host would, and retry with more of this shell's environment.

    Return what the server serves (or the error), the entry's variables, and the server's settings.
    """
    fields: list[Setting] = []

    def attempt(inherited: dict[str, str], own: dict[str, str]) -> JSON:
        expanded = {
            name: _as_the_host_reads(host, str(value)) for name, value in (kept | own).items()
        }
        try:
            served = try_out(command, inherited | expanded)
        except DidNotStart as error:
            fields[:] = settings_in(error.needs) or fields
            raise
        fields[:] = settings_in(served["needs"])
        return served

    try:
        return attempt(bare_environment(), env), env, fields
    except DidNotStart as error:
        problem = f"the entry does not start:\n{error}"
    if re.search("No module named|is not installed|no file, module or command", problem):
        # Here the module may be found through the working folder, or this shell's PYTHONPATH.
        inherited = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        with_path = _with_search_path(env, [*map(abspath, inherited), os.getcwd()])
        with suppress(DidNotStart):
            return attempt(bare_environment(), with_path), with_path, fields
    if host.passes_on_variables:
        with suppress(DidNotStart):
            served = attempt(dict(os.environ), env)
            log(f"it needs the variables of this shell. Without them, {problem}\n{_REMEDY}")
            return served, env, fields
    return DefinitionError(problem + f"\n{_REMEDY}" * ("the extra" not in problem)), env, fields


def _variables(options: Namespace) -> dict[str, str]:
    found = {}
    for path in options.env_file:
        found.update(_read_env_file(path))
    for pair in options.env:
        name, equals, found[name] = pair.partition("=")
        if not name or not equals:
            raise DefinitionError("write --env KEY=VALUE")
    return found


def _read_env_file(path: str) -> dict[str, str]:
    require_extra("install", "dotenv", "tomlkit python-dotenv")
    from dotenv.parser import parse_stream

    try:
        with open(os.path.expanduser(path), encoding="utf-8-sig") as file:
            lines = list(parse_stream(file))
    except OSError as error:
        raise DefinitionError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise DefinitionError(f"{path} is not saved as UTF-8") from None
    for line in lines:
        if line.error or (line.key and line.value is None):
            blank = re.split(r"\S", line.original.string)[0].count("\n")
            raise DefinitionError(f"{path}:{line.original.line + blank}: expected KEY=VALUE")
    return {line.key: line.value or "" for line in lines if line.key}


def _has_module_here(targets: list[str]) -> bool:
    """Tell whether a target is a module that is found only through the working folder."""
    places = [split_target(target)[0] for target in targets]
    tops = [place.partition(".")[0] for place in places if not is_path(place)]
    return any(os.path.isdir(top) or os.path.isfile(f"{top}.py") for top in tops)


def _with_search_path(env: dict[str, str], folders: list[str]) -> dict[str, str]:
    every = dict.fromkeys([*folders, *env.get("PYTHONPATH", "").split(os.pathsep)])
    return {**env, "PYTHONPATH": os.pathsep.join(filter(None, every))}


def _check_entry(host: Host, host_name: str, command: list[str], env: dict[str, str]) -> None:
    """Refuse what the host would take out of an entry, or replace in it."""
    for name in filter(re.compile(host.dropped_variables).fullmatch, env):
        is_for_a_module = name == "PYTHONPATH"
        remedy = "name a file, or install the package" if is_for_a_module else "use another name"
        raise DefinitionError(f"{host_name} takes {name} out of an entry; {remedy}")
    if host.expands and (found := re.search(host.expands, "\n".join(command))):
        raise DefinitionError(f"{host_name} would expand the {found[0]} in this path or option")
    for name, value in env.items():
        if _has_stray_reference(host, value):
            problem = f"{host_name} would read a part of {name}'s value as a variable"
            if host.erases_unset:
                raise DefinitionError(f"{problem}; have the server read it from a file instead")
            log(problem)
        elif _is_unset_variable(host, value):
            log(f"{host_name} would read {name}'s value as a variable, which is not set here")


def _has_stray_reference(host: Host, value: str) -> bool:
    """Tell whether the host would expand only a part of a value, which is taken for an accident.

    A value that is one whole reference is meant to be expanded.
    """
    found = re.search(host.expands, value) if host.expands else None
    return found is not None and found[0] != value


def _is_unset_variable(host: Host, value: str) -> bool:
    """Tell whether a value reads as an unset variable, like a password that begins with `$`."""
    is_reference = re.fullmatch(r"\$\w+", value) and re.fullmatch(host.expands or "", value)
    return bool(is_reference) and value[1:] not in os.environ


def _as_the_host_reads(host: Host, value: str) -> str:
    def replaced(found: re.Match[str]) -> str:
        name, has_default, default = found[found.lastindex or 0].partition(":-")
        return os.environ.get(name, default if has_default else found[0])

    return re.sub(host.expands, replaced, value) if host.expands else value
