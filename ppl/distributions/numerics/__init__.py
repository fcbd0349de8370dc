"""Pieces of formulas that several families share, written to keep their digits."""
