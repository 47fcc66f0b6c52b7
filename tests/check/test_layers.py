"""`check_layer` takes layers as courses write them, and passes none that is wrong."""

import pytest
from course_layers import LAYERS

from tinygrad_gd.check import check_layer


@pytest.mark.parametrize("name", LAYERS)
def test_a_right_layer_passes_with_a_line_for_each_input(name):
    inputs, *arguments = LAYERS[name]
    report = check_layer(*arguments)
    assert report.verdict == "pass" and [each.name for each in report.inputs] == inputs.split()
