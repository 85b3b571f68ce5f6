"""A FastAPI app, called in the process."""

import itertools
import json
import threading
from contextlib import asynccontextmanager
from typing import Annotated

import pytest
from fastapi import (
    APIRouter,
    BackgroundTasks,
    Depends,
    FastAPI,
    Form,
    HTTPException,
    Request,
    UploadFile,
)
from fastapi.responses import StreamingResponse
from fastapi.security import APIKeyHeader
from pydantic import BaseModel

from mcpkit import DefinitionError, Server
from mcpkit.testing import Client
from tests.wire import cli, write_module


class Order(BaseModel):
    item: str
    parts: list["Order"] = []


def shop(events, **options):
    @asynccontextmanager
    async def lifespan(app):
        events.append("started")
        yield {"stock": 7}
        events.append("stopped")

    app, router = FastAPI(lifespan=lifespan), APIRouter(prefix="/v1")

    def user(key: Annotated[str, Depends(APIKeyHeader(name="X-Key"))]):
        return key[:3]

    @app.post("/orders/{id}", tags=["orders"])
    def place(id: int, order: Order, request: Request, who: Annotated[str, Depends(user)]):
        return [id, order.parts[0].item, request.state.stock, who]

    @app.get("/users/{name}")
    def read_user(name: str):
        raise HTTPException(404, f"no {name}") if name == "nobody" else KeyError("private")

    @app.get("/users/{name}/password", include_in_schema=False)
    def password(name: str):
        return "hidden route"

    @router.put("/files/{path:path}")
    async def upload(path: str, file: UploadFile, note: Annotated[str, Form()]):
        return [path, file.filename, (await file.read()).decode(), note]

    @app.get("/endless")
    def endless(size: int):
        async def chunks():
            for chunk in itertools.repeat(b"." * size):
                yield chunk

        return StreamingResponse(chunks())

    app.include_router(router)
    server = Server("shop")
    server.use("openapi", app=app, credentials="abcdefgh", **options)
    return server


def test_dependencies_and_lifespan_and_a_second_start():
    events = []
    server = shop(events, only=["orders"])
    for round in (1, 2):
        with Client(server) as client:
            assert [tool["name"] for tool in client.list_tools()] == ["place"]
            assert (
                client.call("place", id=1, item="a", parts=[{"item": "b"}]).text
                == '[1,"b",7,"abc"]'
            )
        assert events == ["started", "stopped"] * round


def test_the_lifespan_can_be_left_to_its_owner():
    events = []
    with Client(shop(events, lifespan=False)) as client:
        assert "no nobody" in client.call("read_user", name="nobody", expect_error=True).text
    assert not events


def test_an_exception_is_a_500_and_its_cause_is_logged(caplog):
    with Client(shop([])) as client:
        text = client.call("read_user", name="a", expect_error=True).text
    assert text.startswith("HTTP 500") and "private" not in text and "private" in caplog.text


def test_a_slash_passes_only_where_the_route_takes_one():
    with Client(shop([])) as client:
        file = {"filename": "한.txt", "text": "t"}
        result = client.call("upload", path="a/b c", file=file, note="n")
        assert json.loads(result.text) == ["a/b c", "한.txt", "t", "n"]
        refused = client.call("read_user", name="a/password", expect_error=True)
        assert "another endpoint" in refused.text


@pytest.mark.parametrize(
    ("options", "size", "words"),
    [({"max_bytes": 10_000}, 1000, "over 10,000 bytes"), ({"timeout": 0.2}, 0, "did not answer")],
)
def test_an_endless_response_ends(options, size, words):
    with Client(shop([], **options)) as client:
        assert words in client.call("endless", size=size, expect_error=True).text


@pytest.mark.parametrize(("first", "status", "said"), [("pass", 0, "7"), ("1 / 0", 2, "ZeroDiv")])
@pytest.mark.slow
def test_by_its_name_from_the_command_line(tmp_path, first, status, said):
    source = f"""
        from contextlib import asynccontextmanager
        from fastapi import FastAPI

        @asynccontextmanager
        async def lifespan(app):
            {first}
            yield

        app = FastAPI(lifespan=lifespan)

        @app.get("/")
        def seven():
            return 7
    """
    write_module(tmp_path, source)
    words = ["call", "--plugin", "openapi", "--option", "app=served:app", "seven"]
    done = cli(*words, cwd=tmp_path, env={"PYTHONSAFEPATH": "1"})  # as under the script mcpkit
    assert done.returncode == status and said in done.stdout + done.stderr


def test_an_argument_cannot_reach_a_route_that_is_not_listed():
    app, router = FastAPI(), APIRouter(prefix="/v1")
    router.get("/users/export", include_in_schema=False)(lambda: "hidden")
    router.get("/files/{path:path}/owner", include_in_schema=False)(lambda path: "hidden")
    router.post("/users/new")(lambda: "another method")
    router.get("/users/{name}", operation_id="user")(lambda name: name)
    router.get("/files/{path:path}", operation_id="file")(lambda path: path)
    app.include_router(router)
    server = Server("shop")
    server.use("openapi", app=app)
    with Client(server) as client:
        assert "another endpoint" in client.call("user", name="export", expect_error=True).text
        assert "another endpoint" in client.call("file", path="a/b/owner", expect_error=True).text
        assert client.call("user", name="new").text == '"new"'
        assert client.call("file", path="a/b").text == '"a/b"'


def test_a_background_task_neither_holds_the_result_nor_is_lost():
    app, answered, events = FastAPI(), threading.Event(), []

    def mail():
        events.append(answered.wait(20))

    @app.post("/orders")
    def place(tasks: BackgroundTasks):
        tasks.add_task(mail)
        tasks.add_task(events.append, "second")

    server = Server("shop")
    server.use("openapi", app=app)
    with Client(server) as client:
        client.call("place")
        answered.set()
    assert events == [True, "second"]


def test_an_app_that_fails_half_way_through_its_response(caplog):
    def chunks():
        yield b"half"
        raise KeyError("private")

    app, server = FastAPI(), Server("shop")
    app.post("/", operation_id="half")(lambda: StreamingResponse(chunks()))
    server.use("openapi", app=app)
    with Client(server) as client:
        text = client.call("half", expect_error=True).text
    assert "may have acted" in text and "private" not in text and "private" in caplog.text


def names_in(server):
    with Client(server) as client:
        return [tool["name"] for tool in client.list_tools()]


def test_routes_that_come_after_use_are_tools_too():
    @asynccontextmanager
    async def lifespan(app):
        app.get("/last", operation_id="last")(lambda: 3)
        yield

    app, router, server = FastAPI(lifespan=lifespan), APIRouter(), Server("shop")
    app.get("/first", operation_id="first")(lambda: 1)
    app.get("/removed", operation_id="removed")(lambda: 1)
    server.use("openapi", app=app)
    server.remove("removed")
    router.get("/later", operation_id="later")(lambda: 2)
    app.include_router(router)
    assert names_in(server) == ["first", "later", "last"]


def test_options_may_name_what_comes_later():
    app, server = FastAPI(), Server("shop")
    server.use("openapi", app=app, only="orders", credentials={"APIKeyHeader": "abc"})

    @app.get("/orders", tags=["orders"])
    def orders(key: Annotated[str, Depends(APIKeyHeader(name="X-Key"))]):
        return key

    app.get("/other")(lambda: 1)
    assert names_in(server) == ["orders"]
    with Client(server) as client:
        assert client.call("orders").text == '"abc"'


def test_a_mistake_that_no_later_route_mends_stops_the_start():
    with pytest.raises(DefinitionError, match="did you mean 'orders'"):
        names_in(shop([], exclude="odrers"))


def test_an_app_that_caches_its_document_is_left_without_a_stale_one():
    app, server = FastAPI(), Server("shop")

    def cached():
        app.openapi_schema = app.openapi_schema or FastAPI.openapi(app)
        return app.openapi_schema

    app.openapi = cached
    app.get("/first", operation_id="first")(lambda: 1)
    server.use("openapi", app=app)
    app.get("/later", operation_id="later")(lambda: 2)
    assert names_in(server) == ["first", "later"] and "/later" in app.openapi()["paths"]
