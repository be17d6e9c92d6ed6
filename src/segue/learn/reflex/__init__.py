"""Distilling a reflex from the slow policy itself."""
