"""`bundle`: packs a server into one file that Claude Desktop installs with a double click."""

from __future__ import annotations

import json
import os
import re
import sys
from argparse import Namespace
from collections.abc import Iterator
from glob import escape, glob
from importlib.metadata import Distribution, distributions
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from mcpkit._base.errors import DefinitionError, require_extra
from mcpkit._base.json import JSON
from mcpkit._base.log import log
from mcpkit._cli.output import Output
from mcpkit._cli.shipping.launch import run_words, scripts_among, variables_for_uv
from mcpkit._cli.shipping.own_copy import installed_files, zipped
from mcpkit._cli.shipping.project import installed_project, project_around, pythons_for
from mcpkit._cli.shipping.trial import DidNotStart, bare_environment, settings_in, try_out
from mcpkit._server.targets import is_path, split_target

if TYPE_CHECKING:
    from mcpkit._cli.shipping.sources import Sources

_SECRET_OPTION = re.compile(r"credentials?|(.*_)?(token|secret|password|key)|headers")
_SECRET_IN_A_URL = re.compile(r"(?i)://[^/]*@|[?&][\w-]*(key|token|secret|password|sig)[\w-]*=")
_REMEDY = (
    "A bundle has only the server's code, the files that --include names, the dependencies in a "
    "PEP 723 header or pyproject.toml, and the variables named by --env, which get their values "
    "here from yours."
)


def main(options: Namespace) -> int:
    for module in ("packaging", "pathspec", "uv"):
        require_extra("bundle", module, "packaging pathspec tomlkit uv")
    from mcpkit._cli.shipping.libraries import Libraries
    from mcpkit._cli.shipping.manifest import asked_for, manifest, starters
    from mcpkit._cli.shipping.sources import Sources

    output, (root, installed) = Output.claim(), _root_of(options)
    _check(options)
    project_folder, project = (
        (root, installed_project(installed)) if installed else project_around(root)
    )
    sources, declared = (
        Sources(root, project_folder, project),
        _declared(options.targets) or project,
    )
    has_list = any((folder / "requirements.txt").exists() for folder in (root, project_folder))
    if "dependencies" not in declared and (
        has_list or "dependencies" in project.get("dynamic", ())
    ):
        log("requirements.txt and dynamic dependencies are not read; list them in a PEP 723 header")
    words = run_words(options, lambda path: f"./{sources.add_named(Path(path).resolve())}")
    for path in _included(options.include, root):
        sources.add_named(path)
    home = Path.cwd() if installed else root
    libraries = Libraries(declared, [name for name, _ in options.plugins], home)
    files = {f"lib/{name}": data for name, data in libraries.files.items()}
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        if installed:
            sources.files |= installed_files(installed)
        else:  # first start the server in its own folder, to learn which files it needs
            in_place = files | starters(words, libraries, str(root))
            _add_needs(sources, _try_unpacked(in_place, folder, options.env)["needs"], root)
        files = starters(words, libraries) | files
        files |= {f"server/{name}": data for name, data in sorted(sources.files.items())}
        served = _try_unpacked(files, folder, options.env)
        fields = settings_in(served["needs"])
        if defaults := options.read_again(fields).settings:  # check that the server accepts them
            _try_unpacked(files, folder, options.env, defaults)
    if options.output and not options.targets:  # otherwise every API's bundle is named `openapi`
        served["serverInfo"]["name"] = Path(options.output).stem
    asked = asked_for(options.env, fields, defaults, sources.files)
    described = manifest(served, project, libraries, asked)
    files["manifest.json"] = json.dumps(described, indent=2, ensure_ascii=False).encode()
    path = Path(options.output or f"{described['name']}.mcpb").expanduser().absolute()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(zipped(files))
    except OSError as error:
        raise DefinitionError(f"cannot write {path}: {error.strerror}") from None
    report = {
        "path": str(path),
        "bytes": path.stat().st_size,
        "manifest": described,
        "files": sorted(sources.files),
        "leftOut": {} if installed else sources.left_out(),
        "indexes": sorted({*libraries.indexes.values()}),
        "libraries": ["mcpkit", *sorted(libraries.packed, key=str.lower)],
        "installedByHost": libraries.for_uv,
    }
    if options.json:
        output.json(report)
    else:
        _print(report, output)
    return 0


def _check(options: Namespace) -> None:
    if options.output and not options.output.lower().endswith(".mcpb"):
        raise DefinitionError("the name after --output must end in .mcpb")
    if not all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) for name in options.env):
        raise DefinitionError("write --env NAME, with no value: the host asks its user for that")
    pairs = [pair for _, settings in options.plugins for pair in settings.items()]
    for word in options.arguments:
        flag = word.partition("=")[0].lstrip("-") if word.startswith("-") else "after --"
        pairs.append((flag.replace("-", "_"), word))
    for key, value in pairs:
        if _SECRET_OPTION.fullmatch(key) or _SECRET_IN_A_URL.search(value):
            raise DefinitionError(
                f"the option {key} would be packed for all to read; have the server take it "
                "from a variable, and name that with --env"
            )


def _included(patterns: list[str], root: Path) -> Iterator[Path]:
    """Find the paths that `--include` names, in the working folder or else in the server's."""
    for pattern in map(os.path.expanduser, patterns):
        places = (os.path.join(escape(str(folder)), pattern) for folder in (Path.cwd(), root))
        found = next(filter(None, (glob(place, recursive=True) for place in places)), [])
        if not (found := [pattern] if os.path.exists(pattern) else found):
            raise DefinitionError(f"--include: there is no {pattern}")
        yield from (Path(path).parent.resolve() / Path(path).name for path in sorted(found))


def _add_needs(sources: Sources, needs: JSON, root: Path) -> None:
    folders = (Path(folder).resolve() for folder in needs["folders"])
    sources.search_path += [folder for folder in folders if folder.is_relative_to(root)]
    for file in needs["files"]:
        sources.add_named(Path(file).resolve())
    for module in (*map(Path, needs["modules"]), *(root / name for name in list(sources.files))):
        sources.add_code(module)
    sources.add_declared_data()


def _root_of(options: Namespace) -> tuple[Path, Distribution | None]:
    """Return the folder that holds the first file or its package, and its distribution if any."""
    if not options.targets and not options.plugins:
        raise DefinitionError("give a file or module to bundle, or --plugin NAME")
    places = [split_target(target)[0] for target in options.targets]
    files = [place for place in places if is_path(place)]
    if options.program and not files and (spec := find_spec(places[0].partition(".")[0])):
        files = [spec.origin or ""]
    for place in files:
        if not (file := Path(place).expanduser().resolve()).is_file():
            raise DefinitionError(f"no such file: {place}")
        root = next(folder for folder in file.parents if not (folder / "__init__.py").exists())
        inside = file.relative_to(root).as_posix()
        owners = (d for d in distributions(path=[str(root)]) if d.read_text("RECORD"))
        return root, next((d for d in owners if inside in map(str, d.files or ())), None)
    return Path.cwd().resolve(), None


def _declared(targets: list[str]) -> JSON:
    """Merge the PEP 723 headers of the targets into one table."""
    headers = list(scripts_among(targets).values())
    if not headers:
        return {}
    return {
        "tool": next(filter(None, (header.get("tool") for header in headers)), {}),
        "dependencies": [each for header in headers for each in header.get("dependencies", ())],
        "requires-python": ",".join(map(pythons_for, headers)),
    }


def _try_unpacked(
    files: dict[str, bytes], folder: str, variables: list[str], settings: JSON | None = None
) -> JSON:
    """Start the bundle without this environment's packages, as it would on another machine."""
    from uv import find_uv_bin

    env = bare_environment() | {name: os.environ.get(name, "1") for name in variables}
    env |= settings or {}
    Path(folder, "server").mkdir(exist_ok=True)
    for name, data in files.items():
        if not ((path := Path(folder, name)).exists() and name.startswith("lib/")):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
    command = [sys.executable, "-I", "-S", os.path.join(folder, "main.py")]
    if "pyproject.toml" in files:
        command = [find_uv_bin(), "run", "--quiet", "--directory", folder, "main.py"]
        env = variables_for_uv() | env
        # This Python may be the only one, and uv ignores a virtual environment's interpreter.
        base = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
        env["PATH"] = os.pathsep.join([os.path.dirname(base), *os.get_exec_path(env)])
    try:
        return try_out(command, env)
    except DidNotStart as error:
        said = str(error).replace(os.path.join(folder, "server", ""), "")
        raise DefinitionError(f"the bundle does not start:\n{said}\n{_REMEDY}") from None


def _print(report: JSON, output: Output) -> None:
    described = report["manifest"]
    sections = {
        "Packed": [*report["files"], *report["libraries"]],
        "Left out (--include packs what the server needs)": [
            f"{name} ({why})" for name, why in report["leftOut"].items()
        ],
        "For the host to install, with uv": report["installedByHost"],
        "From indexes that its user must reach": report["indexes"],
        "The host asks for": list(described.get("user_config", ())),
    }
    for title, lines in sections.items():
        if lines:
            output.line("\n  ".join([f"{title}:", *lines]))
    count = len(described["tools"])
    output.line(
        f"Wrote {report['path']}: {report['bytes'] / 1000:,.0f} kB, type "
        f"{described['server']['type']}. It starts, and has {count} tool{'s' * (count != 1)}."
    )
