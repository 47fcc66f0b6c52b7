"""The planted mistakes of the benchmark all fail, most are named, and none is given another's name."""

from importlib import import_module
from pathlib import Path

import pytest


@pytest.fixture
def benchmark(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    return import_module("benchmarks.mistakes")


@pytest.mark.parametrize("name, unnamed", [("development", 2), ("held_back", 6)])
def test_planted_mistakes(benchmark, name, unnamed):
    module = import_module(f"benchmarks.planted.{name}")
    outcomes = [(benchmark.outcome(module, planted)[0], planted) for planted in module.PLANTED]
    others = [each for each in outcomes if each[0] != "named"]
    assert [outcome for outcome, _ in others] == ["caught"] * unnamed, others


@pytest.mark.parametrize("shape", [(1, 1, 4, 4), (4, 3, 8, 8)], ids=["every entry", "a sample"])
def test_a_failure_takes_at_most_three_times_the_calls_of_a_pass(benchmark, shape):
    passing, failing = benchmark.costs(shape)
    assert failing <= 3 * passing
