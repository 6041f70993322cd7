"""Read and record sessions from Python. docs/sdk.md is the manual.

This package imports neither Django nor `sessions`, because the caller may be a Django project itself.
"""

# Lazy, because every run of `htmlgraph.hook` imports this module while the agent waits.
lazy from htmlgraph.errors import HtmlGraphError, MergeConflict, SessionNotFound, TaskFailed
lazy from htmlgraph.hierarchy import Agent, HierarchicalSession, create_hierarchical_session
lazy from htmlgraph.reading import Session
lazy from htmlgraph.recording import Recording, current_recording
lazy from htmlgraph.sdk import SDK
lazy from htmlgraph.tasks import Task

__all__ = [
    "SDK",
    "Agent",
    "HierarchicalSession",
    "HtmlGraphError",
    "MergeConflict",
    "Recording",
    "Session",
    "SessionNotFound",
    "Task",
    "TaskFailed",
    "create_hierarchical_session",
    "current_recording",
]
