"""Telling apart a host's entries for one server, such as `staging` and `prod`.

They share the default store, but must not run each other's tasks. Any variable may choose a
database or an account, even inside a library. So all variables count, except those that are known
to change from one terminal, login or session to the next.
"""

import hashlib
import json
import os
import re
import sys
from functools import cached_property
from itertools import pairwise

#: Known variables, by their whole names. A wider pattern could match an application's own.
_INCIDENTAL = re.compile(
    r"""
    # Shells
    _ | (MAN|INFO|F|PSMODULE)?PATH | (OLD)?PWD | SHLVL | SHELL | PS\d | PROMPT(_COMMAND)? | EDITOR
    | TE?MP(DIR)? | (GIT_)?(PAGER|ASKPASS) | SHELL_SESSION_ID | STARSHIP_(SHELL|SESSION_KEY)
    | ATUIN_(SESSION|HISTORY_ID) | DIRENV_(DIFF|DIR|FILE|WATCHES) | FNM_MULTISHELL_PATH
    | NVM_(BIN|INC) | LANG | LC_(ALL|COLLATE|CTYPE|MESSAGES|MONETARY|NUMERIC|TIME)
    # Terminals
    | TERM(INFO|CAP|INAL_EMULATOR|_PROGRAM(_VERSION)?|_SESSION_ID)? | COLOR(TERM|FGBG) | COLUMNS
    | LINES | (NO|FORCE)_COLOR | LS_?COLORS | TMUX(_PANE)? | STY | WINDOWID | (GPG_|SSH_)?TTY
    | WT_(SESSION|PROFILE_ID) | KITTY_(WINDOW_ID|PID|LISTEN_ON|PUBLIC_KEY) | VTE_VERSION | NVIM
    | LC_TERMINAL(_VERSION)?
    # Logins and desktops
    | SSH_(AUTH_SOCK|AGENT_PID|CLIENT|CONNECTION) | GPG_AGENT_INFO | SESSION(NAME|_MANAGER)
    | (WAYLAND_)?DISPLAY | XAUTHORITY | (I3|SWAY)SOCK | DESKTOP_(SESSION|STARTUP_ID) | WSL_INTEROP
    | XDG_(SESSION_(ID|TYPE|CLASS|DESKTOP|PATH)|SEAT(_PATH)?|VTNR|CURRENT_DESKTOP|RUNTIME_DIR)
    | XDG_(ACTIVATION_TOKEN|(DATA|CONFIG)_DIRS) | GIO_LAUNCHED_DESKTOP_FILE(_PID)? | EFC_[\d_]+
    | JOURNAL_STREAM | INVOCATION_ID | MANAGERPID | SYSTEMD_EXEC_PID | XPC_(FLAGS|SERVICE_NAME)
    | SECURITYSESSIONID | LaunchInstanceID | __CF(BundleIdentifier|_USER_TEXT_ENCODING)
    # Editors and hosts
    | VSCODE_GIT_(ASKPASS_\w+|IPC_AUTH_TOKEN) | ELECTRON_(RUN_AS_NODE|NO_ATTACH_CONSOLE)
    | CHROME_CRASHPAD_PIPE_NAME | CURSOR_(TRACE_ID|AGENT) | CODEX_(THREAD|SESSION)_ID | CLAUDECODE
    | CLAUDE_(PID|SESSION_ID) | GEMINI_CLI(_IDE_AUTH_TOKEN)?
    # Python and mcpkit, which makes up an MCPKIT_SECRET for each run under --reload
    | PYTHON(UNBUFFERED|DONTWRITEBYTECODE|IOENCODING|UTF8|STARTUP|_BASIC_REPL)
    | VIRTUAL_ENV(_PROMPT)? | CONDA_(PREFIX(_\d+)?|DEFAULT_ENV|SHLVL|PROMPT_MODIFIER)
    | UV_RUN_RECURSION_DEPTH | _MCPKIT_.* | MCPKIT_(TASKS_WORKERS|SECRET|TRACE|ACCESS_LOG|LOG(_.*)?)
    """,
    re.VERBOSE,
)
#: Programs that set many variables under a prefix of their own.
_INCIDENTAL_PREFIX = re.compile(
    r"(VSCODE|CLAUDE_CODE|GEMINI_CLI_IDE|ITERM|WEZTERM|ALACRITTY|GHOSTTY|KONSOLE|ZELLIJ|_?P9K"
    r"|GNOME|KDE|DBUS|HYPRLAND)_"
)
#: A secret or a URL counts even under one of those prefixes.
_SECRET_OR_URL = re.compile(
    r"KEY(?!RING)|TOKEN|SECRET|PASS|AUTH|CRED|UR[LI]|DSN|HOST|ENDPOINT|PROXY"
)


def _is_incidental(name: str) -> bool:
    """Tell whether a variable is known to vary between runs of one entry."""
    if _INCIDENTAL.fullmatch(name):
        return True
    return bool(_INCIDENTAL_PREFIX.match(name)) and not _SECRET_OR_URL.search(name)


class Entry:
    """The folder, arguments and variables of this process, read before a tool can change them."""

    def __init__(self) -> None:
        words = sys.orig_argv[1:]
        #: Whether the command is `worker`. The same word as a flag's value or a target is ignored.
        self.is_worker = any(
            word == "worker" and before != "run" and not before.startswith("-")
            for before, word in pairwise(words)
        )
        words[:1] = map(os.path.basename, words[:1])  # a launcher may move its script
        variables = sorted(v for v in os.environ.items() if not _is_incidental(v[0]))
        # The current folder may have been deleted.
        folder = os.path.realpath(".") if os.stat(".").st_nlink else None
        self._facts = json.dumps([folder, words, variables]).encode()

    @cached_property
    def digest(self) -> str:
        """Hash the entry slowly, as one would a password, since some of its values are secret."""
        return hashlib.pbkdf2_hmac("sha256", self._facts, b"mcpkit", 100_000).hex()
