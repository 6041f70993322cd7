"""Attributing a session's cost to what was in its context. docs/cost-attribution.md gives the method."""
