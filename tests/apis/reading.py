"""Whether a request says just what the arguments did, read back with other people's parsers.

Prism cannot tell: it passes any request that fits the document, even one that has lost a value.
"""

import base64
import email.policy
import json
import re
import subprocess
from urllib.parse import unquote, urlencode

from tests.apis.documents import ENVIRONMENT, resolved

#: `qs` reads the brackets of `a[b][0]=c`.
_PARSE_FORMS = """
const limits = { depth: 20, parameterLimit: Infinity };
const forms = JSON.parse(fs.readFileSync(0, "utf8"));
console.log(JSON.stringify(forms.map((form) => require("qs").parse(form, limits))));
"""
_FORM, _MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"


def parsed_forms(texts):
    command = [ENVIRONMENT / "bin/node", "-e", _PARSE_FORMS]
    output = subprocess.check_output(command, input=json.dumps(texts).encode(), cwd=ENVIRONMENT)
    return dict(zip(texts, json.loads(output), strict=True))


def forms_in(exchange):
    """Its query, and its body if that is a form."""
    is_form = exchange["content_type"] == _FORM
    return [exchange["target"].partition("?")[2], exchange["body"] if is_form else ""]


class Meaning:
    """A call's arguments, sorted into the parameters and the body of the document's operation."""

    def __init__(self, document, call):
        self.method, self.template = call["operation"]
        operation = document["paths"][self.template][self.method]
        listed = [resolved(document, each) for each in operation.get("parameters", ())]
        given, names = call["arguments"], {parameter["name"] for parameter in listed}
        self.parameters = [(p, given[p["name"]]) for p in listed if p["name"] in given]
        body = resolved(document, operation.get("requestBody", {}))
        self.media_type, self.media = next(iter(body.get("content", {"": {}}).items()))
        # A field with a parameter's name has `body_` in front.
        fields = {f"body_{name}": name for name in names}
        self.body = {fields.get(n, n): _content_of(v) for n, v in given.items() if n not in names}
        self.has_body = bool(self.body or body.get("required"))
        schemas = {fields.get(n, n): s for n, s in call["schema"]["properties"].items()}
        #: What the tool's schema says of the body.
        self.published_body = {"type": "object", "properties": schemas}
        if "body" in self.body and not _has_field(document, self.media["schema"], "body"):
            self.body, self.published_body = self.body["body"], schemas["body"]

    def differences(self, exchange, forms):
        """Each part of the request that is not what was meant, with both."""
        path, (query, form) = exchange["target"].partition("?")[0], forms_in(exchange)
        pieces = re.split(r"\{([^}]*)\}", self.template)
        steps, names = re.fullmatch("([^/]*)".join(map(re.escape, pieces[::2])), path), pieces[1::2]
        in_path = steps and dict(zip(names, map(unquote, steps.groups()), strict=True))
        pairs = {
            "method": (self.method, exchange["method"]),
            "path": (self._meant_in("path"), in_path),
            "query": (self._meant_in("query"), forms[query]),
            "body": self._bodies(exchange, forms[form]),
        }
        return {part: pair for part, pair in pairs.items() if _json(pair[0]) != _json(pair[1])}

    def _meant_in(self, place):
        given = [
            (parameter, value) for parameter, value in self.parameters if parameter["in"] == place
        ]
        return _as_texts({p["name"]: _styled(value, p) for p, value in given})

    def _bodies(self, exchange, form):
        text = exchange["body"]
        if not self.has_body:
            return "", text
        if self.media_type == "application/json":
            return self.body, json.loads(text or '"nothing"')
        if self.media_type not in (_FORM, _MULTIPART):
            return self.body, text
        if self.media_type == _MULTIPART:
            form = _parts_of(exchange)
        encodings = self.media.get("encoding", {})
        meant = {name: _styled(v, encodings.get(name, {})) for name, v in self.body.items()}
        return _as_texts(meant), form


def _has_field(document, schema, name):
    schema = resolved(document, schema)
    parts = [part for key in ("allOf", "anyOf", "oneOf") for part in schema.get(key, ())]
    return name in schema.get("properties", ()) or any(_has_field(document, p, name) for p in parts)


def _json(value):
    """So that True is not 1."""
    return json.dumps(value, sort_keys=True)


def _styled(value, encoding):
    """Without brackets, a list of one is written as its item is."""
    is_lone = isinstance(value, list) and len(value) == 1
    return value[0] if is_lone and encoding.get("style") != "deepObject" else value


def _as_texts(value):
    """All that a form can say of a value, which is no types."""
    if isinstance(value, dict):
        return {key: _as_texts(member) for key, member in value.items()}
    if isinstance(value, list):
        return list(map(_as_texts, value))
    return value if isinstance(value, str) else json.dumps(value)


def _content_of(value):
    is_file = isinstance(value, dict) and value.keys() == {"filename", "base64"}
    return base64.b64decode(value["base64"]).decode() if is_file else value


def _parts_of(exchange):
    text = f"Content-Type: {exchange['content_type']}\r\n\r\n{exchange['body']}"
    message = email.message_from_bytes(text.encode(), policy=email.policy.HTTP)
    form = urlencode(
        [
            (part.get_param("name", header="content-disposition"), part.get_payload(decode=True))
            for part in message.iter_parts()
        ]
    )
    return parsed_forms([form])[form]
