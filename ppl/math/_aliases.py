"""Other names for the same functions, as PyMC, PyTensor and NumPy spell them."""

from numpy import e, euler_gamma, inf, nan, newaxis, pi

from ppl_core import tensor
from ppl_core.graph.node import Node
from ppl_core.tensor.convert import TensorLike

TensorVariable = Variable = Node

absolute = tensor.abs
and_ = tensor.bitwise_and
or_ = tensor.bitwise_or
xor = tensor.bitwise_xor
bitwise_not = tensor.invert
as_tensor_variable = tensor.as_tensor
constant = tensor.as_tensor
stacklists = tensor.as_tensor
eq = tensor.equal
neq = tensor.not_equal
lt = tensor.less
le = tensor.less_equal
gt = tensor.greater
ge = tensor.greater_equal
mul = tensor.multiply
sub = tensor.subtract
neg = tensor.negative
true_div = tensor.divide
true_divide = tensor.divide
floor_div = tensor.floor_divide
int_div = tensor.floor_divide
pow = tensor.power
sqr = tensor.square
sgn = tensor.sign
expit = tensor.sigmoid
invlogit = tensor.sigmoid
log1pexp = tensor.softplus
probit = tensor.ndtri
invprobit = tensor.ndtr
psi = tensor.digamma
largest = tensor.maximum
smallest = tensor.minimum
empty = tensor.zeros
empty_like = tensor.zeros_like
second = tensor.fill
extract_diag = tensor.diagonal
shape_padaxis = tensor.expand_dims
matrix_inverse = tensor.inv
kronecker = tensor.kron
disconnected_grad = tensor.stop_gradient
zero_grad = tensor.stop_gradient
to_one_hot = tensor.one_hot
round_half_to_even = tensor.rint

__all__ = [
    "TensorLike", "TensorVariable", "Variable", "absolute", "and_", "as_tensor_variable",
    "bitwise_not", "constant", "disconnected_grad", "e", "empty", "empty_like", "eq", "euler_gamma",
    "expit", "extract_diag", "floor_div", "ge", "gt", "inf", "int_div", "invlogit", "invprobit",
    "kronecker", "largest", "le", "log1pexp", "lt", "matrix_inverse", "mul", "nan", "neg", "neq",
    "newaxis", "or_", "pi", "pow", "probit", "psi", "round_half_to_even", "second", "sgn",
    "shape_padaxis", "smallest", "sqr", "stacklists", "sub", "to_one_hot", "true_div",
    "true_divide", "xor", "zero_grad",
]  # fmt: skip
