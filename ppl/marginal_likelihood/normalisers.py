"""Where a model's density does not integrate to one over its priors, and by how much."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ppl.definition.ancestry import ancestors
from ppl.definition.entries import Factor, Free, Given, Observed, Random
from ppl.definition.weights import weights_of
from ppl.distributions import CustomDist
from ppl.distributions.constraints import region_of
from ppl.distributions.leaves import distribution_of, known_value
from ppl.distributions.multivariate.covariance import LKJCholeskyCov
from ppl.distributions.multivariate.neighbours import factorise
from ppl.distributions.multivariate.spatial import CAR, ICAR
from ppl.distributions.regions import Region
from ppl.distributions.shapes import now
from ppl.errors import about
from ppl.lowering.debugging import members
from ppl.model.core import Model
from ppl.model.parts import model_from

_ROLES = ("likelihood", "prior")
_SPARSE_PROCESS = "marginalapprox_loglik_"


def _constant_of(entry: Random) -> float:
    """Return what the density of an areal family leaves out, as PyMC's does, over all cases."""
    if not isinstance(member := entry.distribution, CAR | ICAR):
        return 0.0
    areas, shape = member.areas, np.array(now(member.batch_shape), int)
    weights = weights_of(entry, tuple(shape)) if isinstance(entry, Observed) else np.ones(shape)
    cases, count = weights.sum(), areas.count
    if isinstance(member, CAR):
        return cases * 0.5 * (np.log(areas.degrees).sum() - count * math.log(math.tau))
    pivots = factorise(areas.precision(1.0).tocsr()[1:, 1:]).U.diagonal()
    each = 0.5 * (np.log(pivots).sum() - (count - 1) * math.log(math.tau)) + math.log(count)
    sigma = known_value(member.params["sigma"])
    logs = 0.0 if sigma is None else (weights * np.log(sigma)).sum()
    return cases * each - (count - 1) * logs


def omitted_constant(model: Model) -> float:
    """Return what must be added to the log density for each family's to be a whole one."""
    total = 0.0
    for entry in model.of_kind(Random):
        own, *parts = members(entry.distribution)
        with about(entry.name, entry.origin):
            if any(isinstance(part, CAR | ICAR) for part in parts):
                raise NotImplementedError(
                    "the constant of a CAR inside another family is not known"
                )
            if isinstance(own, ICAR) and own.areas.islands > 1:
                raise ValueError("an ICAR on separate parts has no finite mass")
        total += _constant_of(entry)
    return float(total)


def prior_potentials(model: Model, roles: Any) -> list[str]:
    """Name the potentials that belong to the prior. Only the user can tell, beside other data."""
    names = [entry.name for entry in model.of_kind(Factor)]
    if isinstance(roles, Mapping):
        given = {entry.name: roles[key] for key in roles for entry in model.of_kind(Factor, [key])}
    else:
        given = {} if roles is None else dict.fromkeys([*names, ""], roles)
    for role in given.values():
        if not isinstance(role, str) or role not in _ROLES:
            raise ValueError(
                f'a potential is part of the "likelihood" or the "prior", not {role!r}'
            )
    unknown = [name for name in names if name not in given and _SPARSE_PROCESS not in name]
    if unknown and (len(names) > 1 or model.of_kind(Observed)):
        raise ValueError(
            f"the evidence depends on whether the potentials {unknown} are part of the likelihood, "
            'or of the prior, which is then normalised: pass `potentials="likelihood"`, '
            '`potentials="prior"`, or a dict of those by name'
        )
    return [name for name in names if given.get(name) == "prior"]


def is_users(entry: Free) -> bool:
    """Whether a user wrote its density, which need not integrate to one."""
    return any(
        "logp" in x.functions
        if isinstance(x, CustomDist)
        else not type(x).__module__.startswith("ppl.")
        for x in members(entry.distribution)
    )


def _is_cut(entry: Free) -> bool:
    """Whether its values are kept to a part of its family's support."""
    distribution = entry.distribution
    if isinstance(distribution, LKJCholeskyCov):
        scales = distribution_of(distribution.params["sd_dist"]).region()
        if scales is None or not Region.between(0.0, None).covers(scales):
            return True
    if distribution.constraint is None:
        return False
    transform = distribution.constraint.transform(distribution)
    support, reach = distribution.region(), region_of(transform, distribution)
    return support is None or reach is None or not reach.covers(support)


def cut_priors(model: Model) -> list[str]:
    return [entry.name for entry in model.of_kind(Free) if _is_cut(entry)]


def prior_model(model: Model, names: Collection[str]) -> Model:
    """Return the part of a model whose mass is that of its prior, if only `names` spoil that."""
    needed = ancestors(model, names)
    for name in needed:
        if name not in model.written or isinstance(model.written[name], Observed):
            raise NotImplementedError(
                f"the prior of {sorted(names)} is not normalised, and involves the observed or "
                f"missing values {name!r}: write its bounds with `Truncated`"
            )
    return model_from(
        model, [x for x in model.written.values() if x.name in needed or isinstance(x, Given)]
    )
