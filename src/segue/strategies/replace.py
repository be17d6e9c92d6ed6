from dataclasses import dataclass

from segue.strategies.base import Strategy


@dataclass(frozen=True)
class Replace(Strategy):
    """Ask while the plan runs; the rows that are still due replace the whole future."""
