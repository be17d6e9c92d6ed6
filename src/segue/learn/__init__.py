"""Datasets, which need only NumPy, and the one trainer that fits every model to them."""
