"""The reports across sessions."""
