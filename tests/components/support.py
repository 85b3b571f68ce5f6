import inspect
from contextlib import suppress

import pytest

from mcpkit import ProtocolError
from tests.plugins.waiting import eventually


def as_async(function):
    """The same function or generator, written with `async def`."""

    async def coroutine(*args, **kwargs):
        value = function(*args, **kwargs)
        return await value if inspect.isawaitable(value) else value

    async def generator(*args, **kwargs):
        inner = function(*args, **kwargs)
        value = next(inner)
        try:
            yield value
        except BaseException as error:
            step, sent = inner.throw, error
        else:
            step, sent = inner.send, None
        try:
            step(sent)
        except StopIteration:
            return

    twin = generator if inspect.isgeneratorfunction(function) else coroutine
    twin.__name__, twin.__doc__ = function.__name__, function.__doc__
    twin.__signature__ = inspect.signature(function)
    return twin


def error_of(function, *args, **kwargs):
    with pytest.raises(ProtocolError) as raised:
        function(*args, **kwargs)
    return raised.value


def names(definitions):
    return [definition["name"] for definition in definitions]


def texts(messages):
    return [message["content"]["text"] for message in messages]


def cut_short(client, name, has_begun):
    """The error of a call that ran out of time after its function began.

    On a slow machine the time can be up before that. The function then never runs, so call again.
    """
    for _ in range(10):
        result = client.call(name, expect_error=True)
        with suppress(AssertionError):
            eventually(has_begun, 5)
            return result
    raise AssertionError(f"{name} never began")
