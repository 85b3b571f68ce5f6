"""Adding each operation to the server as a tool."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import httpx

from mcpkit import Context, DefinitionError, Result, Server, ToolError
from mcpkit.plugins.openapi._arguments import Arguments, is_json
from mcpkit.plugins.openapi._credentials import Credentials
from mcpkit.plugins.openapi._document import JSON, Unreadable, is_true
from mcpkit.plugins.openapi._operations import Operation, skipping
from mcpkit.plugins.openapi._output import Output
from mcpkit.plugins.openapi._requests import Writer
from mcpkit.plugins.openapi._results import result_of
from mcpkit.plugins.openapi._schemas import Schemas, shortened, without_patterns
from mcpkit.plugins.openapi._sending import Sender

#: Some versions of Claude Code cut a description at 2,048 characters.
_MAX_DESCRIPTION = 2000
#: The annotations by method. POST needs none, as clients assume that a tool may do anything.
_HINTS = {
    "PUT": {"destructive": True, "idempotent": True},
    "DELETE": {"destructive": True, "idempotent": True},
    "PATCH": {"destructive": True},
}


@dataclass
class Tools:
    """Makes the tools of one API."""

    schemas: Schemas
    writer: Writer
    sender: Sender
    credentials: Credentials
    has_output_schemas: bool

    def add(self, server: Server, operations: dict[str, Operation], tried: set[str]) -> None:
        """Add a tool for each operation that is not in `tried`, and then record it there."""
        if not operations:
            raise DefinitionError("'only' and 'exclude' leave no operation")
        new = {name: op for name, op in operations.items() if str(op) not in tried}
        before = {component.name for component in server.components() if component.kind == "tool"}
        for name in before & new.keys():
            raise DefinitionError(f"the server has a tool {name!r} already; give a 'prefix'")
        added = 0
        for name, operation in new.items():
            with skipping(operation):
                self.writer.base_of(operation)
                try:
                    self._add(server, name, operation)
                except DefinitionError as error:
                    raise Unreadable(str(error)) from None
                added += 1
        if not (added or tried):
            raise DefinitionError("none of the operations could be read")
        tried.update(map(str, new.values()))

    def _add(self, server: Server, name: str, operation: Operation) -> None:
        arguments = Arguments(operation, self.schemas, self.writer.is_fixed)
        schema, output = arguments.schema(), self._output(operation)

        async def call_as(account: Credentials, given: JSON) -> Result:
            try:
                request = self.writer.write(operation, arguments, account, given)
            except (ValueError, httpx.InvalidURL) as error:
                raise ToolError(f"Invalid arguments for {name}:\n{error}") from None
            redactor, only_reads = account.redactor, operation.only_reads
            response, body = await self.sender.send(request, redactor, only_reads, " Ask for less.")
            return result_of(response, body, operation, arguments, redactor, output)

        async def call(**given: Any) -> Result:
            return await call_as(self.credentials, given)

        # The context has an unusual name, since an API may have an argument called `ctx`.
        async def call_as_caller(mcpkit_context: Context, **given: Any) -> Result:
            return await call_as(await self.credentials.of_caller(mcpkit_context.request), given)

        options: JSON = {**_HINTS.get(operation.method, {})}
        if output:
            options["output_schema"] = output.schema
        server.tool(
            call_as_caller if self.credentials.function else call,
            name=name,
            description=_description(operation, arguments.choice_in_words()),
            tags=operation.tags,
            read_only=operation.only_reads,
            input_schema=schema,
            enforced_schema=partial(without_patterns, schema),
            **options,
        )

    def _output(self, operation: Operation) -> Output | None:
        for media_type, media in operation.results.items() if self.has_output_schemas else ():
            if is_json(media_type) and media.get("schema"):
                return Output(self.schemas, media["schema"])
        return None


def _description(operation: Operation, rule: str) -> str:
    summary, more = (str(operation.fields.get(k) or "").strip() for k in ("summary", "description"))
    text = more if more.startswith(summary) else f"{summary}\n\n{more}"
    warning = "Deprecated. " if is_true(operation.fields.get("deprecated")) else ""
    rule = rule and f"\n\n{shortened(rule, _MAX_DESCRIPTION // 4)}"
    return shortened(warning + (text or str(operation)), _MAX_DESCRIPTION - len(rule)) + rule
