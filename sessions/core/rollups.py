"""Subtree totals, computed the same way for stored trees and for the part of a tree that a link shares."""

from collections.abc import Iterable

from msgspec import Struct


class RollupNode(Struct, gc=False):
    """A session's own values, and the totals of its subtree."""

    id: int
    state: str
    ended_at: int
    cost: int
    cost_complete: bool
    placeholder: bool
    active_at: int
    descendants: int
    failed_below: int
    subtree_cost: int
    subtree_cost_complete: bool

    def roll_up(self, children: Iterable[RollupNode]) -> None:
        """Set this node's totals. Those of `children` must be set already."""
        self.active_at, self.descendants, self.failed_below, self.subtree_cost = self.ended_at, 0, 0, self.cost
        self.subtree_cost_complete = self.cost_complete
        for child in children:
            self.active_at = max(self.active_at, child.active_at)
            self.descendants += child.descendants + 1
            self.failed_below += child.failed_below + (child.state == "failed")
            self.subtree_cost += child.subtree_cost
            self.subtree_cost_complete &= child.subtree_cost_complete
