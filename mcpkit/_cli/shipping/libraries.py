"""A bundle's dependencies: packed if all are pure Python, and else listed for the host's uv."""

from __future__ import annotations

import re
import subprocess
import sys
from importlib.metadata import distribution, distributions
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import indent

from packaging.specifiers import SpecifierSet
from uv import find_uv_bin

from mcpkit._base.errors import DefinitionError
from mcpkit._base.json import JSON
from mcpkit._cli.shipping.own_copy import installed_files, own_extras, own_files, own_wheel
from mcpkit._cli.shipping.project import name_in, others_in, pythons_for

_CORE = ("typing_extensions", "docstring_parser")
#: For this platform, uv takes a package's pure wheel even where it also has compiled ones.
_ONLY_PURE = ("--python-platform", "wasm32-pyodide2024")


class Libraries:
    """The libraries that a server needs on every system and Python it supports, not just here."""

    def __init__(self, declared: JSON, plugins: list[str], home: Path) -> None:
        """Resolve the dependencies. uv runs in `home`, and so follows that folder's settings."""
        self._home = home
        self.pythons = pythons_for(declared)
        allowed = SpecifierSet(self.pythons)
        minors = [n for n in range(10, 100) if f"3.{n}.0" in allowed or f"3.{n}.99" in allowed]
        if not minors:
            raise DefinitionError("requires-python admits no Python from 3.10 on")
        self._oldest = f"3.{minors[0]}"
        self.semver_range = f">={self._oldest}.0 <" + (
            "4.0.0" if 99 in minors else f"3.{minors[-1] + 1}.0"
        )
        #: The files to pack, by their paths in the bundle's `lib`.
        self.files = own_files()
        #: The libraries, each with its version: those that are packed, and those left to uv.
        self.packed: list[str] = []
        self.for_uv: list[str] = []
        #: The index URL of each library in `for_uv` that does not come from PyPI.
        self.indexes: dict[str, str] = {}
        wanted, extras = _wanted(declared, plugins)
        if extras or {*map(name_in, wanted)} - {*map(name_in, _CORE)}:
            with TemporaryDirectory() as folder:
                self._fetch(wanted, extras, Path(folder))
        else:
            self._copy_core()

    def _copy_core(self) -> None:
        """Copy mcpkit's dependencies from this environment, so a plain server needs no network."""
        for found in map(distribution, _CORE):
            self.packed.append(f"{found.name}=={found.version}")
            self.files |= installed_files(found)

    def _fetch(self, wanted: list[str], extras: list[str], folder: Path) -> None:
        ours = f"mcpkit[{','.join(extras)}] @ {own_wheel(folder).as_uri()}"
        version = ("--python-version", self._oldest)
        flags = ["--universal", "--no-header", "--no-annotate", "--no-emit-package", "mcpkit"]
        flags += ["--emit-index-annotation"]
        done = _uv(["compile", *version, *flags, "-"], [ours, *wanted], self._home)
        if done.returncode:
            raise DefinitionError(
                f"its dependencies cannot be resolved:\n{indent(done.stderr, '    ')}"
            )
        origins = dict(re.findall(r"(?m)^([^\s#].*)(?:\n\s+# from (\S+))?", done.stdout))
        pinned = list(origins)
        everywhere = [re.split(r"\s+;", line)[0] for line in pinned]
        from_source = [name_in(line) for line in everywhere if "@" in line and line[-4:] != ".whl"]
        lib = folder / "lib"
        flags = ["--no-deps", "--target", str(lib), "--only-binary", ":all:"]
        built = [f"--no-binary={name}" for name in from_source]
        done = _uv(
            ["install", *version, *_ONLY_PURE, *flags, *built, "-r", "-"], everywhere, self._home
        )
        wheels = [found.read_text("WHEEL") or "" for found in distributions(path=[str(lib)])]
        if done.returncode or not all("-none-any" in wheel for wheel in wheels):
            for line in (line for line in pinned if "@ file:" in line):
                raise DefinitionError(f"the host would have to install {line}, which is only here")
            self.for_uv = pinned
            for line, origin in origins.items():
                if "@" not in line and not re.match(r"https://pypi\.org/", origin):
                    self.indexes[name_in(line)] = _index_for_others(line, origin)
            return
        self.packed = [f"{found.name}=={found.version}" for found in distributions(path=[str(lib)])]
        for path in sorted(filter(Path.is_file, lib.rglob("*"))):
            name = path.relative_to(lib).as_posix()
            if not re.match(r"bin/|Scripts/|\.lock|.*/(direct_url\.json|RECORD)$", name):
                self.files[name] = path.read_bytes()


def _index_for_others(requirement: str, origin: str) -> str:
    """Return an index's URL without its credentials, or refuse an index that is only local."""
    if not re.match(r"https?://", origin):
        raise DefinitionError(
            f"the host would have to install {requirement}, which is in no index that it can reach"
        )
    return re.sub(r"//[^/]*@", "//", origin)


def _wanted(declared: JSON, plugins: list[str]) -> tuple[list[str], list[str]]:
    """Return the requirements other than mcpkit, and the extras of mcpkit that are needed."""
    listed, others = declared.get("dependencies", []), others_in(declared)
    brackets = [re.findall(r"^[^@;]*\[(.*?)\]", each) for each in listed if each not in others]
    named = re.findall(r"[\w-]+", str(brackets))
    return others, own_extras([*named, *plugins])


def _uv(words: list[str], lines: list[str], folder: Path) -> subprocess.CompletedProcess[str]:
    command = [find_uv_bin(), "pip", *words, "--quiet", "--python", sys.executable]
    text = "\n".join(lines)
    return subprocess.run(command, input=text, cwd=folder, capture_output=True, encoding="utf-8")
