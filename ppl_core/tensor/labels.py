"""Telling labels, such as strings and dates, from numbers. A tensor holds them as integer keys."""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np

from ppl_core.graph.node import Node


class Vocabulary(Protocol):
    """What the slot of a leaf with labels knows of them."""

    @property
    def are_numbers(self) -> bool:
        """Whether they are categories that are numbers, and so are their own keys."""

    def decode(self, keys: np.ndarray) -> np.ndarray: ...

    def operand(self, other: Any, is_ordering: bool) -> Node:
        """Return the keys of what the labels are compared with."""


def source_of(node: Node) -> Node:
    """Return the tensor whose elements a node only picks."""
    while node.op.picks:
        node = node.inputs[0]
    return node


def vocabulary_of(value: Any) -> Vocabulary | None:
    """Return it if `value` is a tensor of labels."""
    if not isinstance(value, Node) or not value.varies:
        return None
    return getattr(source_of(value).attr, "vocabulary", None)


def holds_keys(value: Any) -> bool:
    """Whether it is a tensor whose integers only stand for labels, and mean nothing as numbers."""
    vocabulary = vocabulary_of(value)
    return vocabulary is not None and not vocabulary.are_numbers


def decoded(array: np.ndarray, vocabulary: Vocabulary | None) -> np.ndarray:
    return array if vocabulary is None or vocabulary.are_numbers else vocabulary.decode(array)


def shown(node: Node, array: np.ndarray) -> np.ndarray:
    """Return a node's value as the user gave it."""
    return decoded(array, vocabulary_of(node))


def is_categorical(value: Any) -> bool:
    """Whether it has pandas' type for categories. Those of polars are always text."""
    return type(getattr(value, "dtype", None)).__name__ == "CategoricalDtype"
