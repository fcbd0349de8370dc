"""Steps that NumPy and SciPy take on data, before a kernel runs."""

from __future__ import annotations

from typing import Any

from ppl_core.graph.node import Op


class DataOp(Op):
    """It has no gradient and no C, and a process knows it only once its module is imported."""

    def __reduce__(self) -> Any:
        return _defined_beside, (self.numpy, self.name)  # Unpickling then imports that module.


def _defined_beside(_: object, name: str) -> Op:
    return Op.table[name]
