"""Reads of stored cost attributions."""
