"""The plan, indexed by control tick."""

import numpy as np

from segue.core.spec import Rows


class Timeline:
    """The actions that will run, and the chunks that they were made from.

    Row `i` of a chunk that starts at tick `s` is for tick `s + i`. Arrays may have leading batch
    axes. A plan is swapped in whole and never written to.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        """`shape` is that of one action: `(dim,)`, or `(episodes, dim)`."""
        self._plan: Rows = np.empty((*shape[:-1], 0, shape[-1]))
        self._start = 0
        self._chunks: list[tuple[int, Rows]] = []
        self.end = 0
        """The first tick that has no action."""

    def action(self, tick: int) -> Rows:
        return self._plan[..., tick - self._start, :]

    def rows(self, tick: int) -> Rows:
        """The unexecuted plan, with row 0 for `tick`."""
        return self._plan[..., tick - self._start :, :]

    def add_chunk(self, start: int, chunk: Rows, tick: int) -> list[Rows]:
        """Give every chunk that still covers `tick`, oldest first, trimmed to begin there."""
        chunks = [*self._chunks, (start, chunk)]
        self._chunks = [(first, rows) for first, rows in chunks if first + rows.shape[-2] > tick]
        return [rows[..., tick - first :, :] for first, rows in self._chunks]

    def swap(self, tick: int, plan: Rows) -> None:
        plan.flags.writeable = False
        self._plan, self._start, self.end = plan, tick, tick + plan.shape[-2]
