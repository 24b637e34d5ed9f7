import pytest
from taught_kits import taught


@pytest.fixture(scope="session")
def recipe():
    return taught()
