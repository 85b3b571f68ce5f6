"""Telling apart the entries under which hosts start one server, since they share its default store.

Any variable may choose a database or an account, also inside a library. So all of them count,
but for those that are known to change from one terminal, login or session to the next.
"""

import hashlib
import json
import os
import re
import sys
from functools import cached_property
from itertools import pairwise

_INCIDENTAL = re.compile(
    r"""
    _.* | .*(SESSION|WINDOW|INVOCATION|LAUNCHINSTANCE)_?ID | .*_(PID|TTY) | SHELL_SESSION_.*
    | (MAN|INFO|F|PSMODULE)?PATH | (OLD)?PWD | SHLVL | SHELL | PS\d | PROMPT.* | TE?MP(DIR)? | LANG
    | TERM(INFO|CAP|INAL_EMULATOR)? | COLOR(TERM|FGBG) | (NO|FORCE)_COLOR | LS_?COLORS | COLUMNS
    | LINES | TMUX | STY | WINDOW | DISPLAY | XAUTHORITY | EDITOR | (GIT_)?(PAGER|ASKPASS)
    | SSH_(AUTH_SOCK|CLIENT|CONNECTION) | SESSION(NAME|_MANAGER) | JOURNAL_STREAM | XDG_(?!.*HOME).*
    | (LC|TERM|ITERM|TMUX|WT|WSL|KITTY|WEZTERM|ALACRITTY|GHOSTTY|KONSOLE|GNOME|KDE|VTE|ZELLIJ)_.*
    | (DBUS|WAYLAND|DESKTOP|GIO|XPC|EFC|STARSHIP|ATUIN|P9K|DIRENV|NVM|FNM|CONDA|UV)_.*
    | (VSCODE|ELECTRON|CURSOR|CLAUDE_CODE|CODEX)_(?!API_KEY).* | CLAUDECODE | VIRTUAL_ENV.*
    | PYTHON(?!PATH).* | MCPKIT_(TASKS_.*|SECRET|TRACE|ACCESS_LOG|LOG(_.*)?)
    | (GEMINI_CLI|CHROME_CRASHPAD|HYPRLAND|GPG_AGENT).* | (I3|SWAY)SOCK | MANAGERPID | NVIM | TTY
    """,
    re.VERBOSE | re.IGNORECASE,
)


class Entry:
    """The folder, arguments and variables of this process, before a tool can change them."""

    def __init__(self) -> None:
        words = sys.orig_argv[1:]
        #: Whether the command is `worker`, which is neither the value of a flag nor a target.
        self.is_worker = any(
            word == "worker" and before != "run" and not before.startswith("-")
            for before, word in pairwise(words)
        )
        words[:1] = map(os.path.basename, words[:1])  # a launcher may move its script
        variables = sorted(v for v in os.environ.items() if not _INCIDENTAL.fullmatch(v[0]))
        folder = os.path.realpath(".") if os.stat(".").st_nlink else None  # it may be deleted
        self._facts = json.dumps([folder, words, variables]).encode()

    @cached_property
    def digest(self) -> str:
        """Hash them slowly, as one would a password, since some are secret."""
        return hashlib.pbkdf2_hmac("sha256", self._facts, b"mcpkit", 100_000).hex()
