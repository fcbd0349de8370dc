"""Families of sequences in time."""

__all__: list[str] = []
