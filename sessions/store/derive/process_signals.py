"""What hooks and the client's process say about a turn that the transcript leaves open."""

from sessions.core.records import SessionMetadata


def inherit_root_signals(metadata: SessionMetadata, root_metadata: SessionMetadata) -> None:
    """A subagent runs in its top-level session's process, so it exits and is unblocked with that process."""
    metadata.busy_at = root_metadata.busy_at
    if (signal := root_metadata.signal) and signal[0] == "interrupted":
        metadata.signal = max(signal, metadata.signal or signal, key=lambda candidate: candidate[1])


def get_signalled_state(metadata: SessionMetadata, last_event_at: int) -> str:
    """Return "" if nothing was signalled since `last_event_at`."""
    process = metadata.process
    # A turn that is cancelled before its first token leaves no line.
    if process and process.status == "idle" and process.reported_at > last_event_at:
        return "interrupted"
    state, signalled_at = metadata.signal or ("", 0)
    # Version 0.1 stored no `busy_at`.
    busy_at = metadata.busy_at or (process.reported_at if process and process.status == "busy" else 0)
    is_approved = state == "waiting" and busy_at > signalled_at  # no hook reports an approval
    return state if signalled_at >= last_event_at and not is_approved else ""


def is_process_active(metadata: SessionMetadata, is_open: bool) -> bool:
    """Return whether the session's process may be working on it or on its subagents."""
    process = metadata.process
    return bool(process and (is_open if process.status == "unknown" else process.status != "idle"))
