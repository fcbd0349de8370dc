"""The data stage: work on data alone, done once in NumPy so that kernels see fewer rows."""
