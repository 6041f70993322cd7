"""A session as turns and messages."""
