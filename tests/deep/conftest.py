import pytest
from tiers import TIERS, forced


@pytest.fixture(params=TIERS)
def each_tier(request):
    with forced(request.param):
        yield
