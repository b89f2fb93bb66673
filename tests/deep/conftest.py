import pytest

from tco.deep import gauge


@pytest.fixture
def tiny_segments():
    """Every protected call hops."""
    gauge.force_segments(1)
    yield
    gauge.force_segments(0)
