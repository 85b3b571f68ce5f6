import gc
import re
import signal
import sys
from pathlib import Path

import pytest

# A shell's background job ignores SIGINT, and the servers that tests start would inherit that.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

#: The official Python client needs Python 3.11.
_NEED_OFFICIAL_CLIENT = [
    path
    for path in Path(__file__).parent.rglob("test_*.py")
    if sys.version_info < (3, 11)
    and re.search(r"^(from|import) mcp\b", path.read_text("utf-8"), re.M)
]
collect_ignore = [str(path) for path in _NEED_OFFICIAL_CLIENT]


def pytest_collection_finish():
    gc.freeze()  # every collection, and every look for open files, would go through all the tests


def pytest_terminal_summary(terminalreporter):
    for path in _NEED_OFFICIAL_CLIENT:
        terminalreporter.write_line(f"NOT RUN: {path.name}: the official client needs Python 3.11")


@pytest.fixture(scope="session", autouse=True)
def _data_folder_of_our_own(tmp_path_factory):
    """No test may leave a task store in the user's data folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        yield
