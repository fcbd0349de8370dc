"""What ArviZ's cross-validation needs of a model: densities at other points, and refits.

ArviZ builds these itself only for PyMC's models. Each adapter takes the arguments of one of its
functions by name, and replaces a ppl model among them by the pieces that the function also accepts.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ppl.context import model_to_read
from ppl.definition import imputation
from ppl.definition.counted import counted
from ppl.definition.entries import Free, Observed
from ppl.distributions.forward import ForwardSampler
from ppl.distributions.leaves import Rewriter
from ppl.model.core import Model
from ppl.prediction import likelihood
from ppl.prediction.chunks import run_in_chunks
from ppl.prediction.draws import Draws
from ppl.prediction.evaluation import evaluate_draws
from ppl.prediction.pointwise import compute_log_likelihood
from ppl.results import container
from ppl.sampling.sample import sample
from ppl.validation.refits import without
from ppl_core import ops
from ppl_core.graph.node import Node
from ppl_core.tensor import ravel

Arguments = dict[str, Any]


def _scored(model: Model, var_name: str | None) -> Observed:
    entries = likelihood.scored(model, None if var_name is None else [var_name])
    if len(entries) > 1:
        raise ValueError(f"say which of {[e.name for e in entries]} to leave out, in `var_name=`")
    return entries[0]


def _scores(draws: Any, model: Model, name: str) -> Any:
    options = {"var_names": [name], "extend_inferencedata": False, "progressbar": False}
    return compute_log_likelihood(draws, model=model, **options)[name]  # type: ignore[arg-type]


def _with_scores(fit: Any, model: Model, name: str) -> Any:
    """Return the fit, or a copy of it that has the log-likelihood as ArviZ needs it."""
    stored = container.group_of(fit, "log_likelihood")
    is_stored = stored is not None and name in stored
    scores = stored[name] if is_stored else _scores(fit, model, name)
    # Rows among missing values have several labels, and ArviZ cannot stack those.
    extra = [key for key in scores.indexes if key not in scores.dims]
    if extra or not is_stored:
        fit = fit.copy()
        container.set_group(fit, "log_likelihood", scores.drop_vars(extra).to_dataset())
    return fit


# Moment matching.


def _unconstrained_draws(fit: Any, model: Model) -> Any:
    import xarray

    free, draws = model.of_kind(Free), Draws(fit)
    if discrete := [entry.name for entry in free if entry.distribution.is_discrete]:
        raise NotImplementedError(
            f"moment matching cannot move the discrete {discrete}: use `ppl.stats.reloo`"
        )

    def forward(entry: Free) -> Node:
        transform = entry.transform
        return transform.forward(entry.node, *entry.transform_inputs) if transform else entry.node

    def build(rewrite: Rewriter) -> dict[str, Node]:
        return {"point": ops.concatenate([ravel(rewrite(forward(entry))) for entry in free])}

    points = evaluate_draws(model, draws, build, "", False)["point"].reshape(*draws.shape, -1)
    coords = {dim: draws.dataset[dim] for dim in draws.dims}
    return xarray.DataArray(points, coords, (*draws.dims, "unconstrained_parameter"))


def _at_points(model: Model, output: Node, points: Any) -> Any:
    """Evaluate a scalar in the value variables, at each of the points."""
    points = points.transpose("chain", "draw", ...)
    rows, given, start = points.values.reshape(-1, points.shape[-1]), {}, 0
    for x in model.value_vars:
        given[x.attr] = rows[:, start : start + x.static_size].reshape(len(rows), *x.static_shape)
        start += x.static_size
    values = run_in_chunks(ForwardSampler([output], lambda _: True), ["x"], given, len(rows))["x"]
    template = points.isel({points.dims[-1]: 0}, drop=True)
    return template.copy(data=values.reshape(template.shape))


def _moment_match(function: Callable[..., Any], given: Arguments, model: Model) -> Any:
    entry = _scored(model, given.get("var_name"))
    fit = _with_scores(given["data"], model, entry.name)
    points, log_density = _unconstrained_draws(fit, model), model.logp()
    scores = ravel(likelihood.log_likelihoods(model, [entry], model.lowered.rewrite)[entry.name])
    if given.get("loo_orig") is None:
        import arviz

        given["loo_orig"] = arviz.loo(fit, pointwise=True, var_name=entry.name)
    pieces = {
        "upars": points,
        "log_prob_upars_fn": lambda points: _at_points(model, log_density, points),
        "log_lik_i_upars_fn": lambda points, i: _at_points(model, scores[int(i)], points),
    }
    pieces |= {key: x for key, x in given.items() if x is not None}
    return function(**pieces | {"data": fit, "var_name": entry.name})


def _loo(function: Callable[..., Any], given: Arguments, model: Model) -> Any:
    import arviz

    name = _scored(model, given.get("var_name")).name
    given |= {"data": _with_scores(given["data"], model, name), "var_name": name}
    if not given.pop("moment_match", False):
        return function(**given)
    if not hasattr(arviz, "loo_moment_match"):
        raise NotImplementedError("moment matching needs ArviZ 1.0 or later: use `ppl.stats.reloo`")
    shared = {key: given.get(key) for key in ("data", "var_name", "reff", "pointwise")}
    first = function(**given | {"pointwise": True})
    return _moment_match(arviz.loo_moment_match, shared | {"loo_orig": first}, model)


def _subsample(function: Callable[..., Any], given: Arguments, model: Model) -> Any:
    name = _scored(model, given.get("var_name")).name
    given |= {"data": _with_scores(given["data"], model, name), "var_name": name}

    def at_the_mean(observed: Any, data: Any) -> np.ndarray:
        posterior = getattr(data.posterior, "dataset", data.posterior)
        return _scores(posterior.expand_dims(chain=1, draw=1), model, name).values[0, 0]

    # The other method needs no more than the stored log-likelihood.
    if given.get("method") == "plpd" and given.get("log_lik_fn") is None:
        given |= {"log_lik_fn": at_the_mean, "param_names": None, "log": True}
    return function(**given)


def _approximate(function: Callable[..., Any], given: Arguments, model: Model) -> Any:
    name, fit = _scored(model, given.get("var_name")).name, given["data"]
    if "log_q" not in given:
        if container.group_of(fit, "posterior").attrs.get("method") != "laplace":
            raise ValueError(
                "only the draws of `ppl.fit(method='laplace')` need this correction; Pathfinder's "
                "are resampled by their weights already: use `ppl.stats.loo`"
            )
        stats = container.group_of(fit, "sample_stats")
        given = {"log_p": stats["lp"], "log_q": stats["logq"]} | given
    return function(**given | {"data": _with_scores(fit, model, name), "var_name": name})


# Refits.


class _Refits:
    """The methods of ArviZ's `SamplingWrapper`."""

    model: Model
    idata_orig: Any
    sample_kwargs: dict[str, Any]
    entry: Observed

    def sel_observations(self, idx: Any) -> tuple[Model, np.ndarray]:
        """ArviZ gives positions along one axis, or else the labels or indices of one element."""
        scores = container.group_of(self.idata_orig, "log_likelihood")[self.entry.name]
        scores = scores.isel(chain=0, draw=0, drop=True)
        if self.entry.reported is None and scores.size != counted(self.entry).sum():
            raise NotImplementedError(f"the scores of {self.entry.name!r} are not one for each row")
        places = scores.copy(data=np.arange(scores.size).reshape(scores.shape))
        if isinstance(idx, dict):
            places = places.sel(idx)
        else:
            places = places[tuple(idx) if scores.ndim > 1 else idx]
        written = self.model.written.values()
        (whole,) = [x for x in written if imputation.observed_part(x) is self.entry]
        is_seen, chosen = counted(whole), places.values.ravel()  # type: ignore[arg-type]
        is_out = np.zeros_like(is_seen)
        is_out.flat[np.flatnonzero(is_seen)[chosen]] = True
        return without(self.model, {whole.name: is_out}), chosen

    def sample(self, modified_observed_data: Model) -> Any:
        return sample(model=modified_observed_data, **self.sample_kwargs)

    def get_inference_data(self, fitted_model: Any) -> Any:
        return fitted_model

    def log_likelihood__i(self, excluded_obs: np.ndarray, idata__i: Any) -> Any:
        scores = _scores(container.group_of(idata__i, "posterior"), self.model, self.entry.name)
        if scores.ndim > 3:
            scores = scores.stack(observation=scores.dims[2:])
        return scores[..., excluded_obs]


def sampling_wrapper(
    fit: Any, *, model: Model | None = None, var_name: str | None = None, **sample_kwargs: Any
) -> Any:
    """Make the `SamplingWrapper` by which ArviZ refits a model with some observations missing.

    The other keywords go to `sample`. By default a refit is as long as the fit.
    """
    import arviz

    model = model_to_read(model, check=True)
    entry, sizes = _scored(model, var_name), container.group_of(fit, "posterior").sizes
    options = {"draws": sizes["draw"], "chains": sizes["chain"], "progressbar": False}
    wrapper = type("Refits", (_Refits, arviz.SamplingWrapper), {})(
        model, _with_scores(fit, model, entry.name), sample_kwargs=options | sample_kwargs
    )
    wrapper.entry = entry
    return wrapper


def _refit(function: Callable[..., Any], given: Arguments, model: Model) -> Any:
    """`reloo` takes the fit in the place of its wrapper, and the others beside it."""
    place = "data" if "data" in given else "wrapper"
    options = given.pop("sample_kwargs", None) or {}
    wrapper = sampling_wrapper(given[place], model=model, var_name=given.get("var_name"), **options)
    if "var_name" in inspect.signature(function).parameters:
        given["var_name"] = wrapper.entry.name
    elif given.pop("var_name", None) and given.get("loo_orig") is None:
        import arviz

        given["loo_orig"] = arviz.loo(wrapper.idata_orig, True, wrapper.entry.name)
    return function(**given | {place: wrapper.idata_orig} | {"wrapper": wrapper})


_ADAPTERS = {
    "loo": _loo,
    "loo_moment_match": _moment_match,
    "loo_subsample": _subsample,
    "update_subsample": _subsample,
    "loo_approximate_posterior": _approximate,
    "reloo": _refit,
    "loo_kfold": _refit,
    "lfo_cv": _refit,
}


def taking_models(name: str, function: Any) -> Any:
    """Let ArviZ's function of this name take a ppl model as `model=`, if it has a use for one."""
    if name not in _ADAPTERS:
        return function

    @functools.wraps(function)
    def adapted(*args: Any, **kwargs: Any) -> Any:
        if not isinstance(kwargs.get("model"), Model):
            return function(*args, **kwargs)
        model = kwargs.pop("model")
        named = inspect.signature(function).bind_partial(*args).arguments
        return _ADAPTERS[name](function, dict(**named, **kwargs), model)

    return adapted
