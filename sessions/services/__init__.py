"""Processes and workflows that use both the store and the queries."""
