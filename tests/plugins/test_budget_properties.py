"""For generated values and their schemas: every part fits and is valid, and the parts add up."""

import json
from random import Random

import pytest
from jsonschema import Draft202012Validator

from mcpkit import EmbeddedResource, Image, ResourceLink, Result, Text
from mcpkit.testing import Client
from tests.plugins.reading import blocks_of, budgeted, note_of, read_all, text_of, value_of

pytestmark = pytest.mark.slow

ALPHABETS = ["abc ", "ab \n", '"\\/\t\x01n', "é漢😀 \n", "\n"]
SCALARS = [
    ({"type": "integer"}, lambda random: random.randrange(-(10**12), 10**12)),
    ({"type": "number"}, lambda random: random.random()),
    ({"type": ["boolean", "null"]}, lambda random: random.choice([True, False, None])),
    ({"enum": ["red", "green"]}, lambda random: random.choice(["red", "green"])),
]


def some_text(random, length):
    return "".join(random.choices(random.choice(ALPHABETS), k=length))


class Shapes:
    """Each method gives a schema, and a function from a rough size to a value that fits it."""

    def __init__(self, random):
        self.random, self.definitions = random, {}

    def any(self, depth):
        kinds = [self.scalar, self.string]
        if depth:
            kinds += [self.list, self.list, self.tuple, self.mapping, self.record, self.record]
            kinds += [self.union, self.reference, self.unique]
        return self.random.choice(kinds)(depth - 1)

    def sizes(self, size, least=0):
        """For the members of a collection: many small ones or a few large, and perhaps a giant."""
        count = max(least, size // self.random.choice([20, 200, 2000, 20_000]))
        sizes = [size // max(count, 1)] * count
        if sizes and self.random.random() < 0.2:
            sizes[self.random.randrange(count)] = size // 2
        return sizes

    def scalar(self, _):
        schema, make = self.random.choice(SCALARS)
        return schema, lambda _: make(self.random)

    def string(self, _):
        least = self.random.choice([0, 0, 1, 40])
        if self.random.random() < 0.1:
            return {"type": "string", "pattern": "!$"}, lambda size: "a" * size + "!"
        schema = {"type": "string", "minLength": least}
        return schema, lambda size: some_text(self.random, least + size)

    def list(self, depth):
        (items, make), least = self.any(depth), self.random.choice([0, 0, 1, 3])
        schema = {"type": "array", "items": items, "minItems": least}
        return schema, lambda size: [make(each) for each in self.sizes(size, least)]

    def unique(self, _):
        schema = {"type": "array", "uniqueItems": True, "minItems": 2}
        return schema, lambda size: ["a" * n + str(i) for i, n in enumerate(self.sizes(size, 2))]

    def tuple(self, depth):
        members = [self.any(depth) for _ in range(self.random.randint(1, 3))]
        schema = {"type": "array", "prefixItems": [s for s, _ in members], "minItems": len(members)}
        return schema, lambda size: [make(size // len(members)) for _, make in members]

    def mapping(self, depth):
        (values, make), least = self.any(depth), self.random.choice([0, 0, 2])
        schema = {"type": "object", "additionalProperties": values, "minProperties": least}
        if self.random.random() < 0.3:
            schema["propertyNames"] = {"pattern": "^k"}
        return schema, lambda size: {
            f"k{some_text(self.random, 3)}{index}": make(each)
            for index, each in enumerate(self.sizes(size, least))
        }

    def record(self, depth):
        members = {key: self.any(depth) for key in "abcd"[: self.random.randint(1, 4)]}
        schema = {
            "type": "object",
            "properties": {key: schema for key, (schema, _) in members.items()},
            "required": [key for key in members if self.random.random() < 0.7],
            "additionalProperties": self.random.random() < 0.5,
        }
        return schema, lambda size: {k: m(size // len(members)) for k, (_, m) in members.items()}

    def union(self, depth):
        branches = [self.any(depth), self.any(depth)]
        schema = {"anyOf": [schema for schema, _ in branches]}
        return schema, lambda size: self.random.choice(branches)[1](size)

    def reference(self, depth):
        schema, make = self.any(depth)
        self.definitions[name := f"d{len(self.definitions)}"] = schema
        return {"$ref": f"#/$defs/{name}"}, make


def generated(seed):
    random = Random(seed)
    shapes = Shapes(random)
    schema, make = random.choice([shapes.record, shapes.mapping])(3)
    schema, value = {**schema, "$defs": shapes.definitions}, make(random.choice([8000, 40_000]))
    Draft202012Validator(schema).validate(value)
    return schema, value, random.choice([2000, 3333, 10_000])


@pytest.mark.parametrize("first_seed", range(0, 200, 50))
def test_values_with_their_schemas(first_seed):
    validly_cut = 0
    for seed in range(first_seed, first_seed + 50):
        schema, value, chars = generated(seed)
        server = budgeted(chars=chars)
        server.tool(returning(value), name="typed", output_schema=schema)
        server.tool(returning(value), name="untyped")
        with Client(server) as client:
            typed, untyped = read_all(client, "typed", chars), read_all(client, "untyped", chars)
        assert value_of(typed) == value, seed
        assert value_of(untyped) == value and not untyped[0].get("isError"), seed
        validly_cut += len(typed) > 1 and not typed[0].get("isError")
    assert validly_cut > 25  # or else the way out, an error, would pass this test


def returning(value):
    return lambda: value


@pytest.mark.parametrize("seed", range(60))
def test_content_blocks(seed):
    random = Random(seed)
    chars, blocks, texts, links, images = random.choice([2000, 10_000]), [], [], [], 0
    for number in range(random.choice([1, 5, 60])):
        text = "." + some_text(random, random.choice([0, 30, 900, 12_000]))
        match random.randrange(5):
            case 0:
                blocks.append(Image(b"\x89PNG" + random.randbytes(20_000), "image/png"))
                images += 1
            case 1:
                links.append(f"file:///{number}")
                blocks.append(ResourceLink(links[-1]))
            case kind:
                texts.append(text)
                blocks.append(EmbeddedResource("memo://a", text) if kind == 2 else Text(text))
    texts.append("." * chars)
    server = budgeted(chars=chars)
    server.tool(lambda: Result([*blocks, texts[-1]]), name="blocks")
    with Client(server) as client:
        parts = read_all(client, "blocks", chars)
    assert text_of(parts) == "".join(texts)
    assert [block["uri"] for block in blocks_of(parts) if "uri" in block] == links
    assert json.dumps(parts[0]).count('"image"') == json.dumps(parts).count('"image"') == images
    assert note_of(parts[-1]).endswith("This is the end of the result.")
