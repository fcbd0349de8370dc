"""Initial value problems, solved inside a kernel with one system in each lane.

`problem` takes a right-hand side on tensors apart into `equations` on scalars, and a `timeline` of
pieces on which those are smooth. `primitives` has the ops that solve them, by the `sweeps`.
"""
