"""Inputs for `ppl.function`. A prefix d or f means floats, and i or l integers."""

from collections.abc import Callable
from typing import Any

from ppl_core.graph.node import INT, Node
from ppl_core.tensor.creation import input_maker

scalar = dscalar = fscalar = input_maker("scalar", 0)
vector = dvector = fvector = input_maker("vector", 1)
matrix = dmatrix = fmatrix = input_maker("matrix", 2)
tensor3 = dtensor3 = ftensor3 = input_maker("tensor3", 3)
tensor4 = dtensor4 = ftensor4 = input_maker("tensor4", 4)

iscalar = lscalar = input_maker("scalar", 0, INT)
ivector = lvector = input_maker("vector", 1, INT)
imatrix = lmatrix = input_maker("matrix", 2, INT)
itensor3 = ltensor3 = input_maker("tensor3", 3, INT)
itensor4 = ltensor4 = input_maker("tensor4", 4, INT)


def _several(make: Callable[[str | None], Node]) -> Callable[..., Any]:
    def make_several(*names: Any) -> Any:
        """Make an input for each name, for each letter of one name, or a number of them."""
        if len(names) == 1:
            names = (None,) * names[0] if isinstance(names[0], int) else tuple(names[0])
        inputs = [make(name) for name in names]
        return inputs[0] if len(inputs) == 1 else inputs

    return make_several


scalars = dscalars = _several(scalar)
vectors = dvectors = _several(vector)
matrices = dmatrices = _several(matrix)

__all__ = [
    "dmatrices", "dscalars", "dvectors", "matrices", "scalars", "vectors", "dmatrix", "dscalar",
    "dtensor3", "dtensor4", "dvector", "fmatrix", "fscalar", "ftensor3", "ftensor4", "fvector",
    "imatrix", "iscalar", "itensor3", "itensor4", "ivector", "lmatrix", "lscalar", "ltensor3",
    "ltensor4", "lvector", "matrix", "scalar", "tensor3", "tensor4", "vector",
]  # fmt: skip
