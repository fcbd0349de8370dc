"""Checks of a model that take many fits: cross-validation and calibration."""
