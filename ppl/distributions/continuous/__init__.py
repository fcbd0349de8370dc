"""Families of real numbers."""

from ppl.distributions.continuous.normal import Normal

__all__ = ["Normal"]
