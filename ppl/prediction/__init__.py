"""What is computed from a model for many draws: predictions, deterministics, pointwise terms."""
