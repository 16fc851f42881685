"""Textbook values, and inputs on which other libraries have failed. Values are from mpmath."""

import json
from pathlib import Path

import numpy as np
import pytest
from reference import assert_within

import losskit as lk

CASES = json.loads((Path(__file__).parent / "fixtures" / "losses.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(case):
    loss, options = getattr(lk, case["function"]), case["options"]
    prediction = np.array(case["prediction"], case["dtype"])
    target = np.array(case["target"], "uint8" if case["dtype"] == "uint8" else None)
    if "raises" in case:
        for form in (loss, loss.value_and_grad):
            with pytest.raises(ValueError, match=r"prediction|target"):
                form(prediction, target, **options)
        return
    bound = 1e-12 if case["dtype"] == "float64" else 1e-6
    value, gradient = loss.value_and_grad(prediction, target, **options)
    assert_within(value, case["value"], bound)
    assert_within(gradient, case["grad"], bound)
    assert_within(loss(prediction, target, **options), case["value"], bound)
