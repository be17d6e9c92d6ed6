"""Other people's policies and robots."""

from segue.adapters.robots import open_robot

__all__ = ["open_robot"]
