"""What became of each generated call, and if Prism refused it, why.

Two further judges tell whose fault a refusal is. `reading` says whether the request holds what the
arguments did, and openapi-schema-validator whether those fit the document's own, uncut schemas.
"""

import json
import re
from collections import defaultdict
from pathlib import Path

from tests.apis.documents import DOCUMENTS, read
from tests.apis.prism import ACCEPTED, calls_through, judging
from tests.apis.reading import Meaning, forms_in, parsed_forms

VERDICTS = {
    "accepted": "Accepted",
    "cut": "The depth cut: a part that the tool leaves open was filled in wrongly",
    "rule": "mcpkit: the tool's schema leaves out a rule, such as one field or another",
    "empty": "The format: a query or form cannot hold an empty object, so the call is refused",
    "ambiguous": "The document: a path's `oneOf` integer or string, and digits are both",
    "invented": "Prism: it misses the fields of an optional object that was not sent",
    "brackets": "Prism: it cannot read `deepObject` for a list of objects, or under `anyOf`",
    "unsent": "mcpkit: no request, or more than one",
    "miswritten": "mcpkit: the request does not say what the arguments did",
    "unexplained": "Unexplained",
}


def survey(name, seed, sample=None, served=None):
    """Each call with its verdict. With `served`, the plugin gets that file and not Prism's."""
    path = DOCUMENTS[name][0]
    with judging(path) as relay:
        calls = list(calls_through(relay, Path(served or path), seed, sample))
    forms = parsed_forms([f for call in calls for e in call["exchanges"] for f in forms_in(e)])
    document = read(path)
    for call in calls:
        call |= _judged(document, call, forms)
        del call["schema"]
    return calls


def _judged(document, call, forms):
    if not call["exchanges"] and "an empty list or object" in call["result"]:
        return {"verdict": "empty" if _has_empty(call["arguments"]) else "unsent", "fits": False}
    if len(call["exchanges"]) != 1:
        return {"verdict": "unsent", "fits": False}
    exchange, meaning = call["exchanges"][0], Meaning(document, call)
    misfits = list(_misfits(document, call, meaning))
    if differences := meaning.differences(exchange, forms):
        return {"verdict": "miswritten", "fits": not misfits, "differences": differences}
    if exchange["status"] == ACCEPTED:
        verdict = "accepted"
    elif misfits:
        verdict = "cut" if all(_is_cut(*misfit) for misfit in misfits) else "rule"
    else:
        verdict = _of_a_good_request(exchange, meaning)
    return {"verdict": verdict, "fits": not misfits}


def _has_empty(value):
    members = value.values() if isinstance(value, dict) else value
    return any(not m or _has_empty(m) for m in members if isinstance(m, (dict, list)))


def _misfits(document, call, meaning):
    """Each error by the document's schemas, with the tool's schema for the same value."""
    from openapi_schema_validator import OAS30Validator

    published = call["schema"]["properties"]
    values = [(value, p["schema"], published[p["name"]]) for p, value in meaning.parameters]
    if meaning.has_body:
        values.append((meaning.body, meaning.media["schema"], meaning.published_body))
    for value, theirs, ours in values:
        validator = OAS30Validator({**theirs, "components": document["components"]})
        # GitHub writes `nullable` beside an `enum` or a union that has no null, and means it.
        errors = validator.iter_errors(value)
        yield from (
            (e, ours) for e in errors if e.instance is not None or not e.schema.get("nullable")
        )


def _is_cut(error, published):
    """Whether the error lies where the tool's schema has stopped describing."""
    if error.context:
        branches = defaultdict(list)
        for inner in error.context:
            branches[inner.relative_schema_path[0]].append(inner)
        return any(all(_is_cut(e, published) for e in branch) for branch in branches.values())
    schemas = _alternatives([published])
    for step in error.absolute_path:
        if any(map(_is_open, schemas)):
            return True
        schemas = _alternatives(_member(schema, step) for schema in schemas)
    if error.validator == "enum":
        return not any("enum" in schema for schema in schemas)
    return error.validator in ("required", "additionalProperties") and any(map(_is_open, schemas))


def _alternatives(schemas):
    return [one for each in schemas if isinstance(each, dict) for one in each.get("anyOf", [each])]


def _member(schema, step):
    if isinstance(step, int):
        return schema.get("items")
    return schema.get("properties", {}).get(step, schema.get("additionalProperties"))


def _is_open(schema):
    return schema.get("additionalProperties") is True and "properties" not in schema


def _of_a_good_request(exchange, meaning):
    """It fits the document and says what was meant, and yet Prism has refused it."""
    answer = json.loads(exchange["answer"])
    violations = [v for v in answer.get("validation", ()) if v["severity"] == "Error"]
    if "Cannot deserialize JSON object array" in answer.get("detail", ""):
        return "brackets"
    sent = {"body": meaning.body, "query": {p["name"]: value for p, value in meaning.parameters}}
    if violations and all(v["location"][0] == "path" and v["code"] == "oneOf" for v in violations):
        return "ambiguous"
    if violations and not any(_holds(sent, v["location"]) for v in violations):
        return "invented"
    if violations and all(_misses_what_was_sent(v, sent) for v in violations):
        return "brackets"
    return "unexplained"


def _misses_what_was_sent(violation, sent):
    missed = re.search("must have required property '(.*)'", violation["message"])
    return bool(missed) and _holds(sent, [*violation["location"], missed[1]])


def _holds(value, location):
    """Whether a request has something there. An empty object leaves no trace in it."""
    for step in location:
        value = (
            dict(enumerate(value)).get(int(step)) if isinstance(value, list) else value.get(step)
        )
        if not isinstance(value, (dict, list)):
            return value is not None
    return bool(value)
