import pytest

from tests.cli.users import User


@pytest.fixture
def user(tmp_path):
    return User(tmp_path)
