import msgspec

from sessions.queries.import_status import count_unknown_inputs


def get_unknown_counts():
    """Return the counts by client version, kind and name."""
    return {tuple(key): count for _, *key, count in map(msgspec.structs.astuple, count_unknown_inputs())}
