"""Pydantic's JSON Schema, with every name by which a model takes a field."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from mcpkit._base.json import JSON
from mcpkit._schema.foreign import plain_hint
from mcpkit._schema.from_schema import OTHER_KEYS, DerivedTitle


class SchemaWithNames(GenerateJsonSchema):
    """A schema generator that publishes a key which pydantic accepts for each field.

    It lists the field's other accepted keys under `OTHER_KEYS`.
    """

    #: Whether each model's `serialize_by_alias` holds.
    each_decides = False

    def generate(self, schema: Any, mode: Any = "validation") -> JSON:
        self._direction = mode
        return super().generate(schema, mode)

    @property
    def mode(self) -> Any:
        """Give the mode that was asked for, ignoring a model's `json_schema_mode_override`."""
        return self._direction

    def get_title_from_name(self, name: str) -> str:
        return DerivedTitle(name)

    def is_instance_schema(self, schema: Any) -> JSON:
        """Allow a data frame or the like in a result: mcpkit converts it, and pydantic cannot."""
        if self.mode == "serialization" and plain_hint(schema["cls"]):
            return {}
        return super().is_instance_schema(schema)

    def model_schema(self, schema: Any) -> JSON:
        return self._with_names(super().model_schema, schema)

    def dataclass_schema(self, schema: Any) -> JSON:
        return self._with_names(super().dataclass_schema, schema)

    def typed_dict_schema(self, schema: Any) -> JSON:
        return self._with_names(super().typed_dict_schema, schema)

    def _with_names(self, generate: Callable[[Any], JSON], core: Any) -> JSON:
        config, outer = core.get("config", {}), self.by_alias
        if self.mode == "validation":
            self.by_alias = config.get("validate_by_alias") is not False
        elif self.each_decides:
            self.by_alias = bool(config.get("serialize_by_alias"))
        try:
            schema = generate(core)
        finally:
            self.by_alias = outer
        if self.mode == "validation" and "properties" in schema and not core.get("root_model"):
            holders: set[str] = set()
            for name, field in _fields_of(core).items():
                _add_names(schema, name, _paths(name, field, config), holders)
        return schema


class SchemaBySettings(SchemaWithNames):
    """The generator for results in which some model sets `serialize_by_alias`."""

    each_decides = True


def _fields_of(core: Any) -> dict[str, Any]:
    while "schema" in core:  # unwrap the class and its own validators
        core = core["schema"]
    fields = core.get("fields", {})
    return fields if isinstance(fields, dict) else {field["name"]: field for field in fields}


def _paths(name: str, field: Any, config: Any) -> list[list[Any]]:
    """List the paths at which pydantic looks for a field, in the order that it tries them."""
    alias = field.get("validation_alias")
    if alias is None or config.get("validate_by_alias") is False:
        return [[name]]
    paths = (
        [[alias]] if isinstance(alias, str) else alias if isinstance(alias[0], list) else [alias]
    )
    takes_name = config.get("validate_by_name") or config.get("populate_by_name")
    return [*paths, [name]] if takes_name else paths


def _add_names(schema: JSON, name: str, paths: list[list[Any]], holders: set[str]) -> None:
    """Publish a field under a key that pydantic accepts, and note its other keys.

    `holders` are the properties that are there only to hold other fields' values.
    """
    properties, keys = schema["properties"], [path[0] for path in paths if len(path) == 1]
    published, *steps = [keys[0]] if keys else paths[0]
    if (steps or published not in properties) and name in properties:
        # Pydantic has published the field's name, but would not accept that name as a key.
        field = properties.pop(name)
        if name in schema.get("required", ()):
            renamed = (published if key == name else key for key in schema["required"])
            schema["required"] = list(dict.fromkeys(renamed))
        if published not in properties or published in holders:
            properties[published] = _schema_at_path(field, steps, properties.get(published, {}))
            holders.add(published)
    for path in paths if published in properties else ():
        is_holder = len(path) > 1
        if path[0] != published or (is_holder and keys):
            schema.setdefault(OTHER_KEYS, []).append([path[0], published, is_holder or not keys])


def _schema_at_path(field: JSON, steps: list[Any], so_far: JSON) -> JSON:
    if not steps:
        return field
    if isinstance(steps[0], int):
        return {"type": "array", "items": {}}
    inner = so_far.get("properties", {})
    inner = {**inner, steps[0]: _schema_at_path(field, steps[1:], inner.get(steps[0], {}))}
    return {"type": "object", "properties": inner, "additionalProperties": True}
