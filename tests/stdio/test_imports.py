"""What a plain stdio server imports. Hosts start one for each conversation, so it counts."""

import json
import sys

import pytest

from tests.wire import Peer, write_module

SOURCE = '''
    import sys
    from mcpkit import run, tool

    @tool
    def modules(start: str = "", others: list[str] | None = None) -> list[str]:
        """List the modules.

        Args:
            start: How their names begin.
        """
        return sorted(sys.modules)

    run()
'''
OURS = {
    "_base": "errors json log",
    "_schema": "anything classes codec compiler containers docstrings foreign hints libraries "
    "metadata problems records scalars signature unions",
    "_runtime": "executor exits files forks interrupts lifecycle loops pending signals threads",
    "_protocol": "dispatch exchange failures jsonrpc middleware request revisions runtime "
    "session signing",
    "_functions": "calling content context function questions questions.question results",
    "_features": "catalogue changes component discovery marks methods service subscriptions tools",
    "_stdio": "serving transport",
    "_server": "mistakes modules running server",
}
SLOW_TO_IMPORT = {
    *("argparse", "ast", "asyncio", "dataclasses", "docstring_parser", "importlib.metadata"),
    *("inspect", "logging", "subprocess", "typing_extensions"),
}


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    with Peer(command=[sys.executable, write_module(tmp_path_factory.mktemp("a"), SOURCE)]) as peer:
        peer.greet()
        peer.request("tools/list")
        return set(json.loads(peer.text("modules")))


def test_it_imports_these_of_ours_and_no_plugin(imported):
    expected = {f"{package}.{name}" for package in OURS for name in OURS[package].split()}
    ours = {name.removeprefix("mcpkit.") for name in imported if name.startswith("mcpkit.")}
    assert ours == expected | OURS.keys()


def test_it_imports_none_of_the_slow_ones(imported):
    # From Python 3.14, a function's hints are read through annotationlib, which imports ast.
    assert imported & SLOW_TO_IMPORT <= ({"ast"} if sys.version_info >= (3, 14) else set())
