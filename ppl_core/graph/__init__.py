"""Tensor expressions, and what can be done with any of them: walk, evaluate, differentiate."""
