"""How each host is told of the server and the model, and started. Its HOME is the current folder.

A host is a function of the model's URL and of the server, which is the words that follow
`mcpkit install HOST`. It gives a command and its environment. No entry is edited by hand.
"""

import json
import subprocess
import sys
from pathlib import Path

PROGRAMS = Path(sys.prefix, "node_modules", ".bin")
PROMPT = "Use the shop."
KEY = "made-up-key"
OPENCODE_OFFLINE = {
    f"OPENCODE_DISABLE_{x}": "1" for x in ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS")
}


def _write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, "utf-8")


def install(host, words):
    """Use mcpkit's `install`, or that of the console script with which `words` begin."""
    is_script = Path(words[0]).parent == Path(sys.executable).parent
    command = words[:1] if is_script else [sys.executable, "-m", "mcpkit"]
    subprocess.run([*command, "install", host, *words[is_script:]], check=True)


def claude_code(model, server):
    install("claude-code", server)
    allow = ["--allowedTools", "mcp__shop", "--permission-mode", "default"]
    return [PROGRAMS / "claude", "-p", PROMPT, *allow], {
        "ANTHROPIC_BASE_URL": model,
        "ANTHROPIC_API_KEY": KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "MCP_TIMEOUT": "120000",
        "CLAUDE_CODE_MCP_STARTUP_WAIT_MS": "120000",
    }


def claude_code_without_search(model, server):
    command, env = claude_code(model, server)
    return command, {**env, "ENABLE_TOOL_SEARCH": "false"}


def codex(model, server):
    settings = {
        "model_provider": "script",
        "check_for_update_on_startup": False,
        "analytics.enabled": False,
        "model_providers.script.name": "script",
        "model_providers.script.base_url": f"{model}/v1",
        "model_providers.script.env_key": "SCRIPT_KEY",
        "model_providers.script.wire_api": "responses",
    }
    _write(".codex/config.toml", "".join(f"{k} = {json.dumps(v)}\n" for k, v in settings.items()))
    install("codex", server)
    wait = [f"--config=mcp_servers.shop.{x}" for x in ("required=true", "startup_timeout_sec=120")]
    return [PROGRAMS / "codex", "exec", *wait, "--skip-git-repo-check", PROMPT], {"SCRIPT_KEY": KEY}


def codex_with_other_model(model, server):
    """For a model that is not in its own list, Codex has a smaller limit on results."""
    command, env = codex(model, server)
    return [*command, "--model", "another-model"], env


def gemini_cli(model, server):
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    }
    _write(".gemini/settings.json", json.dumps(settings))
    install("gemini-cli", server)
    return [PROGRAMS / "gemini", "--yolo", "-m", "gemini-2.5-pro", "-p", PROMPT], {
        "GOOGLE_GEMINI_BASE_URL": model,
        "GEMINI_API_KEY": KEY,
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
    }


def opencode(model, server):
    settings = {
        "model": "anthropic/claude-sonnet-4-5",
        "provider": {"anthropic": {"options": {"baseURL": f"{model}/v1", "apiKey": KEY}}},
    }
    _write(".config/opencode/opencode.json", json.dumps(settings))
    # It waits longer only if an entry says so. The one from `install` is laid over this one.
    below = {"type": "remote", "url": ""} if "--url" in server else {"type": "local", "command": []}
    patient = {"mcp": {"shop": {**below, "timeout": 120_000}}}
    _write(".config/opencode/config.json", json.dumps(patient))
    install("opencode", server)
    return [PROGRAMS / "opencode", "run", PROMPT], OPENCODE_OFFLINE


def pydantic_ai(model, server):
    script = Path(__file__).with_name("agent.py")
    local = {"command": sys.executable, "args": ["-m", "mcpkit", "run", *server]}
    entry = {"url": server[1]} if server[0] == "--url" else local
    return [sys.executable, script, PROMPT, json.dumps(entry)], {
        "OPENAI_BASE_URL": f"{model}/v1",
        "OPENAI_API_KEY": KEY,
    }


HOSTS = [claude_code, codex, gemini_cli, opencode, pydantic_ai]
#: Settings under which a host lets less through.
VARIANTS = [claude_code_without_search, codex_with_other_model]
