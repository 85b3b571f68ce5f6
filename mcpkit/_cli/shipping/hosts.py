"""Where each host keeps the user's servers, and in what form."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from mcpkit._base.json import JSON

_BRACED_VARIABLE = r"\$\{(?:env:)?([^}]*)\}?"


class Host(NamedTuple):
    """Where a host application keeps its list of servers, and how it writes an entry."""

    path: Callable[[], Path]
    section: str
    #: Extra keys for an entry with a command, and for one with a URL (None if URLs are refused).
    local: JSON
    remote: JSON | None
    #: A pattern for the references that the host expands. Its group is the variable's name.
    expands: str | None = None
    syntax: str = "jsonc"
    url_key: str = "url"
    headers_key: str = "headers"
    env_key: str = "env"
    #: Whether the program and its arguments are one list.
    has_one_list: bool = False
    #: Whether a reference to an unset variable becomes empty, instead of staying as written.
    erases_unset: bool = False
    #: Whether a server inherits all the variables of the host's shell.
    passes_on_variables: bool = False
    #: The entry names that the host will not load, and the variables that it drops from an entry.
    reserved_names: tuple[str, ...] = ()
    dropped_variables: str = "(?!)"

    def entry(self, command: list[str], env: dict[str, str]) -> JSON:
        split = {"command": command[0], "args": command[1:]}
        entry = {**self.local, **({"command": command} if self.has_one_list else split)}
        return {**entry, self.env_key: env} if env else entry

    def remote_entry(self, url: str, headers: dict[str, str]) -> JSON:
        entry = {**(self.remote or {}), self.url_key: url}
        return {**entry, self.headers_key: headers} if headers else entry

    def words_of(self, entry: object) -> list[object]:
        """Return an entry's arguments or its URL, whether or not mcpkit wrote the entry."""
        fields = entry if isinstance(entry, dict) else {}
        words = fields.get("command" if self.has_one_list else "args")
        return words if isinstance(words, list) else [fields.get(self.url_key)]


def _folder(variable: str, *in_home: str) -> Path:
    return Path(os.environ.get(variable) or Path.home().joinpath(*in_home))


def _settings_folder() -> Path:
    if sys.platform == "win32":
        return _folder("APPDATA", "AppData", "Roaming")
    if sys.platform == "darwin":
        return Path.home() / "Library" / "Application Support"
    return _folder("XDG_CONFIG_HOME", ".config")


def _claude_desktop() -> Path:
    """Find Claude Desktop's file. Its MSIX build prefers the copy in its package, if one exists."""
    inside = Path("Claude", "claude_desktop_config.json")
    usual, local = _settings_folder() / inside, _folder("LOCALAPPDATA", "AppData", "Local")
    packages = sorted(local.glob("Packages/Claude_*")) if sys.platform == "win32" else []
    packaged = [package / "LocalCache" / "Roaming" / inside for package in packages]
    return next(filter(Path.exists, [*packaged, usual]), [*packaged, usual][0])


def _zed() -> Path:
    if sys.platform == "darwin":
        return Path.home() / ".config" / "zed" / "settings.json"
    return _settings_folder() / ("Zed" if sys.platform == "win32" else "zed") / "settings.json"


def _opencode() -> Path:
    """Find OpenCode's file. If both exist, the `.jsonc` file overrides the `.json` file."""
    plain = _folder("XDG_CONFIG_HOME", ".config") / "opencode" / "opencode.json"
    return next(filter(Path.exists, [plain.with_suffix(".jsonc")]), plain)


_STDIO, _HTTP = {"type": "stdio"}, {"type": "http"}
HOSTS = {
    "claude-desktop": Host(_claude_desktop, "mcpServers", {}, None, syntax="json"),
    "claude-code": Host(
        lambda: _folder("CLAUDE_CONFIG_DIR") / ".claude.json",
        "mcpServers",
        _STDIO,
        _HTTP,
        r"\$\{(\w+(?::-[^}]*)?)\}",
        syntax="json",
        passes_on_variables=True,
        reserved_names=("workspace", "computer-use"),
    ),
    "codex": Host(
        lambda: _folder("CODEX_HOME", ".codex") / "config.toml",
        "mcp_servers",
        {},
        {},
        syntax="toml",
        headers_key="http_headers",
    ),
    "cursor": Host(
        lambda: Path.home() / ".cursor" / "mcp.json", "mcpServers", _STDIO, {}, _BRACED_VARIABLE
    ),
    "gemini-cli": Host(
        lambda: _folder("GEMINI_CLI_HOME") / ".gemini" / "settings.json",
        "mcpServers",
        {},
        {},
        r"\\\$|\$\{([^}]+)\}|\$([A-Za-z_][A-Za-z0-9_]*)",
        syntax="json with comments",
        erases_unset=True,
        url_key="httpUrl",
        dropped_variables=(
            r"(?i)(BASH_)?ENV|CLASSPATH|ELECTRON_RUN_AS_NODE|DOTNET_STARTUP_HOOKS|RUBY(OPT|LIB)"
            r"|PYTHON(PATH|STARTUP)|PERL5(OPT|LIB|DB)|(_FORCE_)?NODE_OPTIONS|NODE_(PATH|CLI_FLAGS)"
            r"|LD_(PRELOAD|AUDIT|DEBUG|PROFILE|LIBRARY_PATH)|(JAVA_TOOL|_JAVA)_OPTIONS"
            r"|DYLD_(INSERT_LIBRARIES|FORCE_FLAT_NAMESPACE|(FALLBACK_)?(LIBRARY|FRAMEWORK)_PATH)"
            r"|CORECLR_(PROFILER_PATH|ENABLE_PROFILING)"
        ),
    ),
    "opencode": Host(
        _opencode,
        "mcp",
        {"type": "local"},
        {"type": "remote"},
        r"\{(?:env|file):([^}]*)\}",
        env_key="environment",
        has_one_list=True,
        erases_unset=True,
        passes_on_variables=True,
    ),
    "vscode": Host(
        lambda: _settings_folder() / "Code" / "User" / "mcp.json",
        "servers",
        _STDIO,
        _HTTP,
        _BRACED_VARIABLE,
    ),
    "zed": Host(_zed, "context_servers", {}, {}),
}
