"""The evaluation protocols, and their report."""
