"""Rewrites of a graph into one with the same value."""

from ppl_core.rewrite.simplifier import simplify

__all__ = ["simplify"]
