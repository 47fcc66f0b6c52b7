import os
from importlib.util import find_spec

import pytest
from hypothesis import settings

from tinygrad_gd import ops

ops.load_all()  # so that the tests that go over all operations see them
os.environ["MPLBACKEND"] = "Agg"
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(
    params=[
        "numpy",
        pytest.param("native", marks=pytest.mark.skipif(not find_spec("llvmlite"), reason="needs llvmlite")),
    ]
)
def compiler(request):
    """The name of each back end in turn."""
    return request.param


@pytest.fixture
def plain_processor(monkeypatch):
    """Native code is made for the least that this kind of processor has: on x86, two lanes and no FMA."""
    machine = pytest.importorskip("tinygrad_gd.compiler.native.machine")
    plain = machine.processor()._replace(name="", features="", vector_bytes=16, has_fma=False)
    monkeypatch.setattr(machine, "processor", lambda: plain)
