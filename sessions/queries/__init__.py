"""Read-only queries. Pages, the API, the command line and the SDK call the same ones, so their metrics agree."""
