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
    #: What an entry must say besides its command, or besides its URL. None if it takes no URL.
    local: JSON
    remote: JSON | None
    #: What it replaces in an entry, with the variable's name as the group that matches.
    expands: str | None = None
    syntax: str = "jsonc"
    url_key: str = "url"
    headers_key: str = "headers"
    env_key: str = "env"
    #: Whether the program and its arguments are one list.
    has_one_list: bool = False
    #: Whether a reference to a variable that is not set becomes empty, or else stays as it is.
    erases_unset: bool = False
    #: Whether a server inherits all the variables of the host's shell.
    passes_on_variables: bool = False
    #: The names under which it loads no entry, and the variables that it takes out of one.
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
        """The arguments or the URL of any entry, be it ours or not."""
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
    """The MSIX build sees its package's copy of the file if there is one, and else the usual."""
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
    """Of the two, it lets the one with comments have the last word."""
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
