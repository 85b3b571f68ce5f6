"""What the official conformance suite asks a server to have, on the public API alone."""

import asyncio
import io
import struct
import time
import wave
import zlib
from dataclasses import dataclass, make_dataclass
from itertools import count
from typing import Annotated, Literal

from mcpkit import (
    Audio,
    Context,
    Depends,
    EmbeddedResource,
    Field,
    Image,
    ProtocolError,
    Question,
    Server,
    Text,
    ToolError,
)
from mcpkit.plugins.tasks import task

# The suite leaves questions unanswered, and each would keep the turn for 45 s.
server = Server("conformance", version="1.0.0", parallel=True)
server.use("tasks", workers=16)
server.use("skills")
serial = count(1)


def red_pixel():
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", 1, 1, 8, 2, 0, 0, 0)
    parts = (header, b"IDAT" + zlib.compress(b"\0\xff\0\0"), b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, parts))


def form(name, kind=str):
    return make_dataclass("Form", [(name, kind)])


@server.tool
def test_simple_text():
    """Return text."""
    return "This is a simple text response for testing."


@server.tool
def test_image_content():
    """Return an image."""
    return Image(red_pixel(), "image/png")


@server.tool
def test_audio_content():
    """Return a moment of silence."""
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as sound:
        sound.setparams((1, 1, 8000, 0, "NONE", ""))
        sound.writeframes(b"\x80" * 80)
    return Audio(buffer.getvalue(), "audio/wav")


@server.tool
def test_embedded_resource():
    """Return a resource."""
    return EmbeddedResource("test://embedded-resource", "This is an embedded resource content.")


@server.tool
def test_multiple_content_types():
    """Return text, an image and a resource."""
    data = '{"test":"data","value":123}'
    resource = EmbeddedResource("test://mixed-content-resource", data, "application/json")
    return [Text("Multiple content types test:"), test_image_content(), resource]


@server.tool
def test_error_handling():
    """Fail."""
    raise ToolError("This tool intentionally returns an error for testing")


@server.tool(name="test_logging_tool")
@server.tool
def test_tool_with_logging(ctx: Context):
    """Log three messages."""
    for stage in ("execution started", "processing data", "execution completed"):
        ctx.info(f"Tool {stage}")
        time.sleep(0.05)
    return "Logged."


@server.tool
async def test_tool_with_progress(ctx: Context):
    """Report progress three times."""
    for done in (0, 50, 100):
        await ctx.report_progress(done, 100)
        await asyncio.sleep(0.05)
    return "Done."


@server.tool
def test_sampling(prompt: str, ctx: Context):
    """Ask the client's model."""
    return f"LLM response: {ctx.sample(prompt, max_tokens=100)}"


@server.tool
def test_missing_capability(ctx: Context):
    """Need sampling."""
    return ctx.sample("Say anything.")


@dataclass
class Account:
    username: Annotated[str, "User's response"]
    email: Annotated[str, "User's email address"]


@server.tool
def test_elicitation(message: str, ctx: Context):
    """Ask the user."""
    return f"User response: {ctx.elicit(message, Account)}"


@dataclass
class Defaults:
    name: str = "John Doe"
    age: int = 30
    score: float = 95.5
    status: Literal["active", "inactive", "pending"] = "active"
    verified: bool = True


@server.tool
def test_elicitation_sep1034_defaults(ctx: Context):
    """Ask with a default for each type."""
    return f"Elicitation completed: {ctx.elicit('Check these.', Defaults)}"


@server.tool
def test_elicitation_sep1330_enums(ctx: Context):
    """Ask with each kind of choice."""
    plain = {"type": "string", "enum": ["option1", "option2", "option3"]}
    titled = [{"const": f"value{n}", "title": f"Choice {n}"} for n in (1, 2, 3)]
    named = {"type": "string", "enum": ["opt1", "opt2", "opt3"], "enumNames": ["A", "B", "C"]}
    properties = {
        "untitledSingle": plain,
        "titledSingle": {"type": "string", "oneOf": titled},
        "legacyEnum": named,
        "untitledMulti": {"type": "array", "items": plain},
        "titledMulti": {"type": "array", "items": {"anyOf": titled}},
    }
    return f"Elicitation completed: {ctx.elicit('Choose.', {'properties': properties})}"


TEXT = {"type": "string"}
ADDRESS = {"$anchor": "addressDef", "type": "object", "properties": {"street": TEXT, "city": TEXT}}


@server.tool(
    input_schema={
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": {"address": ADDRESS},
        "properties": {
            **dict.fromkeys(("name", "phone", "email"), TEXT),
            "address": {"$ref": "#/$defs/address"},
            "contactMethod": {"type": "string", "enum": ["phone", "email"]},
        },
        "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
        "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
        "then": {"required": ["phone"]},
        "else": {"required": ["email"]},
        "additionalProperties": False,
    }
)
def json_schema_2020_12_tool(**contact):
    """Tool with JSON Schema 2020-12 features"""
    return contact


@server.tool
def test_custom_header(region: Annotated[str, Field(header="Region")]):
    """Take an argument that a header mirrors."""
    return region


def ask_name(ctx: Context):
    answer = ctx.elicit("What is your name?", form("name"), key="user_name")
    return answer.name if answer else "stranger"


@server.tool(name="test_streaming_elicitation")
@server.tool(replay=True)  # one scenario brings its answers before it was asked
def test_input_required_result_elicitation(name: Annotated[str, Depends(ask_name)]):
    """Greet the user by name."""
    return f"Hello, {name}!"


@server.tool
def test_input_required_result_sampling(ctx: Context):
    """Ask the model."""
    return ctx.sample("What is the capital of France?", max_tokens=100, key="capital_question")


@server.tool
def test_input_required_result_list_roots(ctx: Context):
    """Ask for the roots."""
    return ctx.list_roots(key="client_roots")


@server.tool(name="test_input_required_result_tampered_state")
@server.tool
def test_input_required_result_request_state(ctx: Context):
    """Ask, and carry on from the signed state."""
    return f"state-ok: {ctx.elicit('Please confirm', form('ok', bool), key='confirm')}"


QUESTIONS = {
    "elicitation": ("user_name", Question.elicit("What is your name?", form("name"))),
    "sampling": ("greeting", Question.sample("Generate a greeting", max_tokens=50)),
    "roots": ("client_roots", Question.list_roots()),
}


@server.tool
def test_input_required_result_multiple_inputs(ctx: Context):
    """Ask three things in one round."""
    return ctx.ask(dict(QUESTIONS.values()))


@server.tool
def test_input_required_result_capabilities(ctx: Context):
    """Ask only what the client can answer."""
    return ctx.ask(dict(QUESTIONS[name] for name in QUESTIONS if name in ctx.client.capabilities))


@server.tool
def test_input_required_result_multi_round(ctx: Context):
    """Ask twice."""
    name = ctx.elicit("Step 1: What is your name?", form("name"), key="step1")
    return [name, ctx.elicit("Step 2: What is your favorite color?", form("color"), key="step2")]


@server.tool
def test_trigger_tool_change():
    """Change the list of tools."""
    name = f"passing_{next(serial)}"
    server.tool(test_simple_text, name=name)
    server.remove(name)


@server.tool
def test_trigger_prompt_change():
    """Change the list of prompts."""
    name = f"passing_{next(serial)}"
    server.prompt(test_simple_prompt, name=name)
    server.remove(name)


@server.tool
def greet(name: str):
    """Greet, and never as a task."""
    return f"Hello, {name}!"


@task
@server.tool
async def slow_compute(seconds: float, label: str = ""):
    """Wait, then answer."""
    await asyncio.sleep(seconds)
    return f"Computed {label}"


@task(required=True)
@server.tool
async def failing_job():
    """Fail as a tool does."""
    await asyncio.sleep(1)
    raise ToolError("The job failed.")


@task
@server.tool
def protocol_error_job():
    """Fail as a protocol error."""
    raise ProtocolError(-32603, "The job broke.")


@task
@server.tool(replay=True)
def confirm_delete(filename: str, ctx: Context):
    """Ask from inside a task."""
    return f"Deleted {filename}" if ctx.confirm(f"Delete {filename}?") else f"Kept {filename}"


@task
@server.tool(replay=True)
def multi_input(ctx: Context):
    """Ask two things at once from inside a task."""
    return ctx.ask({"name": Question.elicit("Name?", form("name")), "go": Question.confirm("Go?")})


@task(required=True, before=ask_name)
@server.tool
def test_tool_with_task(name: Annotated[str, Depends(ask_name)]):
    """Ask before the task is made."""
    return f"Hello, {name}!"


@server.resource("test://watched-resource", name="watched")
@server.resource("test://static-text", mime_type="text/plain")
def static_text():
    """Some text."""
    return "This is the content of the static text resource."


@server.resource("test://static-binary", mime_type="image/png")
def static_binary():
    """An image."""
    return red_pixel()


@server.resource("test://template/{id}/data", mime_type="application/json")
def templated(id: str):
    """Data for an id."""
    return {"id": id, "templateTest": True, "data": f"Data for ID: {id}"}


@server.prompt
def test_simple_prompt():
    """One message."""
    return "This is a simple prompt for testing."


@server.prompt(complete={"arg1": lambda typed: [f"{typed}is", f"{typed}k"]})
def test_prompt_with_arguments(arg1: str, arg2: str):
    """A message with arguments."""
    return f"Prompt with arguments: arg1='{arg1}', arg2='{arg2}'"


@server.prompt
def test_prompt_with_embedded_resource(uri: Annotated[str, Field(alias="resourceUri")]):
    """A resource, and a request about it."""
    resource = EmbeddedResource(uri, "Embedded resource content for testing.")
    return [resource, "Please process the embedded resource above."]


@server.prompt
def test_prompt_with_image():
    """An image, and a request about it."""
    return [test_image_content(), "Please analyze the image above."]


@server.prompt
def test_input_required_result_prompt(ctx: Context):
    """A prompt that asks first."""
    return str(
        ctx.elicit("What context should the prompt use?", form("context"), key="user_context")
    )
