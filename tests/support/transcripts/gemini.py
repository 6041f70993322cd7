from hashlib import sha256

from tests.support.sandbox import BASE_TIME, encode_jsonl

MAIN_ID, OTHER_ID = "aaaaaaaa-0000-4000-8000-000000000001", "bbbbbbbb-0000-4000-8000-000000000002"
CHATS_DIRECTORY = ".gemini/tmp/app/chats"


def build_header(session=MAIN_ID, second=0, kind="main"):
    digest = sha256(b"/srv/app").hexdigest()
    return {"sessionId": session, "projectHash": digest, "startTime": BASE_TIME + second, "kind": kind}


def build_user_message(key, second, text):
    return {"id": key, "timestamp": BASE_TIME + second, "type": "user", "content": [{"text": text}]}


def build_response(key, second, text, *calls):
    tokens = {"input": 100, "cached": 60, "output": 7, "thoughts": 3}
    return build_user_message(key, second, text) | {
        "type": "gemini",
        "model": "gemini-2.5-pro",
        "tokens": tokens,
        "toolCalls": calls,
    }


def build_tool_call(name, status, second, **arguments):
    return {"id": name, "name": name, "status": status, "timestamp": BASE_TIME + second, "args": arguments}


def build_run(run_number, step_count, generate_text):
    lines = [build_header(f"{run_number:08x}{MAIN_ID[8:]}"), build_user_message(f"{run_number}", 1, generate_text())]
    for step in range(2, 2 + step_count):
        lines.append(
            build_response(
                f"{run_number}-{step}",
                step,
                generate_text(),
                build_tool_call("run_shell_command", "success", step, command=generate_text()),
            )
        )
    return {
        f"{CHATS_DIRECTORY}/session-1-{run_number:08x}.jsonl": encode_jsonl(
            [*lines, build_response(f"{run_number}-end", 2 + step_count, generate_text())]
        )
    }
