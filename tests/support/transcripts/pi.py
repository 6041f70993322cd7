from tests.support.sandbox import BASE_TIME, encode_jsonl


def build_session_path(name):
    return f".pi/agent/sessions/--shop--/2026-05-28T20-26-40-000Z_{name}.jsonl"


def build_entry(second, kind, /, **fields):
    return {"type": kind, "timestamp": (BASE_TIME + second) * 1000, **fields}


def build_message(second, role, content, **fields):
    message = {"role": role, "content": content, "timestamp": (BASE_TIME + second) * 1000, **fields}
    return build_entry(second, "message", message=message)


def build_response(second, content="Done", stop="stop", **usage):
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return build_message(second, "assistant", blocks, model="claude-sonnet-4-5", stopReason=stop, usage=usage)


def build_tool_call(name, **arguments):
    return {"type": "toolCall", "id": name, "name": name, "arguments": arguments}


def build_tool_result(second, name, **fields):
    return build_message(second, "toolResult", "Output", toolCallId=name, toolName=name, **fields)


def build_run(run_number, step_count, generate_text):
    lines = [
        build_entry(0, "session", id=f"run{run_number}", cwd="/work/shop"),
        build_message(1, "user", generate_text()),
    ]
    for step in range(2, 2 + step_count):
        lines += [
            build_response(step, [build_tool_call("bash", command=generate_text())], "toolUse", input=9, output=3),
            build_tool_result(step, "bash"),
        ]
    return {
        build_session_path(f"run{run_number}"): encode_jsonl(
            [*lines, build_response(2 + step_count, generate_text(), output=7)]
        )
    }
