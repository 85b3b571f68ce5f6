"""The objects of SQLAlchemy, SQLModel and Django, on SQLite."""

import json
from dataclasses import dataclass
from datetime import date
from typing import TypedDict

import pydantic
import pytest
import sqlalchemy as sa
import sqlmodel
from sqlalchemy import orm

from mcpkit import DefinitionError, Server
from mcpkit.testing import Client
from tests.real_work.support import received, text_for
from tests.wire import Peer, write_module


class Base(orm.DeclarativeBase): ...


class User(Base):
    __tablename__ = "users"
    name: orm.Mapped[str] = orm.mapped_column(primary_key=True)
    password: orm.Mapped[str]


class Admin(orm.MappedAsDataclass, Base):
    __tablename__ = "admins"
    name: orm.Mapped[str] = orm.mapped_column(primary_key=True)
    password: orm.Mapped[str]


class Note(sqlmodel.SQLModel, table=True):
    name: str = sqlmodel.Field(primary_key=True, min_length=1)
    due: date | None = None


@dataclass
class View:
    name: str


class DictView(TypedDict):
    name: str


class ModelView(pydantic.BaseModel):
    name: str


class Missing(pydantic.BaseModel):
    error: str = "not found"


class Views(pydantic.BaseModel):
    items: list[ModelView]


class Envelope(pydantic.BaseModel):
    data: list


class Page(pydantic.BaseModel):
    notes: list[Note]


@pytest.fixture
def session():
    engine = sa.create_engine("sqlite://")
    for tables in (Base.metadata, Note.metadata):
        tables.create_all(engine)
    with orm.Session(engine) as session:
        yield session
    engine.dispose()


def committed(session, row):
    session.add(row)
    session.commit()
    return row


@pytest.mark.parametrize("cls", [User, Admin])
def test_a_model_gives_the_fields_that_its_hint_names_and_is_never_sent_whole(session, cls):
    user = committed(session, cls(name="a", password="secret"))
    for view in (View, DictView, ModelView, Missing | View | None):
        assert text_for(user, view) == '{"name":"a"}'
        for rows in (session.query(cls), session.scalars(sa.select(cls))):
            assert text_for(rows, list[view]) == '[{"name":"a"}]'
    assert text_for({"items": [user]}, Views) == '{"items":[{"name":"a"}]}'
    for value, hint in (
        (user, ...),
        (Envelope(data=[user]), Envelope),
        ({"a": [user]}, dict),
        (user, dict),
    ):
        assert (text := text_for(value, hint))[0] == "!" and "secret" not in text
    with pytest.raises(DefinitionError, match="names its public fields"):
        text_for(user, cls)


@pytest.mark.parametrize("hint", [..., list[dict], list[View], list[ModelView]])
def test_rows(session, hint):
    query = sa.text("SELECT 'a' AS name")
    for rows in (session.execute(query), session.execute(query).mappings().all()):
        assert text_for(rows, hint) == '[{"name":"a"}]'


def test_a_sqlmodel_row_that_a_commit_has_expired(session):
    note, fields = committed(session, Note(name="a")), {"name": "a", "due": None}
    page = Page(notes=[note])
    for value, hint in ((note, ...), (note, Note), (page, Page), (page, ...)):
        session.commit()
        assert json.loads(text_for(value, hint)) in (fields, {"notes": [fields]})
    for view in (View, ModelView):
        session.commit()
        assert text_for(note, view) == '{"name":"a"}'
    session.commit()
    session.close()
    assert "call session.refresh()" in text_for(note)


def test_a_column_that_the_query_has_left_out_stays_out(session):
    committed(session, Note(name="a", due=date(2026, 1, 1)))
    session.expunge_all()
    note = session.scalars(sa.select(Note).options(orm.defer(Note.due))).one()
    assert text_for(note) == '{"name":"a"}'


def test_a_sqlmodel_table_as_an_argument_is_validated():
    sent = {"name": "a", "due": "2026-03-01"}
    assert received(sent, Note).due == date(2026, 3, 1)
    assert received({"notes": [sent]}, Page).notes[0].due == date(2026, 3, 1)
    assert "valid date" in received({"name": "a", "due": "soon"}, Note)


DJANGO = """
from dataclasses import dataclass
import django, django.conf, django.core.management, django.http, mcpkit, pydantic
from django.utils.translation import gettext_lazy

django.conf.settings.configure(
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
)
django.setup()
django.core.management.call_command("migrate", verbosity=0)
from django.contrib.auth.models import User
User.objects.create(username="a", password="secret").groups.create(name="staff")

class Named(pydantic.BaseModel):
    name: str

@dataclass
class Group:
    name: str

@dataclass
class Public:
    username: str
    groups: list[Group]

@mcpkit.tool
def viewed() -> list[Public]: return User.objects.all()
@mcpkit.tool
def modelled() -> pydantic.create_model("M", groups=(list[Named], ...)): return User.objects.get()
@mcpkit.tool
def form(): return django.http.QueryDict("a=1&a=2")
@mcpkit.resource("a://b")
def word() -> str: return gettext_lazy("Saved")
@mcpkit.tool
def whole(): return User.objects.all()
@mcpkit.tool
def values() -> list[dict]: return User.objects.values("username")
@mcpkit.tool
def lazy() -> str: return gettext_lazy("Saved")
@mcpkit.tool
def inside() -> dict[str, str]: return {"label": gettext_lazy("Saved")}
"""


@pytest.mark.slow
def test_django(tmp_path):
    with Peer(write_module(tmp_path, DJANGO)) as peer:
        assert peer.text("viewed") == '[{"username":"a","groups":[{"name":"staff"}]}]'
        assert "the model User is never sent whole" in peer.text("whole")
        assert peer.text("values") == '[{"username":"a"}]'
        assert (peer.text("lazy"), peer.text("inside")) == ("Saved", '{"label":"Saved"}')
        assert peer.text("modelled") == '{"groups":[{"name":"staff"}]}'
        assert peer.text("form") == '{"a":["1","2"]}'
        read = peer.request("resources/read", {"uri": "a://b"})["result"]
        assert read["contents"][0]["text"] == "Saved"


class Picked(pydantic.BaseModel, arbitrary_types_allowed=True):
    user: User

    @pydantic.field_serializer("user")
    def public(self, user) -> dict[str, str]:
        return {"name": user.name}


def test_a_models_own_serializer_may_pick_a_rows_fields():
    server = Server("people")
    server.tool(lambda: Picked(user=User(name="ann", password="hunter2")), name="show")
    with Client(server) as client:
        assert json.loads(client.call("show").text) == {"user": {"name": "ann"}}
