"""Readers that turn a client's files into records. Nothing here imports Django."""
