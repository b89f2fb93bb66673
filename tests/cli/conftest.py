import gc

import pytest


@pytest.fixture(autouse=True)
def thaw():
    """A scan freezes the heap, as its process is about to end. Here other tests follow."""
    yield
    gc.unfreeze()
