"""How long to go on comparing pairs. The cost then follows the number of matches, not of look-alikes."""

import numpy as np
from numpy.typing import NDArray

from stcurate.matching.arrays import Indices
from stcurate.matching.thresholds import THRESHOLDS


class BestFirst:
    """Hands out pairs in rounds, the most promising first, until too many have been compared in vain."""

    def __init__(
        self,
        promise: NDArray[np.floating],
        misses: float,
        *,
        per_find: float = THRESHOLDS.misses_per_find,
        costs: Indices | None = None,
    ) -> None:
        """`misses` are allowed from the start, and `per_find` more for each match."""
        self._per_find = per_find
        self._waiting = np.argsort(-promise, kind="stable")
        self._costs = np.ones(len(promise), np.intp) if costs is None else costs
        self._allowance = misses
        self._smallest_round = misses / 4  # many tiny rounds would leave the workers idle

    def next_round(self) -> Indices:
        """Return the positions of the pairs to compare now. There are none once the search is over."""
        size = max(self._allowance, self._smallest_round) if self._allowance > 0 else 0
        costs = self._costs[self._waiting[: int(size) + 1]]
        count = np.searchsorted(np.cumsum(costs) - costs, size)
        self._allowance -= costs[:count].sum()
        taken, self._waiting = self._waiting[:count], self._waiting[count:]
        return taken

    def credit(self, matches: Indices) -> None:
        """Let the pairs that matched pay for themselves and for further misses."""
        self._allowance += self._costs[matches].sum() * (1 + self._per_find)

    def refund(self, uncompared: Indices) -> None:
        self._allowance += self._costs[uncompared].sum()

    def skip(self, settled: NDArray[np.bool_]) -> None:
        """Leave out the pairs whose answer no longer matters."""
        self._waiting = self._waiting[~settled[self._waiting]]
