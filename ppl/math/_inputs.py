"""Inputs for `ppl.function`. A prefix d or f means floats, and i or l integers."""

from ppl_core.graph.node import INT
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

__all__ = [
    "dmatrix",
    "dscalar",
    "dtensor3",
    "dtensor4",
    "dvector",
    "fmatrix",
    "fscalar",
    "ftensor3",
    "ftensor4",
    "fvector",
    "imatrix",
    "iscalar",
    "itensor3",
    "itensor4",
    "ivector",
    "lmatrix",
    "lscalar",
    "ltensor3",
    "ltensor4",
    "lvector",
    "matrix",
    "scalar",
    "tensor3",
    "tensor4",
    "vector",
]
