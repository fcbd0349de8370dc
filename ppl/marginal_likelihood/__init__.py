"""The log marginal likelihood of a fitted model, by bridge sampling."""
