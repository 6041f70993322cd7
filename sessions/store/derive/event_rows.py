"""The columns of an event that the reducers read."""

from msgspec import Struct


class EventRow(Struct, array_like=True, gc=False):
    key: int
    position: int
    at: int
    inherited: bool
    kind: str
    role: str
    state: str
    name: str
    preview: str
    feature_line: str
    body: int | None
    ended_at: int | None
    failed: bool
    output: int | None
    generated_title: str | None
