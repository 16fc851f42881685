"""Kernels take raw pointers, so each must only ever get the types it was compiled for."""

import itertools

import numpy as np

import losskit as lk
from losskit._cpu import launch
from losskit._cpu.compiler import _type_of
from losskit._numpy import repeats


def test_equal_keys_mean_equal_types(monkeypatch):
    types = {}

    def record(key, _family, operands):
        assert types.setdefault(key, _type_of(operands)) == _type_of(operands)
        return lambda *_: 1.0

    monkeypatch.setattr(launch, "_kernels", {})
    monkeypatch.setattr(repeats, "_known", {})
    monkeypatch.setattr(launch, "_compile", record)
    arrays = [np.ones((2, 2), code) for code in "?ifde"]
    extras = [None, *arrays[1:3], arrays[0][0], arrays[3][0]]
    for x, t, weight, extra in itertools.product(arrays, arrays, extras, extras):
        for reduction, smoothing in itertools.product(("mean", "none"), (0, 0.1)):
            common = {"reduction": reduction, "label_smoothing": smoothing}
            row, column = (None if a is None else a.ravel()[:2] for a in (weight, extra))
            for form in (lambda loss: loss, lambda loss: loss.value_and_grad):
                binary, classes = form(lk.binary_cross_entropy_with_logits), form(lk.cross_entropy)
                binary(x, t, weight=weight, pos_weight=extra, **common)
                classes(x, t, weight=row, class_weight=column, **common)
                classes(x, t[0], weight=row, ignore_index=None if extra is None else 5, **common)
    assert len(types) > 1000


def test_formulas_of_one_name_get_their_own_kernels():
    losses = [lk.custom_loss(lambda p, _: 2 * p), lk.custom_loss(lambda p, _: 3 * p)]
    assert [loss([1.0], [0.0]) for loss in losses] == [2, 3]
