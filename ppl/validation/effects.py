"""Effects that only held-out rows use. A refit has them from their prior, as often as wanted."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ppl.definition import imputation
from ppl.definition.entries import Free
from ppl.discrete.dependence import Whole, dependence
from ppl.latents.missing import exact_draw
from ppl.latents.noise import Noise
from ppl.lowering.terms import term_of
from ppl.model.core import Model
from ppl.sampling.replay import OverDraws, Stacks
from ppl.validation.folds import Fold
from ppl.validation.rows import Table
from ppl.validation.scores import ByRows
from ppl_core.graph.node import FLOAT, Node
from ppl_core.graph.variables import variable


class _Quantiles(Noise):
    """Each number is monotone in one uniform one, so that strata of those are strata of these."""

    def __init__(self) -> None:
        super().__init__()
        self.normals: set[Node] = set()

    def uniform(self, shape: Sequence[int]) -> Node:
        self.leaves.append(variable(f"noise {len(self.leaves)}", tuple(shape)))
        return self.leaves[-1]

    def normal(self, shape: Sequence[int]) -> Node:
        self.normals.add(leaf := self.uniform(shape))
        return leaf


class Effects:
    def __init__(self, model: Model, table: Table, scorer: ByRows) -> None:
        self._rewrite, self._table = scorer.rewrite, table
        scored = {x.part.name for x in table.variables}
        terms = {
            name: self._rewrite(term_of(model.entries[name]))
            for name in model.lowered.terms
            if name not in scored
        }
        self._links: dict[Free, tuple[np.ndarray, list[Any]]] = {}
        for entry in model.of_kind(Free):
            distribution, leaf = entry.distribution, self._rewrite(entry.node)
            if leaf.dtype != FLOAT or distribution.constraint or not distribution.batch_shape:
                continue
            others = [x for name, x in terms.items() if name != entry.name]
            links = dependence([*scorer.terms, *others], leaf)
            if not any(isinstance(x, Whole) for x in links.values()):
                is_free = np.ones(leaf.static_size, bool)
                for term in set(others) & links.keys():
                    is_free &= links[term].sum(0) == 0  # type: ignore[union-attr]
                self._links[entry] = is_free, [links.get(x) for x in scorer.terms]

    def _unused(self, fold: Fold) -> Iterator[tuple[Free, np.ndarray]]:
        """Go through the variables, each with its events that only this fold's scores need."""
        flags = np.stack([~fold.is_held, fold.is_scored], 1).astype(float)
        for entry, (is_free, links) in self._links.items():
            uses = np.zeros((len(is_free), 2))
            for (_, own), x in zip(self._table.split(flags), links, strict=True):
                uses += 0 if x is None else x.T @ own
            shape = (
                *self._rewrite(entry.node).static_shape[: len(entry.distribution.batch_shape)],
                -1,
            )
            is_unused = (is_free & (uses[:, 0] == 0)).reshape(shape).all(-1)
            if (mask := is_unused & uses[:, 1].reshape(shape).any(-1)).any():
                yield entry, mask

    def redrawn(
        self, draws: Stacks, fold: Fold, times: int, rng: np.random.Generator
    ) -> Stacks | None:
        """Repeat each draw, with such effects drawn anew from as many strata, if there are any."""
        from scipy.special import ndtri

        noise, values, masks = _Quantiles(), [], {}
        for entry, mask in self._unused(fold):
            cases = imputation.cases(entry.distribution.rewritten(self._rewrite), mask)
            if (value := exact_draw(cases, cases.shape, noise)) is not None:  # type: ignore[arg-type]
                values.append(value)
                masks[entry.name] = mask
        if not masks:
            return None
        repeated = {name: np.repeat(x, times, 0) for name, x in draws.items()}
        count, uniforms = len(next(iter(draws.values()))), {}
        for leaf in noise.leaves:
            shape = (count, times, leaf.static_size)
            strata = rng.permuted(np.broadcast_to(np.arange(times)[:, None], shape), axis=1)
            numbers = (strata + rng.uniform(1e-12, 1 - 1e-12, shape)) / times
            numbers = ndtri(numbers) if leaf in noise.normals else numbers
            uniforms[str(leaf.name)] = numbers.reshape(count * times, *leaf.static_shape)
        arrays = OverDraws(values)(repeated | uniforms)
        for (name, mask), array in zip(masks.items(), arrays, strict=True):
            repeated[name][:, mask] = array
        return repeated
