"""Names that PyMC's notebooks use beside the modelling language. `ppl` loads them on first use."""
