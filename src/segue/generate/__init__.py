"""Generative policies in PyTorch: samplers, guidance, and their export."""

from segue.core.errors import needs_extra

with needs_extra("train"):
    from segue.generate.conventions import IntegerTime, ReversedTime, RowTime
    from segue.generate.diffusion import DiffusionPolicy
    from segue.generate.flow import FlowPolicy
    from segue.generate.policy import GenerativePolicy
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
