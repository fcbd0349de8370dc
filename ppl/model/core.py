"""The model: named variables and dimensions, in the order of their definition."""

from __future__ import annotations

import copy
import difflib
import functools
import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

import numpy as np

import samplers
from ppl.distributions.shapes import MAX_ELEMENTS, now
from ppl.errors import SamplingError
from ppl.model import context, gaps
from ppl.model.alignment import check_lengths
from ppl.model.checks import DataChecker
from ppl.model.coords import Dimension, check_name, to_labels, without_repeats
from ppl.model.entries import (
    UNSET,
    Dims,
    Entry,
    Free,
    Observed,
    Unset,
)
from ppl.model.lowering import Lowered
from ppl.model.views import Views
from ppl_core.graph.node import Node, ShapeError

if TYPE_CHECKING:
    from ppl.model.profiling import Profile

T = TypeVar("T")
E = TypeVar("E", bound=Entry)
Point = Mapping[Any, Any]
_MOST_KEPT = 8
_MOST_AXES = 24


class Model(Views):
    """A container for the variables defined in its `with` block.

    `coords` maps each dimension's name to its labels. A model made inside another adds its
    variables to that one too, with `name::` in front of their names. Parameters are checked
    whatever `check_bounds` says.
    """

    shared_revision = 0
    """How often a `ppl.shared` has been given a new value."""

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
        samplers.prefetch()
        if not isinstance(name, str):
            raise TypeError("a model's first argument is its name; give coordinates as `coords=`")
        self.name = name
        self.check_bounds = check_bounds
        if not check_bounds:
            from ppl.sampling.options import warn_ignored

            warn_ignored("check_bounds")
        around = next((x for x in reversed(context.stack.models) if x is not self), None)
        self.parent = around if model is UNSET else model
        self.written: dict[str, Entry] = {}
        self.dimensions: dict[str, Dimension] = self.parent.dimensions if self.parent else {}
        self._revision = 0
        self._forget()
        self.add_coords({} if coords is None else coords)

    def __enter__(self) -> Self:
        context.stack.models.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        context.stack.models.pop()

    @classmethod
    def get_context(cls, error_if_none: bool = True) -> Model | None:
        return context.modelcontext() if error_if_none or context.stack.models else None

    @property
    def root(self) -> Model:
        return self.parent.root if self.parent else self

    @property
    def prefix(self) -> str:
        return "::".join(filter(None, [self.parent.prefix if self.parent else "", self.name]))

    def name_for(self, name: str) -> str:
        """Return the full name of a variable of this model."""
        prefix = self.prefix
        return name if not prefix or name.startswith(f"{prefix}::") else f"{prefix}::{name}"

    # What is derived from the model, and kept until it changes.

    def _forget(self) -> None:
        self._kept: dict[Hashable, Any] = {}
        self._kept_at = -1
        self._shared_at = self.shared_revision
        self.checker = DataChecker()

    def changed(self, *, data: bool = False) -> None:
        """Note that what was derived from the model is out of date."""
        self.root._revision += 1
        if data:
            self.root.checker = DataChecker()

    def kept(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return `make()`, or what it gave before if neither model nor data has changed since."""
        if self._shared_at != self.shared_revision:
            self._forget()
        if self._kept_at != self.root._revision:
            self._kept, self._kept_at = {}, self.root._revision
        kept = self._kept
        value = kept.pop(key, UNSET)
        kept[key] = value = make() if value is UNSET else value
        for stale in list(kept)[:-_MOST_KEPT]:
            kept.pop(stale, None)
        return value

    def __getstate__(self) -> dict[str, Any]:
        # In order of definition, so that a long chain of variables needs no deep recursion.
        state = {"written": self.written, **vars(self)}
        return {k: v for k, v in state.items() if k not in ("_kept", "_kept_at", "checker")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._forget()

    @property
    def entries(self) -> dict[str, Entry]:
        """What is `written`, with each variable that has gaps split into its parts."""
        return self.kept("entries", lambda: gaps.split_all(self.written))

    @property
    def lowered(self) -> Lowered:
        def lower() -> Lowered:
            check_lengths(self.written.values(), self.dimensions)
            return Lowered(self.entries.values())

        return self.kept("lowered", lower)

    def of_kind(self, kind: type[E], keys: Any = None) -> list[E]:
        """Return all variables of a kind, or those of `keys`, which must be of that kind."""
        entries = self.entries.values() if keys is None else self.select(keys)
        if kind is Observed and keys is not None:  # of a variable with gaps, what was seen
            wholes = [self.written.get(entry.name, entry) for entry in entries]
            entries = list(dict.fromkeys(map(gaps.observed_part, wholes)))
        for entry in entries:
            if keys is not None and not isinstance(entry, kind):
                raise ValueError(f"expected {kind.role} variables: {entry.name!r} is {entry.role}")
        return [entry for entry in entries if isinstance(entry, kind)]

    def entry(self, key: str | Node) -> Entry:
        """Find a variable by its name or its tensor."""
        name = key.name if isinstance(key, Node) else key
        if not isinstance(name, str):
            raise KeyError(f"{key!r} is not a named variable of the model")
        for candidate in (name, self.name_for(name)):
            entry = self.written.get(candidate)
            if entry is None or isinstance(entry, Observed):
                entry = self.entries.get(candidate)
            if entry is not None:
                return entry
        close = difflib.get_close_matches(name, self.entries, 3)
        hint = f"; did you mean {' or '.join(map(repr, close))}?" if close else ""
        raise KeyError(f"the model has no variable {name!r}{hint}")

    def select(self, keys: str | Node | Iterable[str | Node]) -> list[Entry]:
        """Find one variable or several, each once."""
        keys = [keys] if isinstance(keys, str | Node) else keys
        return list(dict.fromkeys(self.entry(key) for key in keys))

    def __getitem__(self, key: str) -> Node:
        return self.entry(key).node

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and (key in self.entries or self.name_for(key) in self.entries)

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and "written" in vars(self):
            if hasattr(type(self), name):  # a property failed: let its own error through
                return object.__getattribute__(self, name)
            if name in self:
                return self[name]
        raise AttributeError(f"the model has no attribute or variable {name!r}")

    # Adding to the model.

    def add(self, entry: Entry) -> None:
        """Add a variable under its full name, and any of its dimensions that are new."""
        check_name(entry.name, "variable")
        if entry.name in self.root.written:
            first = self.root.written[entry.name].origin
            raise ValueError(f"a variable of this name already exists in the model, from {first}")
        if entry.name in self.dimensions or entry.name in (entry.dims or ()):
            raise ValueError("a dimension has this name too, and results cannot hold both")
        shape = now(entry.node.shape)
        if len(shape) > _MOST_AXES or math.prod(n or 1 for n in shape) > MAX_ELEMENTS:
            raise ShapeError(
                f"it has shape {shape}, past the limit of {_MOST_AXES} axes "
                f"and {MAX_ELEMENTS:,} elements"
            )
        if entry.dims is not None:
            self._check_dims(entry.dims, entry.node)
            for dim, extent in zip(entry.dims, entry.node.shape, strict=True):
                if dim is not None and dim not in self.dimensions:
                    self.add_coord(dim, length=extent)
            entry.dims = without_repeats(entry.name, entry.dims)
        model: Model | None = self
        while model is not None:
            model.written[entry.name] = entry
            model = model.parent
        self.changed()

    def _check_dims(self, dims: Dims, node: Node) -> None:
        shape = now(node.shape)
        if len(dims) != len(shape):
            raise ShapeError(f"it has shape {shape}, which does not match the dims {dims}")
        for dim, length in zip(dims, shape, strict=True):
            if dim is None:
                continue
            if dim in self.dimensions and self.dimensions[dim].length != length:
                raise ShapeError(
                    f"it has shape {shape}, but the dimension {dim!r} "
                    f"has length {self.dimensions[dim].length}"
                )

    def register_rv(self, rv_var: Node, name: str, **kwargs: Any) -> Node:
        """Add a variable with the distribution of a `.dist()` tensor, and return it."""
        from ppl.model.variables import register

        return register(self, rv_var, name, **kwargs)

    def add_coord(self, name: str, values: Any = None, *, length: Any = None) -> None:
        """Add a dimension, with labels or only a length."""
        check_name(name, "dimension")
        if name in self.root.written:
            raise ValueError(f"the dimension {name!r} cannot have the name of a variable")
        if values is None and length is None:
            raise ValueError(f"the dimension {name!r} needs labels or a length")
        labels = None if values is None else to_labels(name, values)
        new = Dimension.of(name, length if labels is None else len(labels), labels)
        old = self.dimensions.setdefault(name, new)
        if labels is not None and old.labels is None and old.length == new.length:
            old.labels = labels
        same_labels = labels is None or np.array_equal(old.labels, labels)  # type: ignore[arg-type]
        if old is not new and (old.length != new.length or not same_labels):
            raise ValueError(f"the dimension {name!r} already exists, with other labels or length")
        self.changed()

    def add_coords(
        self, coords: Mapping[str, Any], *, lengths: Mapping[str, Any] | None = None
    ) -> None:
        for name, values in coords.items():
            self.add_coord(name, values, length=(lengths or {}).get(name))

    def set_dim(self, name: str, new_length: int, coord_values: Any = None) -> None:
        """Give a dimension another length, and new labels if it has any."""
        from ppl.model.data import resize_dimension

        resize_dimension(self, name, new_length, coord_values)

    def set_data(self, name: str, values: Any, coords: Mapping[str, Any] | None = None) -> None:
        from ppl.model.data import set_data

        set_data({name: values}, self, coords=coords)

    def set_initval(self, rv_var: Node | str, initval: Any) -> None:
        entry = self.entry(rv_var)
        if not isinstance(entry, Free):
            raise ValueError(f"{entry.name!r} is not a free variable, so it has no initial value")
        from ppl.model.points import snapshot_of
        from ppl.model.variables import aligned

        entry.initval = snapshot_of(aligned(self, entry.name, initval, entry.dims))
        self.changed()

    def copy(self) -> Model:
        """Return a model like this one, with variables and data of its own."""
        from ppl.model.rewrites import rebuild

        return rebuild(self, {})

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
        from ppl.model.functions import log_density

        return log_density(self, vars, jacobian, sum)

    def compile_logp(
        self, vars: Any = None, jacobian: bool = True, sum: bool = True
    ) -> Callable[[Point], Any]:
        """Return a function from a point to the log density, of all terms or those of `vars`.

        A point gives each free variable under its value name, or under its own name on its
        natural scale.
        """
        from ppl.model.functions import LogDensity

        return LogDensity(self, vars, jacobian, sum)

    def compile_dlogp(self, vars: Any = None, jacobian: bool = True) -> Callable[[Point], Any]:
        """Return a function from a point to the gradient in the unbounded values, as one vector."""
        from ppl.model.functions import Gradient

        return Gradient(self, vars, jacobian)

    def dlogp(self, vars: Any = None, jacobian: bool = True) -> Node:
        """Return the gradient in the unbounded values of `vars`, or of all, as one vector."""
        from ppl.model.functions import derivatives

        return derivatives(self, vars, jacobian, order=1)

    def d2logp(self, vars: Any = None, jacobian: bool = True, negate_output: bool = True) -> Node:
        """Return the matrix of second derivatives: by default its negative, as in PyMC."""
        from ppl.model.functions import derivatives

        hessian = derivatives(self, vars, jacobian, order=2)
        return -hessian if negate_output else hessian

    def compile_d2logp(
        self, vars: Any = None, jacobian: bool = True, negate_output: bool = True
    ) -> Callable[[Point], Any]:
        from ppl.model.functions import Derived

        return Derived(self, lambda: self.d2logp(vars, jacobian, negate_output))

    def compile_fn(
        self, outs: Any, *, inputs: Any = None, on_unused_input: Any = None, mode: Any = None
    ) -> Callable[[Point], Any]:
        """Return a function from a point to tensors in the model's variables or `value_vars`."""
        from ppl.model.functions import Expressions

        return Expressions(self, outs)

    def initial_point(self, random_seed: Any = None) -> dict[str, np.ndarray]:
        """Return where sampling starts, before jitter, by value name."""
        from ppl.model.points import Start

        values = Start(self.lowered)(random_seed)
        return {str(x.name): np.array(v) for x, v in zip(self.value_vars, values, strict=True)}

    def point_logps(self, point: Point | None = None, round_vals: int = 2) -> dict[str, float]:
        """Return each term of the log density, with its Jacobian, at a point or the initial one."""
        from ppl.model.debugging import point_logps

        return {name: round(x, round_vals) for name, x in point_logps(self, point).items()}

    def check_start_vals(self, start: Point | Sequence[Point]) -> None:
        """Raise unless the log density is finite at a point, or at each of several."""
        for point in [start] if isinstance(start, Mapping) else start:
            terms = self.point_logps(point)
            if bad := {name: x for name, x in terms.items() if not math.isfinite(x)}:
                raise SamplingError(f"the log density is not finite at the start: {bad}")

    def debug(self, point: Point | None = None, fn: str = "logp", verbose: bool = False) -> None:
        """Print the first term or gradient that is not finite, at a point or the initial one."""
        from ppl.model.debugging import debug

        print(debug(self, point, fn, verbose))

    def profile(self, outs: Any = None, *, n: int = 1000, point: Point | None = None) -> Profile:
        """Time each costly term of the log density with its gradient, in up to `n` calls."""
        from ppl.model.profiling import profile

        return profile(self, n, point)

    def kernel_source(self, device: str = "cpu") -> str:
        """Return the source of the kernel for the log density and its gradient."""
        return self.lowered.density_program(device=device).source

    # Display.

    def to_graphviz(self, *, var_names: Sequence[str] | None = None, **kwargs: Any) -> Any:
        from ppl.model.picture import model_to_graphviz

        return model_to_graphviz(self, var_names=var_names, **kwargs)

    def str_repr(self, formatting: str = "plain", include_params: bool = True) -> str:
        """Return the model as text, which is plain in any `formatting`."""
        return repr(self)

    def __repr__(self) -> str:
        from ppl.model.display import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from ppl.model.display import as_html

        return as_html(self)
