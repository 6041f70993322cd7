"""Fixed priorities of metadata updates."""

from enum import IntEnum


class Priority(IntEnum):
    """For each metadata field, the update with the highest priority wins. The values are stored: never change one.

    Most updates use a timestamp instead: `timestamp` if the latest value wins, `-timestamp` if the earliest does.
    """

    ALLOCATION = -(2**62)  # an address plugin's request
    SPAN = -(2**61)  # a trace; below every transcript and hook
    FEATURE_PAGE = -1  # a feature's list of sessions; below what the session itself records
    DEFAULT = 0
    SESSION_PAGE = 1  # a session's own summary
    METADATA_LINE = 2**50  # a transcript line with no timestamp; above a sidecar file's timestamp
    TEAMMATE_NAME = 2**60
    OVERRIDE = 2**62  # above every value derived from a transcript's first line
