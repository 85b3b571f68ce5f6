"""The framework that a server was written for, and how each of its versions behaves."""

from __future__ import annotations

from typing import NamedTuple

#: Stands for an unknown minor version, which counts as the last of its major version.
LAST = 999


class Framework(NamedTuple):
    """A framework and its version. `package` is "mcp" for the official SDK, or "fastmcp"."""

    package: str
    version: tuple[int, ...]

    @property
    def is_sdk(self) -> bool:
        return self.package == "mcp"

    @property
    def is_sdk_1(self) -> bool:
        return self.is_sdk and self.version < (2,)

    @property
    def has_structured_output(self) -> bool:
        return self.version >= ((1, 10) if self.is_sdk else (2, 10))

    @property
    def uses_threads(self) -> bool:
        """Tell whether sync functions run in threads, and not one at a time on the event loop."""
        return self.version >= ((2,) if self.is_sdk else (3,))

    @property
    def guards_paths(self) -> bool:
        """Tell whether a template's variable is kept from leaving a folder."""
        return self.version >= ((2,) if self.is_sdk else (4,))

    @property
    def guards_hosts(self) -> bool:
        """Tell whether `transport_security` has a default."""
        return self.is_sdk and self.version >= (1, 23)

    @property
    def has_sdk_2_types(self) -> bool:
        """Tell whether it has SDK 2's types, which drop the unknown fields that SDK 1's sent."""
        return self.version >= ((2,) if self.is_sdk else (4,))

    def is_fastmcp(self, *since: int) -> bool:
        return not self.is_sdk and self.version >= since
