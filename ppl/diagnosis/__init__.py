"""`explain`: from the draws of a fit to the causes of its troubles."""
