"""`check` finds nothing in any example."""

import pytest

from tests.wire import EXAMPLES, cli

pytestmark = pytest.mark.slow

NOT_SERVERS = {"demo_client.py"}
SERVERS = sorted(
    path.name
    for path in EXAMPLES.glob("*.py")
    if path.name not in NOT_SERVERS and not path.name.startswith("test_")
)


def test_no_example_is_missed():
    assert {"database.py", "github.py", "notes.py", "samples.py"} <= set(SERVERS)


@pytest.mark.parametrize("name", SERVERS)
def test_check_is_clean(name):
    done = cli("check", EXAMPLES / name)
    assert (done.returncode, done.stdout.splitlines()[-1:]) == (0, ["No findings."]), done


def test_check_is_clean_on_the_files_plugin(tmp_path):
    metadata = tmp_path / "mcpkit_files-0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: mcpkit-files\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text("[mcpkit.plugins]\nfiles = mcpkit_files:setup\n")
    words = ["--plugin", "files", "--option", "root=.", "--option", "write=true"]
    done = cli("check", *words, cwd=tmp_path, env={"PYTHONPATH": str(EXAMPLES / "files")})
    assert (done.returncode, done.stdout.splitlines()[-1:]) == (0, ["No findings."]), done
    assert "write_file" in done.stdout
