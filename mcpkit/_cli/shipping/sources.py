"""Choosing a bundle's files: the server's code and the files it names, but never a secret."""

from __future__ import annotations

import ast
import os
import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

from pathspec import GitIgnoreSpec

from mcpkit._base.errors import DefinitionError
from mcpkit._base.json import JSON

MAX_FILES, MAX_BYTES = 5000, 100 * 2**20
_IGNORE_FILES = (".gitignore", ".mcpbignore")
#: Nobody would look for these files in a bundle, so they are left out silently.
_LITTER = ("__pycache__", "*.pyc", "*.egg-info", "*.mcpb", ".DS_Store", ".*_cache", *_IGNORE_FILES)
_MADE_BY_RUNNING = re.compile(r"\.(db|sqlite3?|duckdb|log)(-wal|-shm|-journal)?$", re.IGNORECASE)
_BUILD_TABLES = {"hatch", "poetry", "pdm", "flit", "uv"}
_BUILD_TABLES |= {"build", "build-backend", "targets", "wheel", "sdist"}
_NOT_NAMED = "nothing names it"
#: Matches the lower-case name of a file that may hold secrets, or of a backup of such a file.
_SECRET = re.compile(
    r"(.*\.(env|key|der|p8|p12|pfx|ppk|jks|keystore|kdbx|gpg|tfstate|tfvars)|(.*\.)?env\..*"
    r"|id_(rsa|dsa|ecdsa|ed25519).*|env|_netrc|kubeconfig|auth\.json|cookies\.txt|client_secret.*"
    r"|(.*[_.-])?(api[_-]?keys?|credentials?|secrets?|passwords?|token)"
    r"(\.(txt|json|ya?ml|toml|ini|cfg|conf|csv|pickle))?)(\.(bak|backup|old|orig)\d*|~)?"
)
#: Matches a key's first line and then its body or a header, even when quoted or commented out.
_PRIVATE_KEY = re.compile(
    rb"PRIVATE KEY(?: BLOCK)?-----(?:[\s\"'#+,]|\\[rn]){0,200}(?:[\w+/]{40}|[\w-]+: )"
    rb"|AGE-SECRET-KEY-1\w{40}"
)


class Sources:
    """The files that are packed, by their paths below `root`."""

    def __init__(self, root: Path, project_folder: Path, project: JSON) -> None:
        self.files: dict[str, bytes] = {}
        #: Where an import may find a module of the server's own.
        self.search_path = [root]
        self._root, self._project_folder, self._project = root, project_folder, project
        self._refused: dict[Path, str] = {}
        self._packages: set[Path] = set()
        self._seen: set[Path] = set()
        self._size = 0
        top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), None)
        # A dotfiles repository in the home folder may ignore everything, so it does not count.
        self._top = top if top and top != Path.home() else min(project_folder, root)
        self._ignored_in = cache(_ignored_in)

    def add_named(self, path: Path) -> str:
        """Pack a file or a folder that the author named, or refuse it. Return its packed name."""
        if not path.is_relative_to(self._root):
            raise DefinitionError(f"{path} is outside {self._root}, which is what gets packed")
        if path.is_dir():
            for inner in self._walk(path):
                self._add(inner)
        elif path.exists() and not self._add(path, is_named=True):
            raise DefinitionError(f"{path} is needed, but cannot be packed: {self._refused[path]}")
        return path.relative_to(self._root).as_posix()

    def add_code(self, path: Path) -> None:
        """Pack a module of the server's own, with its package and all that they import."""
        waiting = [path]
        while waiting:
            path = waiting.pop()
            if path.suffix == ".py" and path.is_relative_to(self._root) and path not in self._seen:
                self._seen.add(path)
                if self._add(path):
                    waiting += [*self._imported_by(path), *self._rest_of_package(path)]

    def add_declared_data(self) -> None:
        """Pack the further files that hatch would put into the project's wheel."""
        build = self._project.get("tool", {}).get("hatch", {}).get("build", {})
        for table in (build, build.get("targets", {}).get("wheel", {})):
            for key in ("include", "only-include", "force-include", "artifacts"):
                self._add_matching(self._project_folder, table.get(key, ()))

    def left_out(self) -> dict[str, str]:
        """Say why each other file is not packed. A folder of such files is named once."""
        used = {self._root / parent for name in self.files for parent in Path(name).parents}
        paths = (path for folder in used | {self._root} for path in folder.iterdir())
        return {
            name: self._refused.get(path) or self._reason_against(path) or _NOT_NAMED
            for path in sorted(paths)
            if (name := path.relative_to(self._root).as_posix()) not in self.files
            and path not in used
            and not _is_litter(path)
        }

    def _imported_by(self, path: Path) -> Iterator[Path]:
        with suppress(SyntaxError, ValueError):  # the trial reports this, if the file is needed
            for node in ast.walk(ast.parse(path.read_bytes())):
                folders, names = [path.parent, *self.search_path], []
                if isinstance(node, ast.Import):
                    names = [alias.name for alias in node.names]
                elif isinstance(node, ast.ImportFrom):
                    folders = [*path.parents][node.level - 1 : node.level] or folders
                    names = [f"{node.module or ''}.{alias.name}" for alias in node.names]
                for place, name in ((folder, name) for folder in folders for name in names):
                    for part in filter(None, name.split(".")):
                        place /= part
                        files = (place / "__init__.py", place.with_suffix(".py"))
                        yield from filter(Path.is_file, files)

    def _rest_of_package(self, path: Path) -> list[Path]:
        """List the files of a module's package, and pack the data that the project declares."""
        folders = [folder for folder in path.parents if folder.is_relative_to(self._root)]
        packages = [folder for folder in folders[:-1] if (folder / "__init__.py").exists()]
        if not packages or packages[-1] in self._packages:
            return []
        self._packages.add(package := packages[-1])
        files = list(self._walk(package))
        if self._project.get("backend", "setuptools").startswith("setuptools"):
            table = self._project.get("tool", {}).get("setuptools", {}).get("package-data", {})
            for folder in {file.parent for file in files}:
                name = ".".join(folder.relative_to(package.parent).parts)
                self._add_matching(folder, [*table.get("*", ()), *table.get(name, ())])
        else:  # the other backends take all of a package
            excluded = GitIgnoreSpec.from_lines(_excluded_by(self._project.get("tool", {})))
            for file in files:
                inside = os.path.relpath(file, self._project_folder)
                if not (_MADE_BY_RUNNING.search(file.name) or excluded.match_file(inside)):
                    self._add(file)
        return files

    def _add_matching(self, folder: Path, patterns: Iterable[str]) -> None:
        for path in (path for each in patterns for path in folder.glob(each.strip("/"))):
            if path.is_relative_to(self._root) and ".." not in path.parts:
                for file in self._walk(path) if path.is_dir() else [path]:
                    self._add(file)

    def _walk(self, folder: Path) -> Iterator[Path]:
        for path in sorted(folder.iterdir()):
            if not (_is_litter(path) or self._reason_against(path, below=folder)):
                yield from self._walk(path) if path.is_dir() else [path]

    def _add(self, path: Path, is_named: bool = False) -> bool:
        """Pack a file, unless there is a reason against it."""
        if (name := path.relative_to(self._root).as_posix()) in self.files:
            return True
        reason = self._reason_against(path, is_named=is_named)
        if not reason:
            self._size += path.stat().st_size
            if self._size > MAX_BYTES or len(self.files) >= MAX_FILES:
                raise DefinitionError(
                    f"the bundle would have over {MAX_FILES:,} files or {MAX_BYTES >> 20} MB, at "
                    f"{name}; list in .mcpbignore what the server does not need"
                )
            data = path.read_bytes()
            if _PRIVATE_KEY.search(data.replace(b"\0", b"")):  # in UTF-16 too
                reason = "it holds a private key"
            elif any(_is_secret(Path(member)) for member in _members_of(path)):
                reason = "an archive that may hold secrets"
            else:
                self.files[name] = data
                return True
        self._refused[path] = reason
        return False

    def _reason_against(
        self, path: Path, below: Path | None = None, is_named: bool = False
    ) -> str | None:
        """Return why a path or one of its folders must not be packed, or None.

        A path that the author named (`is_named`) is allowed even if it is hidden or ignored.
        """
        if not path.is_dir() and _is_secret(path.relative_to(self._root)):
            return "it may hold secrets"
        inside = path.relative_to(start := below or self._root)
        for step in (start.joinpath(*inside.parts[: n + 1]) for n in range(len(inside.parts))):
            name, is_folder = step.name.lower(), step.is_dir()
            if step.is_symlink() or not (is_folder or step.is_file()):
                return "a link or a special file"
            if is_named:
                continue
            marks = (step / "pyvenv.cfg", step / "conda-meta")
            if name in ("node_modules", "site-packages") or any(map(os.path.exists, marks)):
                return "installed packages"
            if name.startswith(".") or name.endswith(".git"):
                return "hidden"
            if self._is_ignored(step, is_folder):
                return "ignored"
        return None

    def _is_ignored(self, path: Path, is_folder: bool) -> bool:
        for folder in path.parents:  # the nearest ignore file that matches the path decides
            if folder.is_relative_to(self._top):
                inside = path.relative_to(folder).as_posix() + "/" * is_folder
                if (verdict := self._ignored_in(folder).check_file(inside).include) is not None:
                    return bool(verdict)
        return False


def _excluded_by(table: JSON) -> Iterator[str]:
    """Yield the patterns that a project's `tool` table excludes from its builds."""
    for key, value in table.items():
        if re.fullmatch(r"(wheel-|source-)?excludes?", key) and isinstance(value, list):
            yield from (pattern for pattern in value if isinstance(pattern, str))
        elif key in _BUILD_TABLES and isinstance(value, dict):
            yield from _excluded_by(value)


def _is_litter(path: Path) -> bool:
    return any(fnmatch(path.name, pattern) for pattern in _LITTER)


def _members_of(path: Path) -> list[str]:
    with (
        suppress(zipfile.BadZipFile, ValueError, NotImplementedError),
        zipfile.ZipFile(path) as archive,
    ):
        return archive.namelist()
    return []


def _is_secret(path: Path) -> bool:
    """Tell whether a file's name or folder suggests a secret. Python files never count."""
    names = map(str.lower, path.parts)
    return path.suffix != ".py" and any(map(_SECRET.fullmatch, names))


def _ignored_in(folder: Path) -> GitIgnoreSpec:
    paths = filter(Path.is_file, (folder / name for name in (".git/info/exclude", *_IGNORE_FILES)))
    lines = [line for path in paths for line in path.read_text("utf-8-sig", "replace").splitlines()]
    return GitIgnoreSpec.from_lines(lines)
