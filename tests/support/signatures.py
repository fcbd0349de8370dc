"""Comparing a function's signature with that of its namesake in another library."""

import inspect
import numbers


def mismatched_arguments(ours, theirs):
    """Name their optional arguments that a call could give to ours, with another meaning.

    A call that raises is allowed: ours may lack an argument, or require it.
    """
    mine, others = (inspect.signature(f).parameters for f in (ours, theirs))
    places = [x for x in mine.values() if x.kind is x.POSITIONAL_OR_KEYWORD]
    for place, other in enumerate(others.values()):
        if other.default is other.empty:
            continue
        is_placed = other.kind is other.POSITIONAL_OR_KEYWORD and place < len(places)
        if is_placed and places[place].name != other.name:
            yield other.name
        elif other.name in mine:
            defaults = mine[other.name].default, other.default
            are_plain = all(isinstance(x, str | numbers.Number) for x in defaults)
            if are_plain and defaults[0] != defaults[1]:
                yield other.name
