import uuid

from tests.support.sandbox import BASE_TIME, encode_jsonl

MAIN_ID, FORK_ID = "aaaaaaaa-0000-4000-8000-000000000001", "bbbbbbbb-0000-4000-8000-000000000002"
USAGE = {"model": "claude-sonnet-4.6", "inputTokens": 100, "cacheReadTokens": 60, "cacheWriteTokens": 30}


def build_event(second, kind, agent=None, **data):
    return {"type": kind, "id": f"{kind}-{second}", "timestamp": BASE_TIME + second, "agentId": agent, "data": data}


def build_session_start(session=MAIN_ID, second=0):
    return build_event(
        second, "session.start", sessionId=session, startTime=BASE_TIME + second, copilotVersion="1.0.102"
    )


def build_turn(second, agent=None):
    return [
        build_event(second, "user.message", agent, content="Go"),
        build_event(second, "session.usage_record", agent, usage=USAGE | {"outputTokens": 5}),
        build_event(second, "assistant.message", agent, content="Done"),
    ]


def build_shutdown(second, requests, output):
    total = {"requests": {"count": requests}, "usage": {"inputTokens": 0, "outputTokens": output}}
    return build_event(second, "session.shutdown", modelMetrics={"claude-sonnet-4.6": total})


def build_delegation(second, parent, child, **data):
    return [
        build_event(second, "tool.execution_start", parent, toolCallId=f"to-{child}", toolName="task", arguments={}),
        build_event(second, "subagent.started", child, toolCallId=f"to-{child}", parentId=parent, **data),
    ]


def build_run(run_number, step_count, generate_text):
    name = str(uuid.UUID(int=run_number))
    lines = [
        build_session_start(name),
        *build_turn(1),
        *build_delegation(2, None, f"child{run_number}"),
        *build_turn(3, f"child{run_number}"),
    ]
    for step in range(4, 4 + step_count):
        lines.append(
            build_event(
                step, "tool.execution_start", toolCallId="a", toolName="bash", arguments={"command": generate_text()}
            )
        )
        lines.append(
            build_event(
                step, "tool.execution_complete", toolCallId="a", success=True, result={"content": generate_text()}
            )
        )
    lines = [line | {"id": f"{run_number}-{line['id']}"} for line in (*lines, *build_turn(4 + step_count))]
    return {f".copilot/session-state/{name}/events.jsonl": encode_jsonl(lines)}
