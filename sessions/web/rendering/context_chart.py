"""The geometry of a session's context chart. Lengths are percentages, so the chart needs no script to resize."""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from sessions.queries.attribution.session_costs import ContextPoint

MIN_COLUMNS = 12
MAX_GRID_LINES = 4
MIN_LABEL_DISTANCE = 16  # wide enough for a phone
MAX_COMPACTION_MARKERS = 100
MAX_CACHE_MISS_MARKERS = 20


class Marker(NamedTuple):
    x: float
    y: float
    point: ContextPoint


class ContextChart:
    def __init__(self, points: Sequence[ContextPoint]) -> None:
        self._points = points
        self._call_count = max(MIN_COLUMNS, sum(point.call_count for point in points))
        peak_tokens = max(point.tokens for point in points)
        steps = (digit * 10**exponent for exponent in count() for digit in (1, 2, 5))
        step = next(step for step in steps if step * MAX_GRID_LINES >= peak_tokens)
        self._max_tokens = peak_tokens * 1.08
        self.grid_lines = [(self._get_y(tokens), tokens) for tokens in range(step, int(self._max_tokens) + 1, step)]
        self.max_call_cost = max(point.cost.nanodollars // point.call_count for point in points)

    def _get_x(self, call_number: float) -> float:
        return round(100 * (call_number - 1) / self._call_count, 2)

    def _get_y(self, tokens: int) -> float:
        return round(100 - 100 * tokens / self._max_tokens, 1)

    def build_area_path(self) -> str:
        steps = (
            f"V{self._get_y(point.tokens)}H{self._get_x(point.call_number + point.call_count)}"
            for point in self._points
        )
        return f"M0 100{''.join(steps)}V100"

    def build_cost_path(self, *, with_cache_miss: bool) -> str:
        """Each bar is the mean cost of a point's calls."""
        return "".join(
            f"M{self._get_x(point.call_number)} 100"
            f"v-{max(1, round(100 * point.cost.nanodollars / point.call_count / (self.max_call_cost or 1)))}"
            f"h{90 * point.call_count / self._call_count:.3f}V100"
            for point in self._points
            if bool(point.cache_miss_count) == with_cache_miss
        )

    def list_compactions(self) -> list[Marker]:
        points = [point for point in self._points if point.is_compacted]
        return [Marker(self._get_x(point.call_number), 0, point) for point in points[-MAX_COMPACTION_MARKERS:]]

    def list_cache_misses(self) -> list[Marker]:
        """Return those of the most expensive points."""
        points = sorted(
            (point for point in self._points if point.cache_miss_count), key=lambda point: point.cost.nanodollars
        )
        return [
            Marker(self._get_x(point.call_number + point.call_count / 2), self._get_y(point.tokens), point)
            for point in points[-MAX_CACHE_MISS_MARKERS:]
        ]

    def list_turn_labels(self) -> list[Marker]:
        labels: list[Marker] = []
        for point in self._points:
            x = self._get_x(point.call_number)
            has_room = not labels or labels[-1].x + MIN_LABEL_DISTANCE <= x <= 100 - MIN_LABEL_DISTANCE / 2
            if has_room and (not labels or labels[-1].point.turn != point.turn):
                labels.append(Marker(x, 0, point))
        return labels
