"""A model as it is written: its variables, data and dimensions."""
