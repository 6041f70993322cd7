"""Turning a session's activities into events, and its delegation rows into children."""

from sessions.core.records import (
    Event,
    ParentLink,
    Record,
    SessionMetadata,
    SessionRef,
    SpawnCall,
    State,
    format_session_ref,
)
from sessions.sources.builder import BuilderState, RecordBuilder
from sessions.sources.clients.legacy.activities import Activity
from sessions.sources.clients.legacy.database import decode_json_column
from sessions.sources.clients.legacy.directory import LegacyDirectory
from sessions.sources.clients.legacy.schema import Row
from sessions.sources.clients.legacy.tools import EDIT, EDITING_TOOLS, TOOLS
from sessions.sources.fields import get_first_string, parse_timestamp

END_ID_PREFIX = "end"  # begins the id of an ending that only the page states
ENDING_TOOLS = frozenset({"SessionEnd", "Stop"})


class ActivityConverter:
    def __init__(self, directory: LegacyDirectory, session: SessionRef, agent: str) -> None:
        self._directory, self._session, self._agent = directory, session, agent
        self._builders: dict[SessionRef, RecordBuilder] = {}
        self._children: dict[str, SessionRef] = {}  # by the id of the delegation row

    def convert_activities(self, activities: list[Activity]) -> list[Record]:
        """`activities` must be sorted by time."""
        replies = []
        for activity in activities:
            session = self._children.get(activity.cause, self._session)
            if activity.delegation:
                replies += self._add_delegation(session, activity, activity.delegation)
            else:
                self._add_activity(session, activity)
        for child, reply in replies:
            builder = self._get_builder(child, reply.at)
            if reply.failed:
                builder.add_error(child, _build_event_key(child, reply), text=reply.summary, state="failed")
            elif reply.summary:
                builder.add_message(child, _build_event_key(child, reply), "reply", reply.summary, state="completed")
            else:
                builder.add_state_change(child, _build_event_key(child, reply), "completed")
        return [record for builder in self._builders.values() for record in builder.records]

    def _get_builder(self, session: SessionRef, at: int) -> RecordBuilder:
        """Return the builder of `session` with its clock at `at`, and record a write at that time."""
        if session not in self._builders:
            self._builders[session] = RecordBuilder(str(self._directory.path), BuilderState())
            self._builders[session].add_checkout(session, self._directory.cwd, self._directory.checkout, 0)
            self._builders[session].add_metadata(session, -at, SessionMetadata(created_at=at, parent_resolved=True))
        builder = self._builders[session]
        builder.advance_clock(at)
        builder.add_metadata(session, at, SessionMetadata(written_at=at))
        return builder

    def _add_activity(self, session: SessionRef, activity: Activity) -> None:
        builder, key, tool = self._get_builder(session, activity.at), _build_event_key(session, activity), activity.tool
        if tool == "SessionStart":
            builder.add_state_change(session, key, "in-progress")
        elif key.endswith(f" {END_ID_PREFIX} {activity.at}"):
            # After everything at that instant, even what a later import adds.
            state: State = "failed" if activity.failed else "completed"
            builder.records.append(Event(session, key, activity.at * 1000 + 999, activity.at, "Marker", "", "", state))
        elif tool in ENDING_TOOLS:
            builder.add_state_change(session, key, "failed" if activity.failed else "completed")
        elif tool == "Error":
            builder.add_error(session, key, text=activity.summary or activity.output)
        elif tool == "UserQuery":
            prompt = get_first_string(activity.arguments, "prompt") or activity.summary.removeprefix('"').removesuffix(
                '"'
            )
            builder.add_message(session, key, "prompt", prompt, state="in-progress")
        else:
            self._add_tool_call(builder, session, activity)
            builder.advance_clock(activity.at + activity.duration)
            output = activity.output or (activity.summary if activity.failed else "")
            builder.add_tool_result(activity.id, output=output, failed=activity.failed)

    def _add_tool_call(self, builder: RecordBuilder, session: SessionRef, activity: Activity) -> None:
        key, tool, arguments = _build_event_key(session, activity), activity.tool, activity.arguments
        preview = activity.summary.removeprefix(f"{tool}: ")
        if tool in EDITING_TOOLS:
            path = next(iter(activity.paths), get_first_string(arguments, "file_path") or preview)
            builder.add_file_edits(
                session, key, call_id=activity.id, name=tool, diffs=[(path, EDIT.build_diff(arguments))]
            )
            return
        role = "delegation" if activity.delegation else TOOLS.get_role(tool)
        content = {"summary": activity.summary} | arguments if arguments else activity.summary
        event = builder.add_tool_use(
            session, key, call_id=activity.id, name=tool, role=role, arguments=content, preview=preview
        )
        if role == "delegation":
            builder.records.append(
                SpawnCall(session, key, event.position, event.at, format_session_ref(session), activity.id)
            )

    def _add_delegation(self, session: SessionRef, activity: Activity, row: Row) -> list[tuple[SessionRef, Activity]]:
        """Returns the child's reply, which must follow the child's own events."""
        builder, result = self._get_builder(session, activity.at), decode_json_column(row, "output_summary")
        self._add_tool_call(builder, session, activity)
        is_finished = row.get("status") in ("completed", "failed")
        ended_at = max(
            activity.at, parse_timestamp(get_first_string(result, "completion_time") or row.get("updated_at"))
        )
        response = get_first_string(result, "last_assistant_message") if result else activity.output
        if is_finished:
            self._get_builder(session, ended_at).add_tool_result(activity.id, output=response, failed=activity.failed)
        agent_type = row.get("subagent_type") or get_first_string(activity.arguments, "subagent_type")
        # Until the subagent reports, the row names the agent that delegated.
        has_agent_id = row.get("agent_id", "") not in (
            "",
            "claude-code",
            self._agent,
            agent_type,
            f"{agent_type}-spawner",
        )
        if not has_agent_id and not is_finished:
            return []
        child = self._children[activity.id] = self._directory.build_ref(
            row["agent_id"] if has_agent_id else activity.id
        )
        parent = ParentLink(session, "subagent", "the parent's delegation names it")
        task = get_first_string(activity.arguments, "description")
        child_builder = self._get_builder(child, activity.at)
        metadata = SessionMetadata(
            parent=parent, scope=format_session_ref(session), call_id=activity.id, task=task, agent=agent_type
        )
        child_builder.add_metadata(child, 0, metadata)
        prompt = get_first_string(activity.arguments, "prompt") or activity.summary
        child_builder.add_message(child, _build_event_key(child, activity), "prompt", prompt, state="in-progress")
        return (
            [(child, Activity(f"{activity.id} reply", ended_at, "", response, activity.failed))] if is_finished else []
        )


def _build_event_key(session: SessionRef, activity: Activity) -> str:
    return f"{format_session_ref(session)} {activity.id}"  # ids repeat between sessions, and those are not copies
