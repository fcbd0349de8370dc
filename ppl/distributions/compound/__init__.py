"""Families made from other distributions."""

__all__: list[str] = []
