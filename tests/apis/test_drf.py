"""A real Django REST Framework app takes files, and tells the callers of one server apart."""

import json

import pytest

from tests.apis import drf
from tests.servers.isolated import isolated
from tests.wire import ERAS

pytestmark = [pytest.mark.apis, pytest.mark.timeout(300)]


@pytest.fixture(scope="module", params=ERAS)
def survey(request):
    return isolated(drf.survey, request.param, timeout=250)


@pytest.fixture
def callers(survey):
    return survey["seen"]["team"]["callers"]


def text_of(result):
    return result["content"][0]["text"]


def test_a_file_arrives_byte_for_byte_and_null_still_clears_a_field(survey):
    made, changed, *_ = survey["seen"]["alone"]["results"]
    assert json.loads(made["texts"][0])["state"] == "draft" and not changed["is_error"]
    assert survey["stored"][0] == ["ann", "Kettle", None, "설명서.bin", drf.DATA.hex()]


def test_a_field_beside_a_file_arrives_whole_or_is_refused(survey):
    made, _, without_boolean, with_object = survey["seen"]["alone"]["results"]
    assert json.loads(made["texts"][0])["labels"] == [1, 2]
    assert "private: give true or false" in without_boolean["texts"][0]
    assert "address: this value cannot" in with_object["texts"][0]


def test_a_nullable_choice_is_listed(survey):
    state = survey["seen"]["alone"]["schemas"]["manuals_create"]["properties"]["state"]
    assert state["anyOf"] == [{"type": "string", "enum": ["draft", "live", ""]}, {"type": "null"}]


def test_two_callers_write_as_two_accounts(survey):
    assert survey["stored"][1:] == [
        [name, name, None, f"{name}.txt", f"By {name}".encode().hex()] for name in ("ann", "bob")
    ]


def test_each_caller_reads_only_their_own(callers):
    for name, titles in {"ann": ["Kettle", "ann"], "bob": ["bob"]}.items():
        assert [each["title"] for each in json.loads(text_of(callers[name]["list"]))] == titles
    assert json.loads(text_of(callers["ann"]["first"]))["owner"] == "ann"
    assert text_of(callers["bob"]["first"]).startswith("HTTP 404")


def test_a_caller_without_an_account_is_refused(callers):
    assert all("no account" in text_of(result) for result in callers["eve"].values())


def test_no_token_is_in_a_result_or_the_log(survey):
    assert not any(token in json.dumps(survey["seen"]) for token in survey["tokens"].values())
