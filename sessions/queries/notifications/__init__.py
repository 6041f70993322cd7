"""Finding what to notify about, and describing it for one recipient."""
