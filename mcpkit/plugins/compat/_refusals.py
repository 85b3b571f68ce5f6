"""Refusing by name what compat does not cover. Catching a refusal does not let a server start."""

from __future__ import annotations

import dis
import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from contextvars import ContextVar
from types import CodeType
from typing import Any, ClassVar, get_args

from mcpkit import DefinitionError

PACKAGES = ("mcp", "mcp_types", "fastmcp")
_ADVICE = "run the server on its own framework, or port it (docs/migrating.md)"
#: Every refusal so far under the `compat` command. None if a program imports these classes itself.
noted: list[str] | None = None
is_in_call = ContextVar("is_in_call", default=False)


class NotCovered(DefinitionError):
    """The server uses a feature of its framework that has no stand-in."""


class CallRefused(BaseException):
    """A refusal during a call. It is no `Exception`, so `except Exception` cannot skip the step."""


def not_covered(what: str) -> BaseException:
    message = f"{what} is not covered by mcpkit's compat; {_ADVICE}"
    if is_in_call.get():
        return CallRefused(message)
    if noted is not None:
        noted.append(message)
    return NotCovered(message)


def refuse_if_any_was_caught() -> None:
    """Raise the first refusal again, if the server's code has caught any.

    A server that goes on without its auth, or half its tools, is not the one its author wrote.
    """
    if noted:
        raise NotCovered(noted[0])


def refuse_keywords(where: str, given: Mapping[str, Any], harmless: Collection[str] = ()) -> None:
    """Refuse the keywords left after the covered ones are taken, unless harmless, None or empty."""
    for name, value in given.items():
        if name not in harmless and value not in (None, [], (), {}):
            raise not_covered(f"{where}({name}=...)")


def refuse_leftover(hint: Any) -> None:
    """Refuse a class of the real framework, which would be mistaken for plain data.

    Such a class is left over when an author changes only some of the imports.
    """
    if isinstance(hint, type) and hint.__module__.partition(".")[0] in PACKAGES:
        raise not_covered(f"{hint.__module__}.{hint.__name__}, the framework's own class,")
    for part in get_args(hint):
        refuse_leftover(part)


class Imitation:
    """An object that has some of the original's attributes, and refuses the others."""

    def __class_getitem__(cls, _: Any) -> Any:
        return cls

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        raise not_covered(f"{type(self).__name__}.{name}")


class Scanned(Imitation):
    """An imitation whose use is checked when a function is registered, and not only as it runs."""

    #: The class of each attribute that is itself scanned.
    _leads_to: ClassVar[dict[str, type[Scanned]]] = {}

    @classmethod
    def _check_use(cls, function: Callable[..., Any], parameter: str) -> None:
        code = getattr(inspect.unwrap(function), "__code__", None)
        for chain in _attribute_chains(code, parameter) if code else ():
            owner: type[Scanned] | None = cls
            for name in chain:
                if owner is None:
                    break
                if name not in {*dir(owner), *inspect.get_annotations(owner)}:
                    assert code
                    raise not_covered(f"{'.'.join([parameter, *chain])}, in {code.co_name},")
                owner = owner._leads_to.get(name)


def _attribute_chains(code: CodeType, variable: str) -> Iterator[list[str]]:
    """Yield the attribute chains that code reads from a variable, in nested functions too.

    For example, `variable.session.elicit` gives ["session", "elicit"].
    """
    chain: list[str] | None = None
    for step in dis.get_instructions(code):
        if step.opname == "EXTENDED_ARG":
            continue
        if chain is not None and step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            chain.append(step.argval)
            continue
        if chain:
            yield chain
        is_load = "LOAD_FAST" in step.opname or step.opname == "LOAD_DEREF"
        last = step.argval[-1] if is_load and type(step.argval) is tuple else step.argval
        chain = [] if is_load and last == variable else None
    for inner in code.co_consts:
        if isinstance(inner, CodeType) and variable in inner.co_freevars:
            yield from _attribute_chains(inner, variable)
