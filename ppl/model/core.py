"""The public model: its variables, and all that is done with them."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, cast

import numpy as np

from ppl import context, lowering
from ppl.context import modelcontext as modelcontext
from ppl.definition.data import Data as Data
from ppl.definition.entries import UNSET, Free, Unset
from ppl.definition.initvals import snapshot_of
from ppl.definition.rewrites import Change, rebuild
from ppl.definition.updates import resize_dimension, set_data
from ppl.definition.variables import Deterministic, aligned, define_variable, register
from ppl.definition.variables import Potential as Potential
from ppl.errors import SamplingError
from ppl.lowering.points import Start
from ppl.model.display import as_html, of_model
from ppl.model.picture import model_to_graphviz
from ppl.model.views import Views
from ppl.options import warn_ignored
from ppl_core.graph.node import Node

Point = Mapping[Any, Any]


class Model(Views):
    """A container for the variables defined in its `with` block.

    `coords` maps each dimension's name to its labels. A model made inside another adds its
    variables to that one too, with `name::` in front of their names. Parameters are checked
    whatever `check_bounds` says.
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """Run a subclass's `__init__` inside the model, so that it can define variables."""
        super().__init_subclass__(**kwargs)
        initialise = cls.__init__

        @functools.wraps(initialise)
        def inside(self: Model, *args: Any, **options: Any) -> None:
            with self:
                initialise(self, *args, **options)

        cls.__init__ = inside  # type: ignore[assignment,method-assign]

    def __init__(
        self,
        name: str = "",
        coords: Mapping[str, Any] | None = None,
        check_bounds: bool = True,
        *,
        model: Model | None | Unset = UNSET,
    ) -> None:
        if not isinstance(name, str):
            raise TypeError("a model's first argument is its name; give coordinates as `coords=`")
        self.check_bounds = check_bounds
        if not check_bounds:
            warn_ignored("check_bounds")
        around = next((x for x in reversed(context.stack.models) if x is not self), None)
        super().__init__(name, around if model is UNSET else model)
        self.add_coords({} if coords is None else coords)

    @classmethod
    def get_context(cls, error_if_none: bool = True) -> Model | None:
        return context.modelcontext() if error_if_none or context.stack.models else None

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and "written" in vars(self):
            if hasattr(type(self), name):  # a property failed: let its own error through
                return object.__getattribute__(self, name)
            if name in self:
                return self[name]
        raise AttributeError(f"the model has no attribute or variable {name!r}")

    def _re_center_intercept(self, fit: Any) -> Any:
        """ArviZ calls this on a model that has it, before it takes the model for PyMC's."""
        raise TypeError(
            "ArviZ takes only PyMC's models: call the function of the same name in `ppl.stats`, "
            "as in `ppl.stats.loo_moment_match(fit, model=model)`"
        )

    # Adding to the model.

    def add_variable(
        self, dist: Callable[..., Node], name: str, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Node:
        return define_variable(self, dist, name, args, kwargs)

    def add_deterministic(self, name: str, expression: Node, dims: Any = None) -> Node:
        return Deterministic(name, expression, self, dims)

    def register_rv(self, rv_var: Node, name: str, **kwargs: Any) -> Node:
        """Add a variable with the distribution of a `.dist()` tensor, and return it."""
        return register(self, rv_var, name, **kwargs)

    def set_dim(self, name: str, new_length: int, coord_values: Any = None) -> None:
        """Give a dimension another length, and new labels if it has any."""
        resize_dimension(self, name, new_length, coord_values)

    def set_data(self, name: str, values: Any, coords: Mapping[str, Any] | None = None) -> None:
        set_data({name: values}, self, coords=coords)

    def set_initval(self, rv_var: Node | str, initval: Any) -> None:
        entry = self.entry(rv_var)
        if not isinstance(entry, Free):
            raise ValueError(f"{entry.name!r} is not a free variable, so it has no initial value")
        entry.initval = snapshot_of(aligned(self, entry.name, initval, entry.dims))
        self.changed()

    def copy(self) -> Model:
        """Return a model like this one, with variables and data of its own."""
        return self.rewritten({})

    def rewritten(self, changes: Mapping[str, Change]) -> Model:
        """Return a copy with changes to some variables."""
        new = Model(self.prefix, model=None)
        new.check_bounds = self.check_bounds
        rebuild(self, changes, new)
        return new

    def __copy__(self) -> Self:
        return self._duplicate({}, lambda x: x)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self._duplicate(memo, lambda x: copy.deepcopy(x, memo))

    def _duplicate(self, memo: dict[int, Any], duplicate: Callable[[Any], Any]) -> Self:
        """Copy the model under its own class, with what a subclass or the user has set on it."""
        new = memo[id(self)] = Model.copy(self)
        new.__class__ = type(self)
        memo.update({id(e.node): new.written[name].node for name, e in self.written.items()})
        for key in vars(self).keys() - vars(new).keys():
            value = vars(self)[key]
            vars(new)[key] = memo[id(value)] if id(value) in memo else duplicate(value)
        return cast("Self", new)

    # The log density.

    def logp(self, vars: Any = None, jacobian: bool = True, sum: bool = True) -> Any:
        """Return the log density as a tensor in `value_vars`, or a list with one for each term."""
        return lowering.functions.log_density(self, vars, jacobian, sum)

    @property
    def varlogp(self) -> Node:
        """The log density of the free variables, with their Jacobians."""
        return self.logp(self.free_RVs)

    @property
    def varlogp_nojac(self) -> Node:
        return self.logp(self.free_RVs, jacobian=False)

    @property
    def observedlogp(self) -> Node:
        return self.logp(self.observed_RVs)

    @property
    def potentiallogp(self) -> Node:
        return self.logp(self.potentials)

    @property
    def datalogp(self) -> Node:
        return self.logp(self.observed_RVs + self.potentials)

    def compile_logp(
        self, vars: Any = None, jacobian: bool = True, sum: bool = True
    ) -> Callable[[Point], Any]:
        """Return a function from a point to the log density, of all terms or those of `vars`.

        A point gives each free variable under its value name, or under its own name on its
        natural scale.
        """
        return lowering.functions.LogDensity(self, vars, jacobian, sum)

    def compile_dlogp(self, vars: Any = None, jacobian: bool = True) -> Callable[[Point], Any]:
        """Return a function from a point to the gradient in the unconstrained values."""
        return lowering.functions.Gradient(self, vars, jacobian)

    def dlogp(self, vars: Any = None, jacobian: bool = True) -> Node:
        """Return the gradient in the unconstrained values of `vars`, or of all, as one vector."""
        return lowering.functions.derivatives(self, vars, jacobian, order=1)

    def d2logp(self, vars: Any = None, jacobian: bool = True, negate_output: bool = True) -> Node:
        """Return the matrix of second derivatives: by default its negative, as in PyMC."""
        hessian = lowering.functions.derivatives(self, vars, jacobian, order=2)
        return -hessian if negate_output else hessian

    def compile_d2logp(
        self, vars: Any = None, jacobian: bool = True, negate_output: bool = True
    ) -> Callable[[Point], Any]:
        return lowering.functions.Derived(self, lambda: self.d2logp(vars, jacobian, negate_output))

    def compile_fn(
        self, outs: Any, *, inputs: Any = None, on_unused_input: Any = None, mode: Any = None
    ) -> Callable[[Point], Any]:
        """Return a function from a point to tensors in the model's variables or `value_vars`."""
        return lowering.functions.Expressions(self, outs)

    def initial_point(self, random_seed: Any = None) -> dict[str, np.ndarray]:
        """Return where sampling starts, before jitter, by value name."""
        values = Start(self.lowered)(random_seed)
        return {str(x.name): np.array(v) for x, v in zip(self.value_vars, values, strict=True)}

    def point_logps(self, point: Point | None = None, round_vals: int = 2) -> dict[str, float]:
        """Return each term of the log density, with its Jacobian, at a point or the initial one."""
        return {
            name: round(x, round_vals)
            for name, x in lowering.debugging.point_logps(self, point).items()
        }

    def check_start_vals(self, start: Point | Sequence[Point]) -> None:
        """Raise unless the log density is finite at a point, or at each of several."""
        for point in [start] if isinstance(start, Mapping) else start:
            terms = self.point_logps(point)
            if bad := {name: x for name, x in terms.items() if not math.isfinite(x)}:
                raise SamplingError(f"the log density is not finite at the start: {bad}")

    def debug(self, point: Point | None = None, fn: str = "logp", verbose: bool = False) -> None:
        """Print the first term or gradient that is not finite, at a point or the initial one."""
        print(lowering.debugging.debug(self, point, fn, verbose))

    def profile(
        self, outs: Any = None, *, n: int = 1000, point: Point | None = None
    ) -> lowering.profiling.Profile:
        """Time each costly term of the log density with its gradient, in up to `n` calls."""
        return lowering.profiling.profile(self, n, point)

    def kernel_source(self, device: str = "cpu") -> str:
        """Return the source of the kernel for the log density and its gradient."""
        return self.lowered.density_program(device=device).source

    # Display.

    def to_graphviz(self, *, var_names: Sequence[str] | None = None, **kwargs: Any) -> Any:
        return model_to_graphviz(self, var_names=var_names, **kwargs)

    def str_repr(self, formatting: str = "plain", include_params: bool = True) -> str:
        """Return a line for each variable, as "plain" text or as "latex"."""
        return of_model(self, formatting, include_params)

    def __repr__(self) -> str:
        return of_model(self)

    def _repr_latex_(self) -> str:
        return of_model(self, "latex")

    def _repr_html_(self) -> str:
        return as_html(self)
