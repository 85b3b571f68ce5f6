"""Checking a value against a JSON Schema that a user has published.

The validator knows the assertions of draft 2020-12, and their spellings in older drafts. It lists
what it cannot check in `not_enforced`, and lets that pass: it never refuses what the schema admits.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from mcpkit._base.json import JSON, copy
from mcpkit._schema.codec import Codec, ConversionState, Wrapper
from mcpkit._schema.constraints import BOUNDS, divides, searcher
from mcpkit._schema.from_schema import resolve
from mcpkit._schema.problems import MAX_PROBLEMS, Invalid, Problem, preview

_NUMBER = (int, float)
_TYPES: dict[str, tuple[type, ...]] = {
    "null": (type(None),),
    "boolean": (bool,),
    "integer": (int,),
    "number": _NUMBER,
    "string": (str,),
    "array": (list,),
    "object": (dict,),
}
_SIZES: dict[type, tuple[str, str]] = {
    str: ("Length", "characters"),
    list: ("Items", "items"),
    dict: ("Properties", "keys"),
}
_ONE_SCHEMA = "items additionalItems contains additionalProperties propertyNames not if then else"
_LIST_OF_SCHEMAS = "allOf anyOf oneOf prefixItems items"
_MAP_OF_SCHEMAS = "properties patternProperties dependentSchemas dependencies"
_COUNTS = [
    side + what for side in ("min", "max") for what in ("Length", "Items", "Properties", "Contains")
]
#: The keywords that are enforced, with the types that their value may have.
_KEYWORDS: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(_ONE_SCHEMA.split(), (dict, bool)),
    **dict.fromkeys((*_LIST_OF_SCHEMAS.split(), "enum", "required"), (list,)),
    **dict.fromkeys((*_MAP_OF_SCHEMAS.split(), "dependentRequired"), (dict,)),
    **dict.fromkeys((*_COUNTS, "minimum", "maximum", "multipleOf"), _NUMBER),
    **dict.fromkeys(("exclusiveMinimum", "exclusiveMaximum"), (*_NUMBER, bool)),
    "items": (dict, bool, list),
    "type": (str, list),
    "const": (dict, list, str, bool, *_NUMBER, type(None)),
    "uniqueItems": (bool,),
    "pattern": (str,),
    "$ref": (str,),
}
_OTHER_ASSERTIONS = {"unevaluatedItems", "unevaluatedProperties", "$dynamicRef", "$recursiveRef"}
_ANNOTATIONS = {
    *("title", "description", "default", "examples", "example", "deprecated", "format"),
    *("readOnly", "writeOnly", "contentEncoding", "contentMediaType", "contentSchema"),
    *("$schema", "$id", "$anchor", "$comment", "$defs", "definitions", "discriminator"),
}

Problems = Iterator[Problem]


class Validator:
    """A validator for one schema, which it reads once."""

    def __init__(self, root: JSON) -> None:
        self._root = root
        self.not_enforced: list[str] = []
        #: Whether every keyword that could refuse a value is enforced. A vendor's keyword cannot.
        self._is_exact = True
        #: The enforced keywords of each subschema, by the subschema's id.
        self._rules: dict[int, JSON] = {}
        self.searchers: dict[str, Callable[[str], object]] = {}
        self._ignores_beside_ref = "/draft-0" in str(root.get("$schema"))
        self._read(root, is_in_another_document=False)

    def problems(self, value: Any) -> list[Problem]:
        return list(islice(self._check(self._root, value, {}), MAX_PROBLEMS + 1))

    def _read(self, schema: Any, is_in_another_document: bool) -> None:
        if not isinstance(schema, dict) or id(schema) in self._rules:
            return
        is_in_another_document |= "$id" in schema and schema is not self._root
        rules = self._rules[id(schema)] = {}
        for keyword, value in schema.items():
            if keyword in _ANNOTATIONS or keyword.startswith("x-"):
                continue
            if keyword == "$ref":
                value = None if is_in_another_document else resolve(self._root, value)
                if not isinstance(value, (dict, bool)):
                    self.not_enforced.append(f"the reference {preview(schema[keyword])}")
                    self._is_exact = False
                    continue
            elif not self._can_enforce(keyword, value):
                self.not_enforced.append(f"the keyword {keyword}")
                self._is_exact &= keyword not in _KEYWORDS and keyword not in _OTHER_ASSERTIONS
                continue
            rules[keyword] = value
            if keyword in _MAP_OF_SCHEMAS.split():
                value = list(value.values())
            if keyword not in ("const", "enum", "dependentRequired"):
                for part in value if isinstance(value, list) else [value]:
                    self._read(part, is_in_another_document)
        if "patternProperties" in schema and "patternProperties" not in rules:
            rules.pop("additionalProperties", None)
        if "$ref" in schema and self._ignores_beside_ref:
            self._rules[id(schema)] = {"$ref": rules.get("$ref", True)}

    def _can_enforce(self, keyword: str, value: Any) -> bool:
        if type(value) not in _KEYWORDS.get(keyword, ()):
            return False
        if keyword == "type":
            return all(isinstance(name, str) and name in _TYPES for name in _as_list(value))
        if keyword in ("pattern", "patternProperties"):
            try:
                patterns = [value] if keyword == "pattern" else value
                self.searchers.update({pattern: searcher(pattern) for pattern in patterns})
            except re.error:
                return False
        if keyword == "required":
            return all(isinstance(name, str) for name in value)
        return keyword != "multipleOf" or bool(value > 0)

    def _fits(self, schema: Any, value: Any, memo: dict[Any, Any]) -> bool:
        """Tell whether a value fits. The answer is cached, so nested alternatives check once."""
        key = (id(schema), id(value))
        if key not in memo:
            memo[key] = (value, next(self._check(schema, value, memo), None) is None)
        return bool(memo[key][1])

    def _check(self, schema: Any, value: Any, memo: dict[Any, Any]) -> Problems:
        if schema is False:
            yield Problem("mismatch", "no value here", value)
        if not (rules := self._rules.get(id(schema))):
            return
        yield from _of_any_value(rules, value)
        if isinstance(value, _NUMBER) and type(value) is not bool:
            yield from _of_number(rules, value)
        elif isinstance(value, str):
            if "pattern" in rules and not self.searchers[rules["pattern"]](value):
                yield Problem("mismatch", f"a string matching {preview(rules['pattern'])}", value)
        elif isinstance(value, list):
            yield from self._of_array(rules, value, memo)
        elif isinstance(value, dict):
            yield from self._of_object(rules, value, memo)
        yield from self._of_combinations(rules, value, memo)

    def _of_combinations(self, rules: JSON, value: Any, memo: dict[Any, Any]) -> Problems:
        parts = [*rules.get("allOf", ()), rules.get("$ref", True)]
        # If a keyword is not enforced, a match may be false, and must not cause a refusal.
        is_exact = self._is_exact
        if "if" in rules and is_exact:
            parts.append(
                rules.get("then" if self._fits(rules["if"], value, memo) else "else", True)
            )
        for part in parts:
            if part is not True and not self._fits(part, value, memo):
                yield from self._check(part, value, memo)
        for keyword in rules.keys() & {"anyOf", "oneOf"}:
            fitting = sum(self._fits(branch, value, memo) for branch in rules[keyword])
            if not fitting or (keyword == "oneOf" and fitting > 1 and is_exact):
                wanted = "only one" if fitting else "one"
                yield Problem("mismatch", f"a value that fits {wanted} of {keyword}", value)
        if "not" in rules and is_exact and self._fits(rules["not"], value, memo):
            yield Problem("mismatch", f"a value that does not fit {preview(rules['not'])}", value)

    def _of_array(self, rules: JSON, items: list[Any], memo: dict[Any, Any]) -> Problems:
        prefix, rest = rules.get("prefixItems", ()), rules.get("items", True)
        if isinstance(rest, list):
            prefix, rest = rest, rules.get("additionalItems", True)
        for at, item in enumerate(items if prefix or rest is not True else ()):
            yield from _under(at, self._check(prefix[at] if at < len(prefix) else rest, item, memo))
        if rules.get("uniqueItems") and len(set(map(_comparable, items))) < len(items):
            yield Problem("mismatch", "an array with no item twice", items)
        if "contains" in rules:
            count = sum(self._fits(rules["contains"], item, memo) for item in items)
            most = rules.get("maxContains", count) if self._is_exact else count
            if not rules.get("minContains", 1) <= count <= most:
                wanted = f"the right number of items that fit {preview(rules['contains'])}"
                yield Problem("mismatch", wanted, items)

    def _of_object(self, rules: JSON, fields: JSON, memo: dict[Any, Any]) -> Problems:
        required, declared = list(rules.get("required", ())), rules.get("properties", {})
        for keyword in ("dependencies", "dependentRequired", "dependentSchemas"):
            for name, needed in rules.get(keyword, {}).items():
                if name in fields and isinstance(needed, list):
                    required += needed
                elif name in fields:
                    yield from self._check(needed, fields, memo)
        yield from (Problem("missing", "a value", path=(n,)) for n in required if n not in fields)
        patterns = rules.get("patternProperties", {})
        for name, item in fields.items():
            parts = [part for pattern, part in patterns.items() if self.searchers[pattern](name)]
            parts += [declared[name]] if name in declared else []
            if not parts and rules.get("additionalProperties") is False:
                yield Problem("unknown", choices=list(declared), path=(name,))
                continue
            for part in parts or [rules.get("additionalProperties", True)]:
                yield from _under(name, self._check(part, item, memo))
            yield from _under(name, self._check(rules.get("propertyNames", True), name, memo))


def _of_any_value(rules: JSON, value: Any) -> Problems:
    if names := _as_list(rules.get("type", [])):
        cls = (int if value.is_integer() else float) if isinstance(value, float) else type(value)
        if not any(cls in _TYPES[name] for name in names):
            yield Problem("mismatch", f"a value of type {' or '.join(names)}", value)
    for allowed in ([rules["const"]] if "const" in rules else None, rules.get("enum")):
        if allowed is not None and _comparable(value) not in map(_comparable, allowed):
            yield Problem("mismatch", f"one of {preview(allowed)}", value, allowed)
    if type(value) in _SIZES:
        what, unit = _SIZES[type(value)]
        if len(value) < rules.get(f"min{what}", 0):
            yield Problem("mismatch", f"at least {rules[f'min{what}']} {unit}", value)
        if len(value) > rules.get(f"max{what}", len(value)):
            yield Problem("mismatch", f"at most {rules[f'max{what}']} {unit}", value)


def _of_number(rules: JSON, number: float) -> Problems:
    for keyword, compare, words in BOUNDS.values():
        bound: Any = rules.get(keyword)
        if bound is True:  # in draft 4, `true` makes the inclusive bound beside it exclusive
            bound = rules.get(keyword.removeprefix("exclusive").lower())
        if type(bound) in _NUMBER and not compare(number, bound):
            yield Problem("mismatch", f"a number {words} {bound}", number)
    if "multipleOf" in rules:
        try:
            is_multiple = divides(rules["multipleOf"], number)
        except (ValueError, ArithmeticError):
            is_multiple = False
        if not is_multiple:
            yield Problem("mismatch", f"a multiple of {rules['multipleOf']}", number)


def _under(step: str | int, problems: Problems) -> Problems:
    return (Problem(p.kind, p.expected, p.value, p.choices, (step, *p.path)) for p in problems)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _comparable(value: Any) -> Any:
    """Make a value hashable, with JSON's equality: 1 equals 1.0, but does not equal true."""
    if isinstance(value, dict):
        return frozenset((key, _comparable(item)) for key, item in value.items())
    if isinstance(value, list):
        return ("array", *map(_comparable, value))
    return ("boolean", value) if type(value) is bool else value


class Published(Wrapper):
    """A codec for a user's own schema. `inner` repairs and converts; the schema decides."""

    def __init__(self, schema: JSON, inner: Codec) -> None:
        super().__init__(inner)
        self.validator = Validator(copy(schema))  # a JSON copy, so a tuple is an array

    def load(self, value: Any, state: ConversionState) -> Any:
        is_valid = not self.validator.problems(value)
        try:
            repaired = self.inner.load(value, state)
        except Invalid:
            if is_valid:
                return value
            raise
        if is_valid:
            return repaired if repaired == value else value
        return self._checked(repaired)

    def dump(self, value: Any, state: ConversionState) -> Any:
        return self._checked(self.inner.dump(value, state))

    def _checked(self, value: Any) -> Any:
        if problems := self.validator.problems(value):
            raise Invalid(*problems)
        return value
