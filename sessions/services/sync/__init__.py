"""Sending sessions to a team server or a repository."""
