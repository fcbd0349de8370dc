"""Runs on disk, which survive a kill at any instant. docs/checkpoints.md gives the format."""

from samplers.checkpoint.chain import SavedChain
from samplers.checkpoint.folder import Checkpoint
from samplers.checkpoint.saver import Saver
from samplers.checkpoint.writers import Writers
from samplers.errors import CheckpointError

__all__ = ["Checkpoint", "CheckpointError", "SavedChain", "Saver", "Writers"]
