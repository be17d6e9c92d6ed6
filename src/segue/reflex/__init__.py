"""The reflex: a tiny network that corrects the planned action on every tick, in NumPy alone."""

from segue.reflex.identity import Identity
from segue.reflex.network import Reflex, attach, reflex_of
from segue.reflex.view import View

__all__ = ["Identity", "Reflex", "View", "attach", "reflex_of"]
