"""Reading YAML 1.2, as OpenAPI asks: a date, `no` and `12:30` are text, and so is every key.

PyYAML reads version 1.1, where those three are a `date`, False and 750.
"""

import re
from typing import Any

import yaml

_SAFE_LOADER: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG = "tag:yaml.org,2002:"
_PLAIN_SCALARS = {
    "null": (r"~|null|Null|NULL|", [*"~nN", ""]),
    "bool": (r"true|True|TRUE|false|False|FALSE", "tTfF"),
    "int": (r"-?(?:0|[1-9][0-9]*)", "-0123456789"),
    "float": (r"-?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?", "-.0123456789"),
    "merge": (r"<<", "<"),
}


class _WrittenFloat(float):
    """A float that remembers its spelling, in case a schema says that `1.10` is a string."""

    spelling: str

    def __str__(self) -> str:
        return self.spelling


class _Composer(yaml.composer.Composer):
    """Lets an anchor be given again, which PyYAML refuses. An alias means the latest."""

    def compose_node(self: Any, parent: Any, index: Any) -> Any:
        if not isinstance(event := self.peek_event(), yaml.AliasEvent):
            self.anchors.pop(event.anchor, None)
        return super().compose_node(parent, index)


class _Loader(_Composer, _SAFE_LOADER):  # type: ignore[misc]
    """The safe loader, with the plain scalars above in place of its own."""

    yaml_implicit_resolvers: dict[str, Any] = {}  # noqa: RUF012

    def __init__(self, stream: bytes) -> None:
        _SAFE_LOADER.__init__(self, stream)
        _Composer.__init__(self)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[str, Any]:
        self.flatten_mapping(node)
        return {str(key.value): self.construct_object(value, deep) for key, value in node.value}

    def construct_float(self, node: yaml.ScalarNode) -> float:
        number = _WrittenFloat(node.value)
        number.spelling = node.value
        return number


for _name, (_pattern, _first) in _PLAIN_SCALARS.items():
    _Loader.add_implicit_resolver(_TAG + _name, re.compile(rf"(?:{_pattern})\Z"), list(_first))
_Loader.add_constructor(_TAG + "float", _Loader.construct_float)


def parse_yaml(data: bytes) -> Any:
    return _Loader(data).get_single_data()
