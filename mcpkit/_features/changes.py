"""Telling clients that a list or a resource has changed."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import lru_cache

from mcpkit._base.json import JSON
from mcpkit._features.catalogue import VisibleCatalogue, normalise
from mcpkit._features.component import BaseComponent
from mcpkit._protocol.jsonrpc import message_text

LISTS = ("tools", "resources", "prompts")
_normalised = lru_cache(4096)(normalise)


class Listener:
    """One client's subscription to changes of lists and resources, and how to notify the client."""

    def __init__(
        self,
        send: Callable[[str], None],
        visible: Callable[[], VisibleCatalogue],
        uris: Collection[str],
        lists: Collection[str] = LISTS,
        meta: JSON | None = None,
    ) -> None:
        self.send, self.visible, self.uris, self.lists = send, visible, uris, lists
        self.stamp = {"_meta": meta} if meta else {}


class Changes:
    """The listeners of one server, which it notifies of changes."""

    def __init__(self) -> None:
        #: By owner: a session, or a `subscriptions/listen` request.
        self._listeners: dict[object, Listener] = {}
        #: Callbacks that report a changed resource to each server that includes this server.
        self.parents: list[Callable[[str], None]] = []

    def listen(self, owner: object, listener: Listener) -> None:
        """Add a listener, in place of any that the owner had."""
        self._listeners[owner] = listener

    def stop_listening(self, owner: object) -> None:
        self._listeners.pop(owner, None)

    def list_changed(self, components: list[BaseComponent]) -> None:
        for listener in self._listeners.copy().values():
            changed = {f"{c.kind}s" for c in filter(listener.visible().has, components)}
            for name in changed.intersection(listener.lists):
                method = f"notifications/{name}/list_changed"
                listener.send(message_text(method, listener.stamp or None))

    def resource_changed(self, uri: str) -> None:
        normal = _normalised(uri)
        for listener in self._listeners.copy().values():
            # A client gets the URI as it spelled it when subscribing.
            for spelling in tuple(listener.uris):
                if _normalised(spelling) == normal and listener.visible().may_hear_of(uri):
                    params = {**listener.stamp, "uri": spelling}
                    listener.send(message_text("notifications/resources/updated", params))
        for tell_parent in self.parents:
            tell_parent(uri)
