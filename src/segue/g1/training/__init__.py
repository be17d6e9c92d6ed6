"""Distilling the teachers into PredActor: windows, the loss, DAgger and the ablations."""
