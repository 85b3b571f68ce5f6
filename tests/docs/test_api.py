"""What is public is kept for good: public_api.txt pins it, and docs/api.md must show it."""

import inspect
import re
from importlib import import_module
from pathlib import Path
from typing import get_origin

import mcpkit
from mcpkit import ClientInfo, Depends, ProtocolError, Request, Server
from mcpkit._features.prompts import Prompt
from mcpkit._features.resources import Resource
from mcpkit._features.tools import Tool
from mcpkit.auth import Auth, Principal
from mcpkit.testing import AsyncClient, CallResult, Client
from tests.docs.pages import code_in, read

MODULES = [
    "mcpkit",
    "mcpkit.auth",
    "mcpkit.plugins",
    "mcpkit.plugins.apps",
    "mcpkit.plugins.budget",
    "mcpkit.plugins.compat",
    "mcpkit.plugins.openapi",
    "mcpkit.plugins.otel",
    "mcpkit.plugins.ratelimit",
    "mcpkit.plugins.search",
    "mcpkit.plugins.skills",
    "mcpkit.plugins.tasks",
    "mcpkit.testing",
]
#: Attributes that `__init__` sets show only on an instance.
INSTANCES = [
    Auth(token_env="TOKEN"),
    CallResult({}),
    Client(Server("pinned")),
    Depends(print),
    Principal("subject"),
    ProtocolError(0, ""),
    Server("pinned"),
]
#: Users are handed these, and do not make them.
HANDED_OUT = (
    mcpkit.Component,
    mcpkit.Content,
    mcpkit.Context,
    mcpkit.Question,
    Request,
    ClientInfo,
    CallResult,
)
OPTIONS = {"tool": Tool, "resource": Resource, "prompt": Prompt}


def written(function, drop_first=False):
    """Names, kinds and defaults. Hints are left out, as each Python prints them its own way."""
    parameters = list(inspect.signature(function).parameters.values())[drop_first:]
    signature = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
    return re.sub(r"<class '(\w+)'>", r"\1", str(signature))


def members_of(cls):
    instance = next((instance for instance in INSTANCES if type(instance) is cls), None)
    names = {*getattr(instance, "__dict__", ())}
    for base in cls.__mro__:
        if base.__module__.startswith("mcpkit"):
            names |= {*vars(base), *inspect.get_annotations(base)}
    for name in sorted(name for name in names if not name.startswith("_")):
        member = getattr(cls, name, None)
        is_method = inspect.isfunction(member) or inspect.ismethod(member)
        call = written(member, inspect.isfunction(member)) if is_method else ""
        yield f"{cls.__name__}.{name}{call}"


def described(name, value):
    # The first two are for hints only, and the signatures of the last are other frameworks'.
    if get_origin(value) or value is AsyncClient or ".compat." in value.__module__:
        return [name]
    if not isinstance(value, type):
        return [name + written(value)]
    is_made = inspect.isfunction(value.__init__) and value not in HANDED_OUT
    return [name + (written(value.__init__, True) if is_made else ""), *members_of(value)]


def public_api():
    lines = []
    for module in map(import_module, MODULES):
        for name in sorted(getattr(module, "__all__", ())):
            lines += [f"{module.__name__}: {line}" for line in described(name, vars(module)[name])]
    for kind, cls in OPTIONS.items():
        lines += [f"option of {kind}: {name}" for name in sorted(cls.option_names - {"uri"})]
    return lines


def pinned():
    return read("tests/docs/public_api.txt").splitlines()


def test_names_and_signatures_are_the_pinned_ones():
    assert public_api() == pinned()


def test_the_async_client_s_type_has_the_client_s_members():
    def members(cls):
        return {line.partition(".")[2] for line in members_of(cls)}

    assert members(AsyncClient) == members(Client) - {"close()"}


def test_the_reference_shows_each_of_them():
    shown = set(code_in(read("docs/api.md")))
    assert {*MODULES, *(line.split(": ", 1)[1] for line in pinned())} - shown == set()


def test_the_reference_shows_no_other_signature():
    first_cells = re.findall(r"^\|([^|]*)", read("docs/api.md"), re.M)
    signatures = {code for cell in first_cells for code in code_in(cell) if "(" in code}
    assert signatures - {line.split(": ", 1)[1] for line in pinned()} == set()


def test_every_other_module_is_private():
    root = Path(mcpkit.__file__).parent
    paths = [path.relative_to(root.parent).with_suffix("") for path in root.rglob("*.py")]
    names = [".".join(path.parts).removesuffix(".__init__") for path in paths]
    assert sorted(name for name in names if "._" not in name) == MODULES


def test_the_package_exports_only_what_it_lists():
    visible = {n for n, v in vars(mcpkit).items() if n[0] != "_" and not inspect.ismodule(v)}
    assert visible == set(mcpkit.__all__)
    assert (Path(mcpkit.__file__).parent / "py.typed").is_file()
