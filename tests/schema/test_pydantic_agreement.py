"""Random pydantic models: mcpkit takes, refuses and sends what pydantic itself does."""

import json
from datetime import date
from functools import partial
from itertools import count
from random import Random
from typing import Annotated, Literal

import pydantic
import pytest
from jsonschema import Draft202012Validator
from pydantic import AliasChoices, AliasPath, Field, PlainSerializer, TypeAdapter, WrapSerializer

from mcpkit import Server
from mcpkit.testing import Client
from tests.schema.support import check_style

pytestmark = pytest.mark.slow

#: No generated type takes this, and no repair applies to it.
WRONG = [[[[[["wrong"]]]]]]
REQUIRED = object()
#: Each hint, with values in JSON.
LEAVES = [
    (int, [0, -3, 7]),
    (float, [0.5, 2]),
    (str, ["", "5", "é"]),
    (bool, [True, False]),
    (date, ["2024-02-29"]),
    (Literal["a", "b"], ["a", "b"]),
    (int | str, [1, "1"]),
    (int | None, [1, None]),
    (float | list[int], [1.5, [1, 2]]),
    (Annotated[str, Field(pattern="^a+$")], ["a", "aaa"]),
    (Annotated[int, PlainSerializer(hex, return_type=str)], [255]),
    (Annotated[date, PlainSerializer(lambda day: day.year, return_type=int)], ["2024-02-29"]),
    (Annotated[int, WrapSerializer(lambda n, dump: [dump(n)], return_type=list[int])], [4]),
]


class Models:
    """Makes hints, each with a function that makes JSON values for it."""

    def __init__(self, seed, form):
        self.random, self.form, self.numbers = Random(seed), form, count()
        self.sets_dumping = self.random.random() < 0.5
        #: The chance that a field is left out, or wrong.
        self.spoil = 0
        #: Whether to use what is taken but not published: other names, and null for `= None`.
        self.goes_beyond_schema = False

    def hint(self, depth):
        kind = self.random.choice(["leaf", "leaf", "leaf", "model", "list", "tagged", "either"])
        if kind == "leaf" or not depth:
            hint, values = self.random.choice(LEAVES)
            return hint, partial(self.random.choice, values)
        hint, make = self.model(depth - 1, "one" if kind == "tagged" else None)
        if kind == "list":
            return list[hint], lambda: [make() for _ in range(self.random.randrange(3))]
        if kind == "either":
            return hint | int | None, lambda: self.random.choice([make(), 3, None])
        if kind == "tagged":
            other, make_other = self.model(depth - 1, "two")
            tagged = Annotated[hint | other, Field(discriminator="kind")]
            return tagged, lambda: self.random.choice([make, make_other])()
        return hint, make

    def model(self, depth, tag=None):
        config = self.random.choice(
            [{}, {"validate_by_name": True}, {"validate_by_name": True, "validate_by_alias": False}]
        )
        if self.sets_dumping:
            config["serialize_by_alias"] = self.random.random() < 0.5
        fields, makers = {}, []
        for _ in range(self.random.randint(1, 3)):
            name, (hint, make) = f"field{next(self.numbers)}", self.hint(depth)
            options, paths = self.aliases(name, config)
            if self.random.random() < 0.4:
                options["default"] = TypeAdapter(hint).validate_json(json.dumps(make()))
            fields[name] = (hint, Field(**options))
            makers.append((paths, make, options.get("default", REQUIRED)))
        if tag:
            fields["kind"] = (Literal[tag], Field(tag))
            makers.append(([["kind"]], lambda: tag, REQUIRED))
        return self.define(fields, config), partial(self.value, makers)

    def aliases(self, name, config):
        """A field's options, and the paths at which it is taken. The first is published."""
        a, b = f"{name}A", f"{name}B"
        options, paths = self.random.choice(
            [
                ({}, [[name]]),
                ({"alias": a}, [[a]]),
                ({"validation_alias": a, "serialization_alias": b}, [[a]]),
                ({"validation_alias": AliasChoices(a, b)}, [[a], [b]]),
                ({"validation_alias": AliasPath(a, "in")}, [[a, "in"]]),
                ({"validation_alias": AliasChoices(AliasPath(a, 0), b)}, [[b], [a, 0]]),
            ]
        )
        if config.get("validate_by_alias") is False:
            paths = [[name]]
        elif config.get("validate_by_name"):
            paths = sorted([*paths, [name]], key=len)
        return options, paths

    def define(self, fields, config):
        name = f"Model{next(self.numbers)}"
        if self.form == "model":
            return pydantic.create_model(name, __config__=config, **fields)
        body = {key: field for key, (_, field) in fields.items()}
        body["__annotations__"] = {key: hint for key, (hint, _) in fields.items()}
        return pydantic.dataclasses.dataclass(type(name, (), body), config=config, kw_only=True)

    def value(self, makers):
        value = {}
        for paths, make, default in makers:
            if self.random.random() < (self.spoil if default is REQUIRED else 0.4):
                continue
            item = WRONG if self.random.random() < self.spoil else make()
            if item is default is None and not self.goes_beyond_schema:
                continue
            key, *steps = self.random.choice(paths) if self.goes_beyond_schema else paths[0]
            value[key] = item if not steps else [item] if steps == [0] else {steps[0]: item}
        return value


def serving(model, taken):
    server = Server("test")

    @server.tool
    def echo(x: model) -> model:
        taken.append(x)
        return x

    @server.tool
    def last():
        return taken[-1]

    return server


@pytest.mark.parametrize("form", ["model", "dataclass"])
def test_mcpkit_and_pydantic_agree(form):
    verdicts = []
    for seed in range(40):
        try:
            verdicts += compare(Models(seed, form))
        except Exception as error:
            raise AssertionError(f"they disagree at seed {seed}") from error
    assert min(verdicts.count(True), verdicts.count(False)) > 50


def compare(models):
    """Yield whether each value was valid."""
    model, make = models.model(depth=2)
    adapter, taken = TypeAdapter(model), []
    by_alias = None if models.sets_dumping else True
    with Client(serving(model, taken)) as client:
        tool = client.list_tools()[0]
        check_style(tool["inputSchema"])
        check_style(tool["outputSchema"], output=True)
        for spoil in (0, 0, 0.2) * 4:
            models.spoil, models.goes_beyond_schema = spoil, models.random.random() < 0.6
            sent = make()
            try:
                expected = adapter.validate_json(json.dumps(sent))
            except pydantic.ValidationError:
                assert spoil
                refusal = client.call("echo", x=sent, expect_error=True)
                assert refusal.text.startswith("Invalid arguments")
                yield False
                continue
            result = client.call("echo", x=sent).raw["structuredContent"]
            assert repr(taken[-1]) == repr(expected)
            assert result == json.loads(adapter.dump_json(expected, by_alias=by_alias))
            assert json.loads(client.call("last").text) == result
            Draft202012Validator(tool["outputSchema"]).validate(result)
            if not (spoil or models.goes_beyond_schema):
                Draft202012Validator(tool["inputSchema"]).validate({"x": sent})
            yield True
