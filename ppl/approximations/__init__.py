"""Quick answers from the sampler's kernel: a mode, and normal approximations around it."""
