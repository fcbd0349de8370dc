"""Families of whole numbers."""

__all__: list[str] = []
