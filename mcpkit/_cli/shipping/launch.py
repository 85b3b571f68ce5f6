"""The command that starts a server from any folder: under this Python, or under uv."""

from __future__ import annotations

import json
import os
import re
import shutil
import sys
import sysconfig
from argparse import Namespace
from collections.abc import Callable, Iterator
from importlib.metadata import distributions
from pathlib import Path

from mcpkit._base.errors import DefinitionError
from mcpkit._base.json import JSON
from mcpkit._base.log import log
from mcpkit._cli.shipping.own_copy import own_extras, own_wheel, wheel_of
from mcpkit._cli.shipping.project import header_of, name_in, others_in, pythons_for
from mcpkit._server.targets import is_path, split_target

#: The variables that tell uv how to reach packages here. A host would not pass them on.
_FOR_UV = re.compile(
    r"SSL_CERT_(FILE|DIR)|(HTTPS?|ALL|NO)_PROXY|UV_(NATIVE_TLS|SYSTEM_CERTS|OFFLINE|FIND_LINKS"
    r"|(DEFAULT_|NO_)?INDEX|(EXTRA_)?INDEX_URL|INDEX_\w+|KEYRING_PROVIDER|CONFIG_FILE|NO_CONFIG)",
    re.IGNORECASE,
)


def run_words(options: Namespace, placed: Callable[[str], str]) -> list[str]:
    """Build the words that follow `run`, passing each path among them through `placed`."""
    words = []
    for target in options.targets:
        place, attribute = split_target(target)
        place = placed(_absolute(place)) if is_path(place) else place
        words.append(f"{place}:{attribute}" if attribute else place)
    for name, settings in options.plugins:
        words += ["--plugin", name]
        for key, value in settings.items():
            words += ["--option", f"{key}={_placed_if_path(value, f'{key}=', placed)}"]
    words += ["--program"] * options.program + ["--read-only"] * options.read_only
    words += [f"--{flag}={v}" for flag in ("only", "exclude") for v in vars(options)[flag]]
    if getattr(options, "trace", None):
        words.append(f"--trace={_absolute(options.trace)}")
    for number, word in enumerate(options.arguments):
        start = word[: word.find("=") + 1] if word.startswith("-") else ""
        words += ["--"] * (number == 0)
        words.append(start + _placed_if_path(word.removeprefix(start), start, placed))
    return words


def _placed_if_path(value: str, start: str, placed: Callable[[str], str]) -> str:
    is_path = _is_relative_path(start, value) or (os.path.isabs(value) and os.path.exists(value))
    return placed(_absolute(value)) if is_path else value


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


def _is_relative_path(start: str, value: str) -> bool:
    if value in (".", "..") or value.startswith(("./", "../", ".\\", "..\\", "~/")):
        return True
    if not os.path.exists(value) or os.path.isabs(value):
        return False
    if os.path.isfile(value) and os.path.splitext(value)[1]:
        return True
    raise DefinitionError(
        f"is {start}{value} the path of that name? Then write {start}./{value}; "
        "if not, run this in another folder"
    )


def scripts_among(targets: list[str]) -> dict[Path, JSON]:
    """Map each target that has a PEP 723 header to that header."""
    places = [Path(_absolute(split_target(target)[0])) for target in targets]
    headers = {place: header_of(place) for place in places if place.is_file()}
    return {place: header for place, header in headers.items() if header is not None}


def launcher(options: Namespace) -> tuple[list[str], dict[str, str]]:
    """Return the words that come before `run`, and the variables that those words need."""
    scripts, uv = scripts_among(options.targets), lasting_uv()
    if not uv and _is_in_uvs_cache(sys.prefix):
        raise DefinitionError("this Python is in uv's cache, and no uv is installed outside it")
    if scripts and not uv:
        log("uv is not installed, so the entry uses this Python, and not the file's header")
    if not uv or not (scripts or _is_in_uvs_cache(sys.prefix)):
        # Editors start servers in the open project, whose own json.py must not be imported.
        return [sys.executable, *["-P"] * (sys.version_info >= (3, 11)), "-m", "mcpkit"], {}
    for header in scripts.values():
        others_in(header)
    wheel = _url_of_mcpkit(scripts) or own_wheel().as_uri()
    # Without --project, uv would obey the uv.toml of whatever folder the host has open.
    home = next(iter(scripts)).parent if scripts else own_wheel().parent
    words = [uv, "run", "--quiet", "--no-project", "--isolated", "--project", str(home)]
    if scripts:
        _refuse_other_settings(home)
        words += ["--python", ",".join(dict.fromkeys(map(pythons_for, scripts.values())))]
        words += [word for script in scripts for word in ("--with-requirements", str(script))]
    else:
        words += ["--python", "{}.{}".format(*sys.version_info), *_installed_here()]
    extras = ",".join(own_extras(name for name, _ in options.plugins))
    words += ["--with", f"mcpkit{f'[{extras}]' * bool(extras)} @ {wheel}"]
    return [*words, "mcpkit"], variables_for_uv()


def _refuse_other_settings(home: Path) -> None:
    """Refuse a `uv.toml` that applies in the working folder but would not apply to the entry."""
    for folder in () if os.environ.get("UV_CONFIG_FILE") else (Path.cwd(), *Path.cwd().parents):
        if not home.is_relative_to(folder) and (folder / "uv.toml").exists():
            raise DefinitionError(
                f"the entry would not see the indexes in {folder / 'uv.toml'}; "
                "name that file in UV_CONFIG_FILE"
            )


def variables_for_uv() -> dict[str, str]:
    """Collect the variables that tell uv about indexes, in a form that works in any folder."""
    found = {name: value for name, value in os.environ.items() if _FOR_UV.fullmatch(name)}
    found |= {name: _absolute(value) for name, value in found.items() if os.path.exists(value)}
    for name in ("XDG_CONFIG_HOME", "XDG_CONFIG_DIRS"):
        folders = filter(None, os.environ.get(name, "").split(os.pathsep))
        if any(Path(folder, "uv", "uv.toml").exists() for folder in folders):
            found[name] = os.environ[name]
    return found


def lasting_uv() -> str | None:
    beside = shutil.which("uv", path=sysconfig.get_path("scripts"))
    found = filter(None, [os.environ.get("UV"), shutil.which("uv"), beside])
    return next((_absolute(uv) for uv in found if not _is_in_uvs_cache(uv)), None)


def _is_in_uvs_cache(path: str) -> bool:
    """Tell whether a path is in uv's cache, as under `uvx`. The cache may be cleared any day."""
    return any(
        re.fullmatch(r"(archive|builds|environments)-v\d+", folder.name)
        and (folder.parent / "CACHEDIR.TAG").exists()
        for folder in Path(path).parents
    )


def _url_of_mcpkit(scripts: dict[Path, JSON]) -> str | None:
    """Find the URL that a script's header gives for mcpkit.

    The entry repeats that URL, so that no later edit of a header makes uv look mcpkit up by name.
    """
    listed = [each for header in scripts.values() for each in header.get("dependencies", ())]
    urls = [each.partition("@")[2].split() for each in listed if name_in(each) == "mcpkit"]
    return next((words[0].rstrip(";") for words in urls if words), None)


def _installed_here() -> Iterator[str]:
    """Yield the flags with which uv rebuilds this environment, apart from mcpkit.

    Nothing records which index a package came from, so each package is saved as a wheel.
    """
    for name, found in {d.name: d for d in reversed(list(distributions()))}.items():
        origin = json.loads(found.read_text("direct_url.json") or "{}")
        url, vcs = origin.get("url"), origin.get("vcs_info")
        if vcs:
            url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
        if "subdirectory" in origin:
            url += f"#subdirectory={origin['subdirectory']}"
        if name_in(name) != "mcpkit":
            yield "--with-editable" if origin.get("dir_info", {}).get("editable") else "--with"
            yield f"{name} @ {url or wheel_of(found).as_uri()}"
