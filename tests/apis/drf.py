"""What one account, and then a team, does with the Django REST Framework app through the plugin.

This runs only inside the namespace that `isolated` makes.
"""

import asyncio
import base64
import json
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from tests.apis.documents import openapi_flags
from tests.apis.gitea import outcome
from tests.apis.listening import listening
from tests.examples.official import official_client
from tests.http.support import Caller, Process

PORT = 8000
SITE = f"http://127.0.0.1:{PORT}"
DATA = bytes(range(256))

_TEAM_SERVER = """
import json
from pathlib import Path

from mcpkit import Server
from mcpkit.auth import Auth, Principal

TOKENS = json.loads(Path(__file__).with_name("tokens.json").read_text())


def account(request):
    token = TOKENS.get(request.principal.subject)
    return token and "Token " + token


server = Server("team", auth=Auth(verify=lambda token: Principal(token.removeprefix("mcp-"))))
server.use("openapi", document="SITE/schema/", credentials=account)
""".replace("SITE", SITE)


async def alone(era, token):
    """With the official client, and a document that is behind the login."""
    flags = openapi_flags(f"{SITE}/private/", SITE, credentials_env="KEY")
    async with official_client(
        era, "-m", "mcpkit", *flags, env={"KEY": f"Token {token}"}
    ) as client:
        schemas = {tool.name: tool.input_schema for tool in (await client.list_tools()).tools}
        file = {"filename": "설명서.bin", "base64": base64.b64encode(DATA).decode()}
        upload = {"title": "Kettle", "state": "draft", "file": file, "labels": [1, 2]}
        calls = [
            ("manuals_create", {**upload, "private": True}),
            ("manuals_partial_update", {"id": 1, "state": None}),
            ("manuals_create", upload),
            ("manuals_create", {**upload, "private": True, "address": {"city": "Oslo"}}),
        ]
        return {"schemas": schemas, "results": [await outcome(client, *call) for call in calls]}


def as_a_team(era):
    """Three callers of one server over HTTP. The app has no account for the third."""
    (target := Path("team.py").absolute()).write_text(_TEAM_SERVER)
    with Process(target=target) as served:
        seen = {}
        for name in ("ann", "bob", "eve"):
            caller = Caller(served.url, era, token=f"mcp-{name}").greet()
            file = {"filename": f"{name}.txt", "text": f"By {name}"}
            seen[name] = {
                "made": caller.call("manuals_create", title=name, file=file, private=True).result(),
                "list": caller.call("manuals_list").result(),
                "first": caller.call("manuals_retrieve", id=1).result(),
            }
        return {"callers": seen, "log": served.log}


def stored():
    """What Django holds, read from its database and its folder."""
    query = "SELECT username, title, state, file FROM manuals_manual m JOIN auth_user u"
    with closing(sqlite3.connect("site.db")) as database:
        rows = database.execute(f"{query} ON u.id = owner_id ORDER BY m.id").fetchall()
    return [[*row, Path("media", row[-1]).read_bytes().hex()] for row in rows]


def survey(era):
    with listening([sys.executable, Path(__file__).with_name("drf_site.py"), str(PORT)], PORT):
        tokens = json.loads(Path("tokens.json").read_text())
        seen = {"alone": asyncio.run(alone(era, tokens["ann"])), "team": as_a_team(era)}
        return {"tokens": tokens, "seen": seen, "stored": stored()}
