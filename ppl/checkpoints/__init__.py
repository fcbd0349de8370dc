"""The model's side of a checkpoint: what makes two runs the same, and reading one back."""

from ppl.checkpoints.identity import attach
from ppl.checkpoints.loading import load

__all__ = ["attach", "load"]
