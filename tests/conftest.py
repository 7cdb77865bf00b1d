import pytest

from qreverb.core.threads import one_thread


@pytest.fixture(autouse=True, scope="session")
def _one_thread():
    """The slow twins multiply small matrices too."""
    with one_thread():
        yield
