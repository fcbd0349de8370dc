"""One model, fitted to many data sets."""
