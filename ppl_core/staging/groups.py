"""Numbering the distinct rows of data."""

from __future__ import annotations

import numpy as np


def _number(values: np.ndarray, at_most: float) -> tuple[np.ndarray, int]:
    """Number the distinct values from 0, and count them. Past `at_most`, only the count holds."""
    if values.dtype == np.float64:
        with np.errstate(invalid="ignore"):
            whole = values.astype(np.int64)
        # Bits, so that NaN equals NaN.
        values = whole if np.array_equal(whole, values) else values.copy().view(np.int64)
    low, high = int(values.min()), int(values.max())
    if high - low > 8 * len(values):
        if at_most < len(values):  # Sorting alone is many times quicker than finding the order.
            count = 1 + int(np.count_nonzero(np.diff(np.sort(values))))
            if count > at_most:
                return values, count
        distinct, numbers = np.unique(values, return_inverse=True)
        return numbers, len(distinct)
    offsets = values.astype(np.int64) - low
    places = np.cumsum(np.bincount(offsets) > 0) - 1
    return places[offsets], int(places[-1]) + 1


def number_rows(*tables: np.ndarray, at_most: float = np.inf) -> np.ndarray | None:
    """Number rows so that equal ones agree, or give up on finding more than `at_most` kinds."""
    length = len(tables[0])
    numbers, count = np.zeros(length, np.int64), 1
    for table in tables:
        for column in table.reshape(length, -1).T:
            own, kinds = _number(column, at_most)
            if kinds > at_most:
                return None
            numbers, count = _number(numbers * kinds + own, at_most) if count > 1 else (own, kinds)
            if count > at_most:
                return None
    return numbers


def row_numbers(*tables: np.ndarray) -> np.ndarray:
    numbers = number_rows(*tables)
    assert numbers is not None
    return numbers


def stable_order(numbers: np.ndarray) -> np.ndarray:
    """Sort 16 bits at a time, for which NumPy has a sort in linear time."""
    order = np.argsort(numbers.astype(np.uint16), kind="stable")
    for shift in range(16, int(numbers.max(initial=0)).bit_length(), 16):
        order = order[np.argsort((numbers[order] >> shift).astype(np.uint16), kind="stable")]
    return order


def ranks(index: np.ndarray) -> np.ndarray:
    """Count each row's place among those of its group."""
    sizes, places = np.bincount(index), np.empty_like(index)
    starts = np.repeat(np.cumsum(sizes) - sizes, sizes)
    places[stable_order(index)] = np.arange(len(index)) - starts
    return places


def one_row_of_each(numbers: np.ndarray) -> np.ndarray:
    rows = np.empty(numbers.max() + 1, np.int64)
    rows[numbers] = np.arange(len(numbers))
    return rows
