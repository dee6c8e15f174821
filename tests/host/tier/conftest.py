import pytest


@pytest.fixture
def tier():
    """The tests here are about the Landlock tier, whichever the rest run under."""
    return "landlock"
