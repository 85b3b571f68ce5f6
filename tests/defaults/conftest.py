import pytest

from mcpkit import Server


@pytest.fixture
def server():
    return Server("test")
