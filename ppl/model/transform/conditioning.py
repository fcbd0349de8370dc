"""Interventions and further observations."""

from ppl.model.rewrites import do, observe

__all__ = ["do", "observe"]
