"""Replacing the rows of a sum of squared affine terms by those of their R factor.

Rows that pick the same coefficients form a cell. Columns whose coefficient differs between cells
are local, and keep one row per cell each; the others share one triangle.

Several splines make too many cells. But what their rows pick is a table of data times a vector, so
that vector can be shared instead, with a block of columns that is never held whole.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from ppl_core import ops
from ppl_core.graph.node import FLOAT, INT, Node
from ppl_core.ops.shape import BROADCAST
from ppl_core.rewrite.engine import Rewriter
from ppl_core.staging import groups, triangles, vector_squares
from ppl_core.staging.affine import Analysis, Factor, NotAffineError, Part, flat
from ppl_core.staging.magnitudes import Magnitudes
from ppl_core.staging.peek import Peek, on_host
from ppl_core.staging.terms import Term

MIN_ROWS = 24
MAX_LOCAL_COLUMNS = 8
MAX_OPENED_COLUMNS = 400
"""Factorising more would take as long as a fit does on all the rows."""


def reduce_squares(
    terms: Sequence[Term], peek: Peek, rewrite: Rewriter, magnitudes: Magnitudes
) -> list[Term]:
    return [new for term in terms for new in _reduced(term, peek, rewrite, magnitudes)]


def _reduced(term: Term, peek: Peek, rewrite: Rewriter, magnitudes: Magnitudes) -> list[Term]:
    body = term.body
    is_square = body.op is ops.multiply and body.inputs[0] is body.inputs[1]
    if is_square and not body.is_data and body.static_size >= MIN_ROWS:
        with contextlib.suppress(NotAffineError):
            return _Squares(term, peek, rewrite, magnitudes).terms()
        with contextlib.suppress(NotAffineError):
            return [vector_squares.on_fewer_rows(term)]
        with contextlib.suppress(NotAffineError):
            return _Squares(term, peek, rewrite, magnitudes, opens_products=True).terms()
    return [term]


def _is_in_range(part: Part, magnitudes: Magnitudes) -> bool:
    """Whether its data can be squared, and its coefficients multiplied apart from that data."""
    data, unknowns = [part.column], [factor.source for factor in part.factors]
    if part.product:
        data, unknowns = [*data, part.product.matrix], [*unknowns, part.product.vector]
    return magnitudes.fit(*data, *data) and (len(unknowns) < 2 or magnitudes.fit(*unknowns))


def _shared_index(positions: np.ndarray) -> tuple[int, ...]:
    return () if np.ptp(positions) else (int(positions[0]),)


def _shared_sign(values: np.ndarray) -> float | None:
    return float(np.sign(values.sum())) if (values >= 0).all() or (values <= 0).all() else None


def _sums_among(parts: Sequence[Part]) -> list[tuple[Node, list[Part]]]:
    """Gather the parts that pick different rows of one product, each lot with its matrix."""
    found: dict[tuple[Node, Node, tuple[Factor, ...]], list[Part]] = {}
    for part in parts:
        if part.product:
            matrix, vector, _ = part.product
            found.setdefault((matrix, vector, part.factors), []).append(part)
    return [(key[0], alike) for key, alike in found.items() if alike[1:]]


class _Squares:
    def __init__(
        self,
        term: Term,
        peek: Peek,
        rewrite: Rewriter,
        magnitudes: Magnitudes,
        opens_products: bool = False,
    ) -> None:
        self.term, self.peek, self.rewrite = term, peek, rewrite
        self.rows = term.body.static_size
        parts = Analysis(self.rows, opens_products).parts(term.body.inputs[0])
        if opens_products and not _sums_among(parts):
            raise NotAffineError
        if not all(_is_in_range(part, magnitudes) for part in parts):
            raise NotAffineError
        parts = [self._with_fixed_factors(part.moved(self._per_row)) for part in parts]
        self.part_count = len(parts)
        self.sums: dict[Part, list[Node]] = {}
        """For the part that stands for some with one vector, the operands of their block."""
        for matrix, alike in _sums_among(parts) if opens_products else ():
            whole = alike[0]._replace(column=self._per_row(ops.as_float(1.0)))
            pairs = [(part.product.position, part.column) for part in alike if part.product]
            self.sums[whole] = [matrix, *itertools.chain(*pairs)]
            parts = [*[part for part in parts if part not in alike], whole]
        self.local = [part for part in parts if any(f.position is not None for f in part.factors)]
        self.shared = [part for part in parts if all(f.position is None for f in part.factors)]
        self.width = sum(
            part.product.matrix.static_shape[1] if part.product else 1 for part in parts
        )
        if len(self.local) > MAX_LOCAL_COLUMNS or any(part.product for part in self.local):
            raise NotAffineError

    def _per_row(self, data: Node) -> Node:
        return self.rewrite([flat(ops.broadcast_to(data, self.term.body.shape))])[0]

    def _with_fixed_factors(self, part: Part) -> Part:
        def fixed(factor: Factor) -> Factor:
            index = factor.position is not None and self.peek.ask(_shared_index, factor.position)
            return Factor(ops.take_at(factor.source, *index)) if index else factor

        return part._replace(factors=tuple(map(fixed, part.factors)))

    def _weights(self) -> tuple[Node, Node]:
        """Split the weight into what goes under the root and what stays outside it."""
        weight = self.term.weight
        if not weight.shape:
            return ops.as_float(1.0), weight
        if (sign := self.peek.ask(_shared_sign, weight)) is None:
            raise NotAffineError
        return self._per_row(weight), ops.as_float(sign)

    def _block(self, part: Part) -> Node:
        if not part.product:
            return part.column
        matrix = ops.gather(part.product.matrix, [part.product.position])
        if part.column.op is not BROADCAST:
            matrix *= ops.insert_axes(part.column, 1)
        return self.rewrite([matrix])[0]

    def _shared_coefficients(self) -> Node:
        pieces = []
        for part in self.shared:
            vector = ops.broadcast_to(1.0, [1])
            if part.product:
                vector = part.product.vector
                if part.column.op is BROADCAST:  # Spares a scaled copy of the matrix.
                    vector *= part.column.inputs[0]
            pieces.append(functools.reduce(ops.multiply, [f.source for f in part.factors], vector))
        return ops.concatenate(pieces)

    def _pays(self, height: int) -> bool:
        if not self.sums:
            return triangles.pays(height, self.width, self.rows)
        is_less = height * self.width <= self.rows * self.part_count
        return is_less and self.width <= MAX_OPENED_COLUMNS

    def _factorised(self, how: Callable[..., np.ndarray], first: list[Node], height: int) -> Node:
        blocks = [[x] for x in first]
        blocks += [self.sums.get(part) or [self._block(part)] for part in self.local + self.shared]
        how = functools.partial(triangles.with_sums, how, [len(block) for block in blocks])
        return on_host(how, [x for block in blocks for x in block], [height, self.width], FLOAT)

    def terms(self) -> list[Term]:
        local, width = len(self.local), self.width
        inside, outside = self._weights()
        indices = [
            f.position for part in self.local for f in part.factors if f.position is not None
        ]
        indices = list(dict.fromkeys(indices))
        count = 0
        if local:
            number = triangles.small_cells if self.sums else groups.row_numbers
            cells = on_host(number, indices, [self.rows], INT)
            count = self.peek.count(cells)
        height = local * count + width - local
        if not self._pays(height):
            raise NotAffineError

        residuals = []
        if local:
            factorise = functools.partial(triangles.triangles_by_cell, local)
            r = self._factorised(factorise, [cells, inside], height)
            residuals = self._local_residuals(
                r, on_host(groups.one_row_of_each, [cells], [count], INT)
            )
        else:
            r = self._factorised(triangles.triangle, [inside], height)
        if self.shared:
            residuals.append(self._shared_part(ops.slice_axis(r, 0, local * count, width - local)))
        return [Term(x * x, outside, self.term.scale) for x in residuals]

    def _shared_part(self, rows: Node) -> Node:
        local = len(self.local)
        columns = ops.slice_axis(rows, 1, local, self.width - local)
        return ops.matmul(columns, self._shared_coefficients())

    def _local_residuals(self, r: Node, example_rows: Node) -> list[Node]:
        def per_cell(factor: Factor) -> Node:
            if factor.position is None:
                return factor.source
            return ops.gather(factor.source, [ops.gather(factor.position, [example_rows])])

        (count,) = example_rows.static_shape
        coefficients = [
            functools.reduce(ops.multiply, map(per_cell, part.factors)) for part in self.local
        ]
        residuals = []
        for j in range(len(self.local)):
            rows = ops.slice_axis(r, 0, j * count, count)
            pieces = [ops.take_at(rows, k, 1) * c for k, c in enumerate(coefficients) if k >= j]
            if self.shared:
                pieces.append(self._shared_part(rows))
            residuals.append(functools.reduce(ops.add, pieces))
        return residuals
