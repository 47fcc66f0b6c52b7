import os
from importlib.util import find_spec

import pytest
from hypothesis import settings

os.environ["MPLBACKEND"] = "Agg"
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(
    params=["numpy", pytest.param("numba", marks=pytest.mark.skipif(not find_spec("numba"), reason="needs Numba"))]
)
def compiler(request):
    """The name of each back end in turn."""
    return request.param
