"""PredActor in PyTorch: the one definition that is trained, run eagerly and compiled."""

from segue.core.errors import needs_extra

with needs_extra("train"):
    import torch  # noqa: F401
