"""What to say when someone asks for a name of PyMC's that ppl lacks."""

from __future__ import annotations

from collections.abc import Iterable

_ADVICE = {
    "fit ADVI FullRankADVI SVGD ASVGD MeanField FullRank Empirical Group sample_approx variational "
    "callbacks adam adamax adagrad adagrad_window adadelta rmsprop sgd momentum": (
        "ppl has no variational inference: use `ppl.sample`"
    ),
    "Metropolis DEMetropolis DEMetropolisZ Slice BinaryMetropolis BinaryGibbsMetropolis "
    "CategoricalGibbsMetropolis CompoundStep step_methods init_nuts": (
        "leave `step=` out of `ppl.sample`, or use `ppl.NUTS` or `ppl.HMC`"
    ),
    "sample_smc smc Simulator": "use `ppl.sample`, with `ppl.CustomDist` for your own likelihood",
    "Minibatch": "ppl fits all the rows: use `ppl.Data`",
    "find_MAP find_hessian tuning": (
        "use `ppl.sample`, or give `model.compile_logp()` and `model.compile_dlogp()` to "
        "`scipy.optimize.minimize`"
    ),
    "ode": "write a fixed-step solver with `ppl.scan`",
    "Bound": "use `ppl.Truncated`",
    "Constant": "use `ppl.DiracDelta`",
    "Wishart WishartBartlett": "use `ppl.LKJCholeskyCov`",
    "KroneckerNormal": "use `ppl.MatrixNormal` or `ppl.MvNormal`",
    "SymbolicRandomVariable PolyaGamma": "use `ppl.CustomDist`",
    "compile compile_fn pytensorf": "use `ppl.function`",
    "model_to_mermaid model_to_networkx": "use `ppl.model_to_graphviz`",
    "to_inference_data predictions_to_inference_data backends": (
        "`ppl.sample` and its kin return ArviZ results already"
    ),
    "vectorize_over_posterior compile_forward_sampling_function": (
        "use `ppl.compute_deterministics` or `ppl.sample_posterior_predictive`"
    ),
    "find_constrained_prior": "use PreliZ's `maxent`",
    "get_data": "read files with pandas",
    "Point": "a point is a plain dict",
    "plots summary ess rhat hdi loo waic compare traceplot plot_trace plot_posterior plot_forest "
    "plot_energy plot_pair plot_ppc": "give the result to ArviZ, as in `arviz.summary(fit)`",
}


def no_such_name(name: str, known: Iterable[str]) -> AttributeError:
    import difflib

    message = f"module 'ppl' has no attribute {name!r}"
    for names, advice in _ADVICE.items():
        if name in names.split():
            return AttributeError(f"{message}: {advice}")
    close = [] if name.startswith("_") else difflib.get_close_matches(name, known, 1, cutoff=0.5)
    return AttributeError(f"{message}; the nearest is `ppl.{close[0]}`" if close else message)
