"""Comparing strategies: episodes on either clock, and their statistics."""
