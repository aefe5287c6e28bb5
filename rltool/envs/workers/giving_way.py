"""When workers cost more than they save, as on a busy machine, this process takes their copies."""

import time

_MOST_DEBT_S = 0.03  # that workers may lose before they give way
_SHORTEST_REST_S, _LONGEST_REST_S = 0.5, 30.0
_RESTS_FOR_A_MOVE = 20


class Balance:
    """Says whether the workers should rest. `shares` is all the copies over this process's own."""

    def __init__(self, shares: float) -> None:
        self._shares, self._debt_s, self._rest_s = shares, 0.0, _SHORTEST_REST_S / 2
        self._changed_at = time.perf_counter()
        self.rests = False

    def changes_after(self, began: float, own_done: float, all_done: float) -> bool:
        """Takes the moments of one step."""
        if self.rests:
            if all_done < self._changed_at + self._rest_s:
                return False
        else:
            lost_s = all_done - began - (own_done - began) * self._shares
            self._debt_s = max(0.0, self._debt_s + lost_s)
            if self._debt_s < _MOST_DEBT_S:
                return False
            has_paid = all_done - self._changed_at > 2 * self._rest_s
            self._rest_s = _SHORTEST_REST_S if has_paid else min(2 * self._rest_s, _LONGEST_REST_S)
        self.rests, self._changed_at, self._debt_s = not self.rests, all_done, 0.0
        return True

    def note_moved(self) -> None:
        """The copies have moved. Where that is slow, as with large tables, it must be rare."""
        seconds = time.perf_counter() - self._changed_at
        self._changed_at += seconds
        self._rest_s = max(self._rest_s, _RESTS_FOR_A_MOVE * seconds)
