"""A PyMC model as a ppl model: its dimensions, data, variables and potentials."""

from __future__ import annotations

import functools
from typing import Any

from pytensor.compile import SharedVariable
from pytensor.graph import ancestors

from ppl.bridge import callbacks, families, linalg, nested, scalars, sparse, tensors, transforms
from ppl.bridge.axes import lean, padded, rearranged
from ppl.bridge.foreign import Formulas
from ppl.bridge.graphs import Translator, name_of
from ppl.bridge.steps import refuse_own_steps
from ppl.definition.data import Data
from ppl.definition.entries import UNSET, Computed, Dims, Factor, Free, Observed
from ppl.distributions.base import Distribution
from ppl.distributions.constraints import constrained
from ppl.distributions.leaves import distribution_of, is_random, known_value, random_variable
from ppl.distributions.shapes import fits, now
from ppl.errors import about
from ppl.model.core import Model
from ppl_core import ops
from ppl_core.graph.node import FLOAT, Node
from ppl_core.ops.axes import REARRANGE
from ppl_core.tensor.convert import as_dtype

ROWS = scalars.ROWS | tensors.ROWS | linalg.ROWS | sparse.ROWS | nested.ROWS | families.ROWS
_REFUSED = {
    "MinibatchOp": "a `Minibatch` makes its density random",
}


class Translation:
    """Defines each variable as the translator reaches it, which is after all that it uses."""

    def __init__(self, source: Any) -> None:
        self.source, self.model = source, Model(source.prefix, model=None)
        self.joint: dict[str, str] = {}
        """From a variable that is drawn together with others to the one that has their density."""
        self.restricted: set[str] = set()
        """Variables that a transform restricts on their own scale, and in PyMC on another."""
        self._translate = translate = Translator(ROWS, callbacks.call)
        _refuse_what_has_no_density(source)
        translate.observations = {rv: source.rvs_to_values[rv] for rv in source.observed_RVs}
        self._add_dimensions()
        for define, variables in [
            (self._add_data, source.data_vars),
            (self._add_deterministic, source.deterministics),
            (self._add_random, source.basic_RVs),
        ]:
            translate.named.update({x: functools.partial(define, x) for x in variables})
        potentials = set(source.potentials)
        for name, x in source.named_vars.items():
            with about(name):
                node = translate(x)
                if x in potentials:
                    term = ops.label(ops.as_float(node), name)
                    self.model.add(Factor(name=name, node=term, dims=self._dims(name, term)))

    def _add_dimensions(self) -> None:
        """Those that take their length from a variable are added with it."""
        for name, length in self.source.dim_lengths.items():
            labels = self.source.coords[name]
            if labels is not None:
                self.model.add_coord(name, labels)
            elif length.owner is None:
                self.model.add_coord(name, length=self._translate(length))
            if isinstance(length, SharedVariable):
                self._translate.known[length] = self.model.dimensions[name].extent

    def _dims(self, name: str, node: Node) -> Dims | None:
        """PyMC does not hold a variable to its dims. An axis of another length gets no name."""
        dims, known = self.source.named_vars_to_dims.get(name), self.model.dimensions
        if dims is None:
            return None
        for dim, extent in zip(dims, node.shape, strict=True):
            if dim is not None and dim not in known:  # PyMC has made it, so it is no typo.
                self.model.add_coord(dim, length=extent)
        return tuple(
            None if dim in dims[:axis] or (dim in known and known[dim].length != length) else dim
            for axis, (dim, length) in enumerate(zip(dims, now(node.shape), strict=True))
        )

    def _add_data(self, x: Any, value: Any) -> Any:
        if not isinstance(value, Node):
            return value
        return Data(x.name, value, dims=self._dims(x.name, value), model=self.model)

    def _add_deterministic(self, x: Any, expression: Node) -> Node:
        node, dims = ops.label(expression, x.name), self._dims(x.name, expression)
        self.model.add(Computed(name=x.name, node=node, expression=expression, dims=dims))
        return node

    def _distribution(self, rv: Any, node: Node | None) -> Distribution:
        together = drawn_with(self.source, rv)
        if together[1:]:
            if together[-1] in self.source.free_RVs and any("int" in x.dtype for x in together):
                raise NotImplementedError("several discrete unknowns have one density")
            self.joint[rv.name] = together[-1].name
            earlier = [self._translate(x) for x in together[: together.index(rv)]]
            return distribution_of(Formulas(self._translate, together).after(earlier))
        if node is not None and node.op is ops.to_float:  # counts, censored at an infinity
            node = node.inputs[0]
        if node is not None and node.op is REARRANGE:
            node = _transposed(node.inputs[0], node.attr)
        if node is None or not is_random(node) or node.name is not None:
            node = Formulas(self._translate, [rv]).alone()
        return distribution_of(node)

    def _add_random(self, rv: Any, node: Node | None) -> Node:
        name, source = rv.name, self.source
        with about(name):
            distribution = self._distribution(rv, node)
            entry: Free | Observed
            if rv not in self._translate.observations:
                entry = self._free(rv, distribution)
            else:
                entry = _observed(name, distribution, self._translate(source.rvs_to_values[rv]))
            entry.dims = self._dims(name, entry.node)
            self.model.add(entry)
        return ops.cast(entry.node, as_dtype(rv.dtype))

    def _free(self, rv: Any, distribution: Distribution) -> Free:
        """Points keep PyMC's value variable, while the sampler moves in ppl's coordinates."""
        given, initval = self.source.rvs_to_transforms[rv], self.source.rvs_to_initial_values[rv]
        transform = given and transforms.translated(given, rv, self._translate)
        constraint = transforms.constraint_of(transform, distribution)
        is_same = transforms.is_same(transform, constraint.transform(distribution), distribution)
        if not is_same and constraint.extra not in (None, transform):
            self.restricted.add(rv.name)
        distribution = constrained(distribution, constraint.default, constraint.extra)
        return Free(
            name=rv.name,
            node=random_variable(distribution, rv.name),
            default_transform=constraint.default,
            extra_transform=constraint.extra,
            value_transform=UNSET if is_same else transform,
            initval=self._translate(initval) if hasattr(initval, "owner") else initval,
        )


def drawn_with(source: Any, rv: Any) -> list[Any]:
    """List the model's variables that have the same op as `rv`, the observed ones last.

    The last gets the density of all. ppl would leave out that of an unknown with no children.
    """
    together = [x for x in rv.owner.outputs if x in source.rvs_to_values]
    return sorted(together, key=lambda x: x in source.observed_RVs)


def _refuse_what_has_no_density(source: Any) -> None:
    graph = ancestors([*source.basic_RVs, *source.potentials, *source.rvs_to_values.values()])
    for kind in {kind for x in graph if x.owner for kind in type(x.owner.op).__mro__}:
        if reason := _REFUSED.get(name_of(kind) or ""):
            raise NotImplementedError(reason)
    # Only that step knows the prior of such a variable, whose `logp` is a placeholder.
    refuse_own_steps([rv for rv in source.free_RVs if as_dtype(rv.dtype) == FLOAT])


def _transposed(rv: Node, order: tuple[int | None, ...]) -> Node | None:
    """Move the batch axes of a distribution, as `pymc.dims` does, unless it has components."""
    distribution = distribution_of(rv) if is_random(rv) else None
    if distribution is None or any(is_random(x) and not x.name for x in distribution.operands):
        return None
    ndim = len(distribution.batch_shape)
    if order[ndim:] != tuple(range(ndim, rv.ndim)) or None in order:
        return None
    params = {}
    for name, x in distribution.params.items():
        core = distribution.core_ndim(name)
        moved = rearranged(padded(x, ndim + core), [*order[:ndim], *range(ndim, ndim + core)])
        params[name] = lean(moved, core)
    batch = rearranged(rv, order).shape[:ndim]
    return random_variable(distribution.replace(params=params, batch_shape=batch))


def _observed(name: str, distribution: Distribution, observations: Node) -> Observed:
    if known_value(observations) is None:
        raise NotImplementedError("its observations depend on a parameter")
    own = distribution.shape
    if now(observations.shape) != now(own) and fits(observations.shape, own):
        observations = ops.broadcast_to(observations, own)
    return Observed(name=name, node=random_variable(distribution, name), observations=observations)
