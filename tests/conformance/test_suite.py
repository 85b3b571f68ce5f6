"""The official conformance suite. Its exit code hides warnings, so its reports are read."""

import json
import re

import pytest

from tests.http.support import Process
from tests.interop.node import PACKAGES, node
from tests.wire import ROOT

pytestmark = pytest.mark.interop

SCORED = {"2025-11-25": 30, "2026-07-28": 37}
TASKS = [
    "capability-negotiation",
    "dispatch-and-envelope",
    "lifecycle",
    "mrtr-composition",
    "mrtr-input",
    "request-headers",
    "request-state-removal",
    "required-task-error",
    "wire-fields",
]
UNSCORED = {
    "2025-11-25": ["json-schema-2020-12", "server-session-lifecycle"],
    "2026-07-28": [
        "json-schema-2020-12",
        "http-header-validation",
        "http-custom-header-server-validation",
        *(f"tasks-{name}" for name in TASKS),
    ],
}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    env = {"MCPKIT_TASKS_STORE": str(tmp_path_factory.mktemp("tasks") / "tasks.db")}
    with Process(target=ROOT / "tests/conformance/server.py", env=env) as process:
        yield process


def scored_scenarios(revision):
    listing = PACKAGES / f"@modelcontextprotocol/conformance/requirements/{revision}.yaml"
    section = re.search(r"^server:\n((?: .*\n)+)", listing.read_text("utf-8"), re.M)[1]
    return re.findall(r"^ +- (\S+)", section, re.M)


@pytest.mark.parametrize("revision", SCORED)
def test_every_scenario_passes_without_a_warning(served, tmp_path, revision):
    flags = ["--url", served.url, "--requirements", revision, "-o", tmp_path]
    node("node_modules/.bin/conformance", "server", *flags)
    checks = {
        re.fullmatch(r"server-(.*)-[\d-]{10}T.*", report.parent.name)[1]: json.loads(
            report.read_text("utf-8")
        )
        for report in tmp_path.glob("*/checks.json")
    }
    harmless = ("SUCCESS", "INFO", "SKIPPED")
    assert [c for found in checks.values() for c in found if c["status"] not in harmless] == []
    scored = scored_scenarios(revision)
    assert len(scored) == SCORED[revision]
    for scenario in scored + UNSCORED[revision]:
        assert {check["status"] for check in checks[scenario]} - {"INFO"} == {"SUCCESS"}, scenario


@pytest.mark.parametrize("name", ["enumeration", "manifest", "directory"])
def test_the_skills_scenarios_pass_without_a_warning(served, tmp_path, name):
    flags = ["--url", served.url, "--scenario", f"sep-2640-skills-{name}", "-o", tmp_path]
    node("node_modules/.bin/conformance", "server", *flags)
    [report] = tmp_path.glob("*/checks.json")
    checks = json.loads(report.read_text("utf-8"))
    assert checks and [c for c in checks if c["status"] not in ("SUCCESS", "INFO")] == []
