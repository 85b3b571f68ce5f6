"""`bundle`: one file that Claude Desktop installs with a double click."""

from __future__ import annotations

import json
import os
import re
import sys
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from mcpkit._base.errors import DefinitionError, require_extra
from mcpkit._base.json import JSON
from mcpkit._base.log import log
from mcpkit._cli.output import Output
from mcpkit._cli.shipping.launch import run_words, scripts_among, variables_for_uv
from mcpkit._cli.shipping.own_copy import zipped
from mcpkit._cli.shipping.project import project_around, pythons_for
from mcpkit._cli.shipping.trial import DidNotStart, bare_environment, try_out
from mcpkit._server.targets import is_path, split_target

_SECRET_OPTION = re.compile(r"credentials?|(.*_)?(token|secret|password|key)|headers")
_SECRET_IN_A_URL = re.compile(r"(?i)://[^/]*@|[?&][\w-]*(key|token|secret|password|sig)[\w-]*=")
_REMEDY = (
    "A bundle has only the files that are packed, the dependencies in a PEP 723 header or "
    "pyproject.toml, and the variables named by --env, which get their values here from yours."
)


def main(options: Namespace) -> int:
    for module in ("packaging", "pathspec", "uv"):
        require_extra("bundle", module, "packaging pathspec tomlkit uv")
    from mcpkit._cli.shipping.libraries import Libraries
    from mcpkit._cli.shipping.manifest import manifest, starters
    from mcpkit._cli.shipping.sources import Sources

    output, root = Output(), _root_of(options)
    _check(options)
    project_folder, project = project_around(root)
    sources, declared = Sources(root, project_folder), _declared(options.targets) or project
    has_list = any((folder / "requirements.txt").exists() for folder in (root, project_folder))
    if "dependencies" not in declared and (
        has_list or "dependencies" in project.get("dynamic", ())
    ):
        log("requirements.txt and dynamic dependencies are not read; list them in a PEP 723 header")

    def placed(path: str) -> str:
        if not (real := Path(path).resolve()).is_relative_to(root):
            raise DefinitionError(f"{path} is outside {root}, which is what gets packed")
        if (name := real.relative_to(root).as_posix()) not in sources.files and real.is_file():
            why = (
                why for left, why in sources.left_out.items() if f"{name}/".startswith(f"{left}/")
            )
            raise DefinitionError(f"{path} is needed, but cannot be packed: {next(why, 'ignored')}")
        return f"./{name}"

    words = run_words(options, placed)
    libraries = Libraries(declared, [n for n, _ in options.plugins])
    files = starters(words, libraries)
    files |= {f"server/{name}": data for name, data in sources.files.items()}
    files |= {f"lib/{name}": data for name, data in libraries.files.items()}
    served = _try_unpacked(files, options.env)
    if options.output and not options.targets:  # or every API's bundle would be `openapi`
        served["serverInfo"]["name"] = Path(options.output).stem
    described = manifest(served, project, libraries, options.env)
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
        "files": list(sources.files),
        "leftOut": sources.left_out,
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
    for _, settings in options.plugins:
        for key, value in settings.items():
            if _SECRET_OPTION.fullmatch(key) or _SECRET_IN_A_URL.search(value):
                raise DefinitionError(
                    f"the option {key} would be packed for all to read; have the server take it "
                    "from a variable, and name that with --env"
                )


def _root_of(options: Namespace) -> Path:
    """The first file's folder, or the one that holds its package. Without a file, this one."""
    if not options.targets and not options.plugins:
        raise DefinitionError("give a file or module to bundle, or --plugin NAME")
    for place in filter(is_path, (split_target(target)[0] for target in options.targets)):
        if not (file := Path(place).expanduser().resolve()).is_file():
            raise DefinitionError(f"no such file: {place}")
        return next(folder for folder in file.parents if not (folder / "__init__.py").exists())
    return Path.cwd().resolve()


def _declared(targets: list[str]) -> JSON:
    """All that the targets' headers ask for."""
    headers = list(scripts_among(targets).values())
    if not headers:
        return {}
    return {
        "tool": next(filter(None, (header.get("tool") for header in headers)), {}),
        "dependencies": [each for header in headers for each in header.get("dependencies", ())],
        "requires-python": ",".join(map(pythons_for, headers)),
    }


def _try_unpacked(files: dict[str, bytes], settings: list[str]) -> JSON:
    """With nothing of this environment's packages, as on the colleague's machine."""
    from uv import find_uv_bin

    env = bare_environment() | {name: os.environ.get(name, "1") for name in settings}
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        Path(folder, "server").mkdir()
        for name, data in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(data)
        command = [sys.executable, "-I", "-S", os.path.join(folder, "main.py")]
        if "pyproject.toml" in files:
            command = [find_uv_bin(), "run", "--quiet", "--directory", folder, "main.py"]
            env = variables_for_uv() | env
            # This Python may be the only one, and uv passes over a virtual environment's.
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
        "Left out": [f"{name} ({why})" for name, why in report["leftOut"].items()],
        "For the host to install, with uv": report["installedByHost"],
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
