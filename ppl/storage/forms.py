"""The words in which the format is declared. A form writes one kind of value, and reads it back.

Reading checks the type of every value, so that an op gets no attribute that ppl could not make.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ppl.storage.values import NotStorableError
from ppl_core.graph.extents import as_extent
from ppl_core.graph.node import BOOL, FLOAT, INT, as_node


class Form(NamedTuple):
    write: Callable[[Any, Any], Any]
    """`(writer, value)` to JSON."""
    read: Callable[[Any, Any], Any]
    """`(reader, JSON)` to the value."""
    outline: Any
    """Its stored names and types, which the tests hold to those of the released format."""


def expect(holds: bool, stored: Any, wanted: Any) -> None:
    if not holds:
        raise ValueError(f"expected {wanted}, not {stored!r:.80}")


def _plain(outline: str, convert: Callable[[Any], Any], test: Callable[[Any], bool]) -> Form:
    def read(reader: Any, stored: Any) -> Any:
        value = reader.value(stored)
        expect(test(value), stored, outline)
        return value

    return Form(lambda writer, x: writer.value(convert(x)), read, outline)


WHOLE = _plain("integer", operator.index, lambda x: type(x) is int and abs(x) < 2**63)
COUNT = _plain("count", operator.index, lambda x: type(x) is int and 0 <= x < 2**63)
NUMBER = _plain("number", float, lambda x: type(x) is float)
FLAG = _plain("flag", bool, lambda x: type(x) is bool)
TEXT = _plain("text", str, lambda x: type(x) is str)
VALUE = _plain("value", lambda x: x, lambda _: True)
ARRAY = Form(lambda w, x: w.array(np.asarray(x)), lambda r, x: r.array(x), "array")
NODE = Form(lambda w, x: w.node(x), lambda r, x: r.node(x), "node")
EXTENT = Form(lambda w, n: w.node(as_node(n)), lambda r, n: as_extent(r.node(n)), "node")


def named(**options: Any) -> Form:
    """One of a few objects, by its name."""

    def write(_: Any, x: Any) -> str:
        for name, option in options.items():
            if option is x or (isinstance(x, str) and x == option):
                return name
        raise NotStorableError(f"{x!r} cannot be saved")

    def read(_: Any, stored: Any) -> Any:
        expect(isinstance(stored, str) and stored in options, stored, f"one of {list(options)}")
        return options[stored]

    return Form(write, read, " | ".join(options))


def one_of(*words: str) -> Form:
    return named(**{word: word for word in words})


DTYPE = one_of(FLOAT, INT, BOOL)


def optional(form: Form) -> Form:
    return Form(
        lambda w, x: None if x is None else form.write(w, x),
        lambda r, x: None if x is None else form.read(r, x),
        {"or null": form.outline},
    )


def listed(form: Form) -> Form:
    def read(reader: Any, stored: Any) -> tuple[Any, ...]:
        expect(isinstance(stored, list), stored, "a list")
        return tuple([form.read(reader, x) for x in stored])

    return Form(lambda w, xs: [form.write(w, x) for x in xs], read, [form.outline])


def by_name(form: Form) -> Form:
    """A mapping from text, in its order."""
    return Form(
        lambda w, xs: {name: form.write(w, x) for name, x in xs.items()},
        lambda r, xs: {name: form.read(r, x) for name, x in xs.items()},
        {"by name": form.outline},
    )


def record(split: Callable[[Any], Any], make: Callable[..., Any], /, **fields: Form) -> Form:
    """A JSON object. `split` gives the values of its fields in order, and `make` takes them."""

    def write(writer: Any, x: Any) -> dict[str, Any]:
        pairs = zip(fields.items(), split(x), strict=True)
        return {name: form.write(writer, part) for (name, form), part in pairs}

    def read(reader: Any, stored: Any) -> Any:
        return make(*[form.read(reader, stored[name]) for name, form in fields.items()])

    return Form(write, read, {name: form.outline for name, form in fields.items()})


def field(**only: Form) -> Form:
    """A value that is the only field of a record."""
    return record(lambda x: [x], lambda x: x, **only)


def attributes(*names: str) -> Callable[[Any], list[Any]]:
    """Split an object, for a `record`. The names come from ppl's source and never from a file."""
    return lambda x: [getattr(x, name) for name in names]


def constant(value: Any) -> Form:
    """A record without fields."""
    return record(lambda _: (), lambda: value)


def union(kind_of: Callable[[Any], str | None], kinds: Mapping[str, Form]) -> Form:
    """One of several records, with its name in the field "kind"."""

    def write(writer: Any, x: Any) -> dict[str, Any]:
        if (kind := kind_of(x)) is None:
            raise NotStorableError(f"the format has no way to hold a `{type(x).__name__}`")
        return {"kind": kind, **kinds[kind].write(writer, x)}

    def read(reader: Any, stored: Any) -> Any:
        expect(stored["kind"] in kinds, stored["kind"], f"one of {list(kinds)}")
        return kinds[stored["kind"]].read(reader, stored)

    return Form(write, read, {kind: form.outline for kind, form in kinds.items()})


def by_class(kinds: Mapping[str, tuple[Any, Form]], otherwise: str | None = None) -> Form:
    """A `union` whose kinds each stand for one class, and none of its subclasses, or one object."""
    names = {id(key): name for name, (key, _) in kinds.items()}
    return union(
        lambda x: names.get(id(x)) or names.get(id(type(x)), otherwise),
        {name: form for name, (_, form) in kinds.items()},
    )


def later(name: str, form: Callable[[], Form]) -> Form:
    """A form that is used inside itself."""
    return Form(lambda w, x: form().write(w, x), lambda r, x: form().read(r, x), name)
