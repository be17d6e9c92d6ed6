"""Generative policies in PyTorch: samplers, guidance, and their export."""

from segue.core.errors import needs_extra

with needs_extra("train"):
    from segue.generate.diffusion import DiffusionPolicy, IntegerTime
    from segue.generate.flow import FlowPolicy, ReversedTime
    from segue.generate.policy import GenerativePolicy, RowTime
    from segue.generate.units import Normalization, Scale

__all__ = [
    "DiffusionPolicy",
    "FlowPolicy",
    "GenerativePolicy",
    "IntegerTime",
    "Normalization",
    "ReversedTime",
    "RowTime",
    "Scale",
]
