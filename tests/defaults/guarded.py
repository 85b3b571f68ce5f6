"""A server whose tools `act`, `job` and `inner_act` are under the guard that GUARD names.

Each notes its call in the file `effects`. The file `allowed` lifts the filter.
"""

import os
from pathlib import Path

from mcpkit import Context, Server, ToolError
from mcpkit.auth import Auth, Principal
from mcpkit.plugins.tasks import task

GUARD, FOLDER = os.environ["GUARD"], Path(os.environ["FOLDER"])
GUARDED = ("act", "job", "inner_act")
OPTIONS = {"scopes": {"scopes": ["write"]}, "confirmation": {"confirm": "Go?"}}.get(GUARD, {})

server = Server("guarded", auth=Auth(verify=lambda token: Principal("user", token.split("."))))
inner = Server("inner")
server.use("budget", chars=2000)
server.use("tasks", store=str(FOLDER / "tasks.db"))
server.use("search")
server.include(inner, prefix="inner")


def effect(lines):
    with (FOLDER / "effects").open("a") as effects:
        effects.write("x")
    return "\n".join(["a private line"] * lines)


@inner.tool(**OPTIONS)
@server.tool(**OPTIONS)
def act(lines: int = 1) -> str:
    return effect(lines)


@server.tool(**OPTIONS)
@task
def job(lines: int = 1) -> str:
    return effect(lines)


@server.tool(read_only=True)
def relay(ctx: Context) -> str:
    return str(server.submit("tools/call", {"name": "act"}, principal=ctx.principal).result())


@server.filter
def hide(component, request):
    return GUARD != "filter" or component.name not in GUARDED or (FOLDER / "allowed").exists()


@server.middleware(methods=["tools/call"])
async def refuse_or_redact(request, call_next):
    if request.params["name"] in GUARDED and GUARD == "middleware":
        raise ToolError("Refused.")
    result = await call_next(request)
    if request.params["name"] in GUARDED and GUARD == "redaction":
        for block in result["content"]:
            block["text"] = block["text"].replace("private", "redacted")
    return result
