"""Discrete unknowns: summed out of the density where that is possible, and stepped where not."""
