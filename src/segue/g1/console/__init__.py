"""The live simulation in a browser."""
