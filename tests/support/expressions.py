"""Checks tensor expressions against NumPy: values, gradients and batching, compiled together."""

import numpy as np
import scipy.linalg
import scipy.signal
import scipy.special

import ppl.math as pt
from ppl_core.derivatives import grad
from ppl_core.function import function
from ppl_core.graph.evaluate import evaluate
from ppl_core.graph.node import constant
from ppl_core.transforms.vectorize import vectorize

STEP = 6e-6


def check(cases, *, scope=None, rtol=1e-11, **arrays):
    """Check each case: source text in which `m` is ppl.math or NumPy, or (our text, NumPy's).

    The keywords become inputs, once with literal shapes and once with symbolic ones.
    """
    scope = {"np": np, "scipy": scipy, **(scope or {})}
    pairs = [(case, case) if isinstance(case, str) else case for case in cases]
    arrays = {name: np.asarray(value) for name, value in arrays.items()}
    literal = {k: pt.tensor(k, shape=x.shape, dtype=x.dtype) for k, x in arrays.items()}
    symbolic = {k: pt.tensor(k, shape=[None] * x.ndim, dtype=x.dtype) for k, x in arrays.items()}
    rng = np.random.default_rng(0)
    outputs, expectations = [], []

    for ours, theirs in pairs:

        def reference(values, theirs=theirs):
            return np.asarray(eval(theirs, {**scope, "m": np, **values}))

        node, fixed = (
            pt.as_tensor(eval(ours, {**scope, "m": pt, **inputs})) for inputs in (symbolic, literal)
        )
        expected = reference(arrays)
        for x, inputs in ((node, symbolic), (fixed, literal)):
            given = {inputs[name]: value for name, value in arrays.items()}
            _same(evaluate([x], given)[0], expected, rtol, f"{ours}, in NumPy")
        _check_batching(ours, fixed, literal, arrays, reference, rtol)
        outputs.append(node)
        expectations.append((ours, expected, None))
        if node.dtype != "float64" or not np.isfinite(expected).all():
            continue
        weights = rng.normal(size=expected.shape)
        for name, array in arrays.items():
            if array.dtype.kind == "f" and name in compile(ours, "", "eval").co_names:
                direction = rng.normal(size=array.shape)
                above, below = (
                    reference(arrays | {name: array + h * direction}) for h in (STEP, -STEP)
                )
                slope = np.sum(weights * (above - below)) / (2 * STEP)
                outputs.append(grad(pt.sum(node * weights), symbolic[name]))
                expectations.append((f"the gradient of {ours} in {name}", slope, direction))

    compiled = function(list(symbolic.values()), outputs)(*arrays.values())
    for value, (subject, expected, direction) in zip(compiled, expectations, strict=True):
        if direction is None:
            _same(value, expected, rtol, f"{subject}, compiled")
        else:
            assert value.shape == direction.shape, subject
            slope = np.sum(value * direction)
            np.testing.assert_allclose(slope, expected, rtol=1e-6, atol=1e-7, err_msg=subject)


def _check_batching(text, node, inputs, arrays, reference, rtol):
    """Stack each input of floats in turn with a slightly different copy."""
    for name, array in arrays.items():
        if array.dtype.kind == "f" and name in compile(text, "", "eval").co_names:
            cases = [array, array * (1 + 2**-10)]
            (stacked,) = vectorize([node], {inputs[name]: constant(np.stack(cases))}, 2)
            given = {inputs[k]: value for k, value in arrays.items() if k != name}
            expected = np.stack([reference(arrays | {name: case}) for case in cases])
            _same(evaluate([stacked], given)[0], expected, rtol, f"{text}, batched in {name}")


def _same(value, expected, rtol, subject):
    assert value.shape == expected.shape, subject
    assert value.dtype.kind == expected.dtype.kind, subject
    np.testing.assert_allclose(value, expected, rtol=rtol, atol=rtol / 10, err_msg=subject)
