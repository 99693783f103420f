import pytest
from clouds import EXACT_BLENDS


@pytest.fixture(params=EXACT_BLENDS)
def blend(request):
    """Each blend, set to skip nothing."""
    return EXACT_BLENDS[request.param]
