"""Labels as data. A tensor holds a key for each: an integer that depends on that label alone."""

from __future__ import annotations

import contextlib
import difflib
import hashlib
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl.definition.coords import to_labels
from ppl.definition.shared import as_constant
from ppl.distributions.domains import first_failure
from ppl.spelling import hint
from ppl_core.graph.node import INT, Node, Slot, constant
from ppl_core.graph.variables import VARIABLE
from ppl_core.ops.lookup import number_keys, places_among
from ppl_core.tensor.convert import are_labels, as_tensor, to_array, to_objects
from ppl_core.tensor.labels import holds_keys, is_categorical

_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}(-[0-9]{2}([T ][0-9:.]+)?)?")
_MOST_COMPARED = 2000


def _text_key(text: str) -> int:
    """Text that spells a whole number or a date is that. Saved models rely on these very keys."""
    if _WHOLE.fullmatch(text):
        return int(text)
    if _DATE.fullmatch(text):
        with contextlib.suppress(ValueError):
            return int(np.datetime64(text, "us").astype(INT))
    digest = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def keys_of(labels: np.ndarray) -> np.ndarray:
    """Return the keys of what `to_labels` gave. Those of dates and durations are microseconds."""
    if labels.dtype.kind in "Mm":
        return labels.astype(f"{labels.dtype.kind}8[us]").astype(INT)
    if labels.dtype.kind == "U":
        return np.array([_text_key(text) for text in labels.tolist()], INT)
    return number_keys(labels)


def text_of(label: Any) -> str:
    return str(np.datetime_as_string(label, "auto") if isinstance(label, np.datetime64) else label)


def unknown(label: Any, known: np.ndarray) -> str:
    """End a message about a label that is not among the `known` ones."""
    if not len(known):
        return ""
    if known.dtype.kind == label.dtype.kind not in "Ub":
        return f"; the nearest is {text_of(known[np.argmin(abs(known - label))])!r}"
    text, names = text_of(label), np.sort([text_of(x) for x in known])
    first = max(int(np.searchsorted(names, text)) - _MOST_COMPARED // 2, 0)
    around = names[first : first + _MOST_COMPARED].tolist()
    closest = ", ".join(map(repr, difflib.get_close_matches(text, around, 3, 0)))
    return hint(text, around) or f"; the nearest are {closest}"


def distinct_keys(dim: str, labels: np.ndarray) -> np.ndarray:
    keys, distinct = keys_of(labels), Vocabulary.of(labels).keys
    if len(distinct) < len(keys):
        twice = labels[np.argmax(places_among(distinct, keys) != np.arange(len(keys)))]
        raise ValueError(
            f"the dimension {dim!r} has the label {text_of(twice)!r} twice, so a label cannot "
            "index it: give `coords` the distinct ones, as `column.unique()` does"
        )
    return keys


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Distinct labels, with their keys."""

    labels: np.ndarray
    keys: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray) -> Vocabulary:
        labels = labels.ravel()
        keys = keys_of(labels)
        firsts = np.sort(np.unique(keys, return_index=True)[1])
        return cls(labels[firsts], keys[firsts])

    @property
    def are_numbers(self) -> bool:
        return self.labels.dtype.kind in "biuf"

    def among(self, values: np.ndarray) -> Vocabulary:
        """Keep the labels that some keys use."""
        used = np.isin(self.keys, number_keys(values))
        return Vocabulary(self.labels[used], self.keys[used])

    def decode(self, keys: np.ndarray) -> np.ndarray:
        """Text comes as objects, so that a long label is held once and not in every row."""
        labels = self.labels.astype(object) if self.labels.dtype.kind == "U" else self.labels
        return labels[places_among(self.keys, keys.ravel())].reshape(keys.shape)

    def places_in(
        self,
        dim: str,
        values: np.ndarray,
        theirs: Vocabulary | None,
        name: str | None = None,
        advice: str = "",
    ) -> np.ndarray:
        """Find keys or numbers among these labels, which are those of `dim`, or raise."""
        places = places_among(self.keys, number_keys(values))
        if not (is_known := places >= 0).all():
            label = values[~is_known][0]
            if theirs is not None and not theirs.are_numbers:
                label = theirs.labels[theirs.keys == label][0]
            place = first_failure(is_known) + f" of {name!r}" * bool(name)
            raise ValueError(
                f"the label {text_of(label)!r}{place} is not in the dimension {dim!r}"
                f"{unknown(label, self.labels)}{advice}"
            )
        return places

    def operand(self, other: Any, is_ordering: bool) -> Node:
        are_times = self.labels.dtype.kind in "Mm"
        if is_ordering and not are_times:
            raise TypeError("labels have no order, unless they are dates: compare them with `==`")
        if holds_keys(other):
            return other
        keys, theirs = read_labels(other)
        if are_times:
            like(theirs.labels, self.labels)
        # A typo would be false in every row, and the fit would only show the prior.
        is_typed_in = not are_times and isinstance(other, str | int | list | tuple)
        for label in theirs.labels[~np.isin(theirs.keys, self.keys)] if is_typed_in else ():
            raise ValueError(
                f"{text_of(label)!r} is compared with data that lacks it"
                + unknown(label, self.labels)
            )
        return constant(keys)


def like(labels: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Give labels the type of some others, which leaves their keys as they are."""
    kind = others.dtype.kind
    if not len(labels) or labels.dtype.kind == kind or {labels.dtype.kind, kind} <= set("biuf"):
        return labels
    texts = np.array([text_of(x).removesuffix(".0") for x in labels], str)
    with contextlib.suppress(ValueError):
        converted = texts if kind == "U" else texts.astype(kind if kind in "Mm" else INT)
        if np.array_equal(keys_of(converted), keys_of(labels)):
            return converted
    raise TypeError(
        f"the label {text_of(labels[0])!r} is of another kind than {text_of(others[0])!r}"
    )


def joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    if not len(first) or not len(second):
        return first if len(first) else second
    return np.concatenate([first, like(second, first)])


def read_labels(value: Any) -> tuple[np.ndarray, Vocabulary]:
    """Return keys, and the labels in order: that of their categories, or else as they come."""
    import pandas

    array = to_objects(value) if are_labels(value) or holds_keys(value) else to_array(value)
    codes, distinct = pandas.factorize(array.ravel())
    if (codes < 0).any():
        column = getattr(value, "name", None)
        raise ValueError(
            f"{f'the column {column!r}' if column else 'it'} has no label"
            f"{first_failure((codes >= 0).reshape(array.shape))}: drop that row, or give it a "
            'label such as "unknown"'
        )
    labels = to_labels("labels", distinct)
    keys = keys_of(labels)[codes].reshape(array.shape)
    # Both libraries keep the categories on the type.
    categories = getattr(getattr(value, "dtype", None), "categories", None)
    if hasattr(categories, "__array__"):
        labels = to_labels("categories", categories)
    return keys, Vocabulary.of(labels)


def as_numbers(values: np.ndarray, name: str | None = None) -> np.ndarray:
    """Return the data of a result as its tensor holds it."""
    return read_labels(values)[0] if are_labels(values) else to_array(values, name)


def as_data(value: Any) -> tuple[Node, Vocabulary | None]:
    """Return numbers as a tensor, or labels as their keys. Categories may be both."""
    if are_labels(value) or holds_keys(value):
        keys, vocabulary = read_labels(value)
        return constant(keys), vocabulary
    numbers = as_tensor(value)
    if not is_categorical(value):
        return numbers, None
    return numbers, Vocabulary.of(to_labels("categories", value.dtype.categories))


def as_data_like(leaf: Node, value: Any) -> tuple[Node, Vocabulary | None]:
    """Read new values for a leaf, which takes labels only if it has some, and of their kind."""
    old = leaf.attr.vocabulary
    if old is None or old.are_numbers:
        numbers = as_constant(value)
        return numbers, old and Vocabulary.of(np.unique(numbers.attr.array))
    keys, new = read_labels(value)
    if new.are_numbers and not np.isin(new.keys, old.keys).all():
        raise TypeError(f"it holds labels such as {text_of(old.labels[0])!r}, and not numbers")
    return constant(keys), Vocabulary(like(new.labels, old.labels), new.keys)


def as_labels(value: Any) -> Node:
    """Return a tensor as it is, and anything else as a leaf that remembers its labels."""
    if isinstance(value, Node):
        return value
    keys, vocabulary = read_labels(value)
    slot = Slot(None, INT)
    slot.value, slot.vocabulary = constant(keys), vocabulary
    return VARIABLE(*keys.shape, attr=slot)
