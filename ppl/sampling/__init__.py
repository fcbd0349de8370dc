"""Fitting a model: options, compiled programs, the run and its checks."""
