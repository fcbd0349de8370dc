"""`observe`: a model in which variables have observations."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ppl.context import modelcontext
from ppl.definition.ancestry import ancestors, descendants, parents
from ppl.definition.core import Definition
from ppl.definition.entries import UNSET, Computed, Entry, Factor, Free, Observed, Random
from ppl.definition.rewrites import Change, copied, written_entry
from ppl.definition.variables import aligned, as_observations, warn_of_missing_values
from ppl.definition.weights import as_weights, warn_if_unscaled
from ppl.distributions.compound.maps import Mapped, NoDensityError, derive
from ppl.distributions.compound.running import RunningSum
from ppl.distributions.constraints import constrained
from ppl.distributions.domains import Component
from ppl.distributions.leaves import Rewriter, distribution_of, random_leaves, random_variable
from ppl.distributions.shapes import fits, now
from ppl.errors import about
from ppl.model.core import Model
from ppl_core import ops
from ppl_core.graph import walk
from ppl_core.graph.node import FLOAT, Node, Shape, ShapeError
from ppl_core.ops.axes import LABEL


def _undone(derived: Node, noise: Node, value: Node) -> Node | None:
    """Return the value of `noise` at which `derived` has `value`, if there is only one."""
    while derived is not noise:
        step = distribution_of(derived)
        if isinstance(step, Mapped) and step.kind != "abs":
            value = step.step.inverse(value, step.params["c"])
        elif isinstance(step, RunningSum):
            axis = value.ndim + step.axis
            length = value.shape[axis]
            value = value - ops.embed(ops.slice_axis(value, axis, 0, length - 1), axis, 1, length)
        else:
            return None
        derived = step.params["source"]
    return value


def _check_masses(derived: Node, noise: Node) -> None:
    """Refuse point masses that a density would overlook, since unknowns place or cause them."""
    while derived is not noise:
        step = distribution_of(derived)
        (derived,) = [
            x for k, x in step.params.items() if isinstance(step.parameters[k], Component)
        ]
        operands = [x for x in step.params.values() if x is not derived and random_leaves([x])]
        if step.has_point_mass and any(x.dtype == FLOAT for x in operands):
            raise NoDensityError("it has a point mass whose place depends on an unknown")
        is_product = isinstance(step, Mapped) and step.kind == "scale"
        if is_product and any(x.op is ops.to_float for x in operands):
            raise NoDensityError("a discrete factor may be 0, which gives it a point mass")


def _unnamed_leaves(entry: Entry) -> list[Node]:
    """List the `.dist()` leaves in a variable's own expression or parameters."""
    if isinstance(entry, Random):
        tensors = list(entry.distribution.params.values())
    else:
        tensors = list(entry.node.inputs) if isinstance(entry, Computed | Factor) else []
    leaves = [x for x in random_leaves(tensors) if x.name is None]
    for leaf in leaves:
        inner = random_leaves(distribution_of(leaf).params.values())
        leaves += [x for x in inner if x.name is None]
    return leaves


def _derivation(model: Model, expression: Node) -> tuple[Node, Node, Node]:
    """Find the random value that an expression is a function of, with all others held fixed.

    Return it, a `.dist()` like it, and a `.dist()` like the expression that is built on that one.
    """
    leaves = random_leaves([expression])
    candidates = [x for x in leaves if x.name is None][:1]
    if not candidates:
        # What another of them depends on must stay fixed.
        held = ancestors(model, [k for x in leaves for k in parents(model).get(str(x.name), ())])
        free = [e for e in reversed(model.written.values()) if isinstance(e, Free)]
        candidates = [e.node for e in free if e.node in leaves and e.name not in held]
    reasons = []
    for leaf in candidates:
        noise = random_variable(distribution_of(leaf))

        def visit(new: Node, old: Node, leaf: Node = leaf, noise: Node = noise) -> Node:
            if old is leaf:
                return noise
            return new.inputs[0] if new.op is LABEL and new is not old else new

        try:
            derived = derive(walk.rebuild([expression], visit)[0], ())
            _check_masses(derived, noise)
            return leaf, noise, derived
        except NoDensityError as reason:
            reasons.append(str(reason))
    lack = "it uses none on which its other inputs do not depend"
    raise NoDensityError(
        f"a Deterministic can be observed only if its density follows from that of one unobserved "
        f"random variable, but {reasons[0] if reasons else lack}: "
        "observe a variable that adds noise to it, such as a `Normal` around it"
    )


def _made_random(model: Model, entry: Computed, shape: Shape) -> Model:
    """Make a deterministic a random variable, and what it was a function of a function of it."""
    leaf, noise, derived = _derivation(model, entry.expression)
    source = model.written[leaf.name] if leaf.name else None
    is_resized = now(shape) != now(entry.node.shape)
    if isinstance(source, Free):
        if is_resized:
            own = now(entry.node.shape)
            raise ShapeError(f"it has shape {own}, but its observations have shape {now(shape)}")
        if source.distribution.constraint is not None:
            raise NoDensityError(f"its density would not respect the transform of {source.name!r}")
        users = {k for k, used in parents(model).items() if source.name in used}
    else:
        users = {k for k, other in model.written.items() if leaf in _unnamed_leaves(other)}
    users.discard(entry.name)
    solved = None if is_resized else _undone(derived, noise, entry.node)
    # Unless it can be solved for, the source goes, with the deterministics on the way from it.
    way = (users | descendants(model, users)) & (ancestors(model, [entry.name]) - {entry.name})
    reached = users | {k for k, used in parents(model).items() if not way.isdisjoint(used)}
    if solved is None and (others := sorted(reached - way - {entry.name})):
        what = repr(leaf.name) if source else "the `.dist()` in it"
        raise NoDensityError(f"its observations do not decide {what}, which {others[0]!r} needs")

    def as_random(old: Entry, _: Definition, rewrite: Rewriter) -> Entry:
        node = random_variable(distribution_of(derived).rewritten(rewrite), old.name)
        return Free(name=old.name, node=node, dims=old.dims, origin=old.origin)

    def as_solved(old: Entry, new: Definition, rewrite: Rewriter) -> Entry:
        assert solved is not None
        value = rewrite.replacements[leaf] = rewrite(solved)
        if old is not source:
            return copied(old, new, rewrite)
        node = ops.label(value, old.name)
        return Computed(
            name=old.name, node=node, expression=value, dims=old.dims, origin=old.origin
        )

    changes = {entry.name: Change(as_random, [derived], cuts_parents=True)}
    if solved is not None:
        changes |= dict.fromkeys([source.name] if source else users, Change(as_solved, [solved]))
    new = model.rewritten(changes)
    if solved is None:
        new.written = {k: e for k, e in new.written.items() if k not in way and k != leaf.name}
        new.changed()
    return new


def _weights(model: Model, name: str, given: Mapping[str, Any]) -> Node | None:
    """A variable that had weights keeps them, as it does its predictors."""
    entry = model.written[name]
    assert isinstance(entry, Random)
    if name not in given:
        return entry.weights if isinstance(entry, Observed) else None
    ndim = entry.node.ndim - entry.distribution.event_ndim
    with about(name):
        return as_weights(given[name], ndim, entry.dims, model.labels_of(entry.dims))


def _observation(value: Node, weights: Node | None) -> Change:
    def make(entry: Entry, model: Definition, rewrite: Rewriter) -> Entry:
        own = copied(entry, model, rewrite)
        assert isinstance(own, Random)
        distribution = constrained(own.distribution, UNSET, None)
        observations, dims = rewrite(value), entry.dims
        if now(observations.shape) != now(distribution.shape):
            batch = observations.shape[: observations.ndim - distribution.event_ndim]
            if fits(distribution.implied_shape(), batch):
                distribution, dims = distribution.replace(batch_shape=batch), None
        made = Observed(
            name=entry.name,
            node=random_variable(distribution, entry.name),
            dims=dims,
            origin=entry.origin,
            default_transform=own.default_transform,
            extra_transform=own.extra_transform,
            observations=observations,
            weights=None if weights is None else rewrite(weights),
        )
        model.checker.check(made)
        warn_of_missing_values(made)
        warn_if_unscaled(made)
        return made

    return Change(make, [value] if weights is None else [value, weights])


def observe(
    model: Model,
    vars_to_observations: Mapping[Any, Any],
    *,
    weights: Mapping[Any, Any] | None = None,
) -> Model:
    """Return a model in which random variables or deterministics have these observations.

    A deterministic must be an elementwise function, or a running sum, of one random value.
    `weights` gives some of those variables the weights of their rows, or None to have none.
    """
    model = modelcontext(model)
    if not isinstance(weights, Mapping | None):
        raise TypeError('`weights` must be a dict by variable, as in `weights={"y": counts}`')
    given = {written_entry(model, key).name: x for key, x in (weights or {}).items()}
    values = {}
    for key, value in vars_to_observations.items():
        entry = written_entry(model, key)
        with about(entry.name):
            if not isinstance(entry, Random | Computed):
                raise TypeError("only a random variable or a Deterministic can be observed")
            value = aligned(model, entry.name, value, entry.dims, is_sample=True)
            values[entry.name] = as_observations(value)
    if others := sorted(given.keys() - values.keys()):
        raise ValueError(f"`weights` has {others}, which get no observations here")
    changes = {
        name: _observation(x, _weights(model, name, given))
        for name, x in values.items()
        if isinstance(model.written[name], Random)
    }
    model = model.rewritten(changes)
    for name in [name for name in model.written if name in values and name not in changes]:
        entry = model.written[name]
        assert isinstance(entry, Computed)
        with about(name):
            model = _made_random(model, entry, values[name].shape)
        model = model.rewritten({name: _observation(values[name], _weights(model, name, given))})
    return model
