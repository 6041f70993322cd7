import uuid

from tests.support.sandbox import BASE_TIME, encode_jsonl

OLDER_ID, NEWER_ID = "T-019ca000-0000-7000-8000-000000000000", "T-019cb000-0000-7000-8000-000000000000"


def to_epoch_ms(second):
    return (BASE_TIME + second) * 1000


def build_prompt(second=1, **meta):
    return {
        "role": "user",
        "content": [{"type": "text", "text": "Go"}],
        "meta": {"sentAt": to_epoch_ms(second), **meta},
    }


def build_response(*blocks, second=2, state="complete", text="Done", **usage):
    message = {"role": "assistant", "content": blocks or [{"type": "text", "text": text}], "state": {"type": state}}
    return message | (
        {"usage": {"model": "claude-sonnet-4-5", "timestamp": to_epoch_ms(second), **usage}} if usage else {}
    )


def build_tool_call(name, **arguments):
    return {"type": "tool_use", "id": name, "name": name, "input": arguments}


def build_tool_result(name, status="done", **fields):
    block = {"type": "tool_result", "toolUseID": name, "run": {"status": status, "result": fields}}
    return {"role": "user", "content": [block]}


def build_thread(*messages, name=OLDER_ID, **fields):
    numbered = [message | {"messageId": index} for index, message in enumerate(messages)]
    env = {"initial": {"trees": [{"uri": "file:///work/my%20shop"}]}}
    return {"id": name, "created": to_epoch_ms(0), "messages": numbered, "env": env, **fields}


def build_run(run_number, step_count, generate_text):
    name, messages = f"T-{uuid.UUID(int=run_number)}", [build_prompt()]
    for step in range(2, 2 + step_count):
        messages += [
            build_response(build_tool_call("Bash", cmd=generate_text()), second=step, inputTokens=9),
            build_tool_result("Bash", output=generate_text()),
        ]
    document = build_thread(
        *messages, build_response(second=2 + step_count, text=generate_text(), outputTokens=7), name=name
    )
    return {f".local/share/amp/threads/{name}.json": encode_jsonl([document])}
