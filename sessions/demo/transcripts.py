"""Writing transcripts in the clients' own formats."""

import json
import random
import re
import uuid
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple, Self


class Write(NamedTuple):
    at: float
    path: str
    record: dict[str, Any]

    @property
    def data(self) -> bytes:
        return json.dumps(self.record).encode() + b"\n"

    def append_under(self, home: Path) -> None:
        path = home / self.path
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(self.data)


class Recording:
    """The lines of several transcripts, each with the time at which it is written."""

    def __init__(self, seed: int = 0) -> None:
        self.random = random.Random(seed)
        self.writes: list[Write] = []

    def generate_uuid(self) -> str:
        return str(uuid.UUID(int=self.random.getrandbits(128), version=4))

    def generate_id(self, prefix: str) -> str:
        return f"{prefix}{self.random.getrandbits(64):016x}"


class Transcript:
    def __init__(self, recording: Recording, clock: float, cwd: str, branch: str, model: str) -> None:
        self.recording, self.clock, self.cwd, self.branch, self.model = recording, clock, cwd, branch, model
        self.id, self.path = recording.generate_uuid(), ""
        self.context = 14_000

    def wait(self, seconds: float) -> Self:
        self.clock += seconds
        return self

    def write(self, record: dict[str, Any]) -> None:
        self.recording.writes.append(Write(self.clock, self.path, record))

    @property
    def timestamp(self) -> str:
        return datetime.fromtimestamp(self.clock, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def generate_usage(self) -> tuple[int, int, int]:
        """Tokens read from the cache, added to the prompt, and generated."""
        cached, added = self.context, self.recording.random.randrange(1500, 9000)
        self.context += added
        return cached, added, self.recording.random.randrange(200, 2200)


class Claude(Transcript):
    def __init__(
        self,
        recording: Recording,
        clock: float,
        cwd: str = "/work/app",
        branch: str = "main",
        model: str = "claude-opus-4-6",
    ) -> None:
        super().__init__(recording, clock, cwd, branch, model)
        self.project_directory = f".claude/projects/{re.sub('[^A-Za-z0-9]', '-', cwd)}"
        self.root_id, self.agent_id, self.call_id = self.id, "", ""
        self.path = f"{self.project_directory}/{self.id}.jsonl"
        self.lines: list[dict[str, Any]] = []
        self.extra: dict[str, Any] = {}

    def add_line(self, kind: str, **fields: Any) -> dict[str, Any]:
        record = {
            "type": kind,
            "uuid": self.recording.generate_uuid(),
            "parentUuid": self.lines[-1]["uuid"] if self.lines else None,
            "timestamp": self.timestamp,
            "sessionId": self.root_id,
            "isSidechain": bool(self.agent_id),
            "cwd": self.cwd,
            "gitBranch": self.branch,
            "version": "2.1.358",
        }
        record |= ({"agentId": self.agent_id} if self.agent_id else {}) | self.extra | fields
        self.lines.append(record)
        self.write(record)
        return record

    def set_title(self, title: str) -> Self:
        self.write({"type": "custom-title", "customTitle": title, "sessionId": self.id})
        return self

    def add_prompt(self, text: str, **fields: Any) -> Self:
        self.add_line("user", message={"role": "user", "content": text}, **fields)
        return self

    def add_response(self, *blocks: dict[str, Any], seconds: float = 2, **message: Any) -> None:
        cached, added, output = self.generate_usage()
        usage = {
            "input_tokens": 4,
            "output_tokens": output,
            "cache_read_input_tokens": cached,
            "cache_creation_input_tokens": added,
        }
        stop_reason = "tool_use" if blocks[-1]["type"] == "tool_use" else "end_turn"
        shared_fields = {
            "id": self.recording.generate_id("msg_"),
            "model": self.model,
            "stop_reason": stop_reason,
            "usage": usage,
        }
        self.wait(seconds)
        for block in blocks:
            self.add_line("assistant", message=shared_fields | message | {"role": "assistant", "content": [block]})

    def add_reply(self, text: str, seconds: float = 2, **message: Any) -> Self:
        self.add_response({"type": "text", "text": text}, seconds=seconds, **message)
        return self

    def add_call(self, name: str, arguments: dict[str, Any], seconds: float = 2, reply_text: str = "") -> str:
        call = {"type": "tool_use", "id": self.recording.generate_id("toolu_"), "name": name, "input": arguments}
        self.add_response(*([{"type": "text", "text": reply_text}] if reply_text else []), call, seconds=seconds)
        return str(call["id"])

    def add_result(self, call_id: str, output: str, failed: bool = False, **fields: Any) -> Self:
        block = {"type": "tool_result", "tool_use_id": call_id, "content": output, "is_error": failed}
        self.add_line("user", message={"role": "user", "content": [block]}, **fields)
        return self

    def add_tool_call(
        self,
        name: str,
        arguments: dict[str, Any],
        output: str = "",
        *,
        model_seconds: float = 2,
        duration_seconds: float = 0.04,
        failed: bool = False,
        reply_text: str = "",
    ) -> Self:
        call_id = self.add_call(name, arguments, model_seconds, reply_text)
        return self.wait(duration_seconds).add_result(call_id, output, failed)

    def add_api_error(self, text: str, seconds: float = 2) -> Self:
        message = {"model": "<synthetic>", "content": [{"type": "text", "text": text}]}
        self.wait(seconds).add_line("assistant", message=message, isApiErrorMessage=True)
        return self

    def add_delegation(
        self, task: str, prompt: str, agent: str = "general-purpose", model: str = "", background: bool = False
    ) -> Claude:
        child = self.create_subagent(model)
        child.call_id = self.add_call("Agent", {"description": task, "prompt": prompt, "subagent_type": agent})
        meta = {"agentType": agent, "description": task, "toolUseId": child.call_id}
        meta |= {"parentAgentId": self.agent_id} if self.agent_id else {}
        self.recording.writes.append(Write(self.clock, child.path.replace(".jsonl", ".meta.json"), meta))
        child.clock = self.clock
        if background:
            spawn_result = {"status": "async_launched", "agentId": child.id}
            self.wait(0.05).add_result(child.call_id, "Async agent launched.", toolUseResult=spawn_result)
        return child.wait(0.1).add_prompt(prompt)

    def create_subagent(self, model: str = "") -> Claude:
        child = Claude(self.recording, self.clock, self.cwd, self.branch, model or self.model)
        child.id = child.agent_id = self.recording.generate_id("a")
        child.root_id, child.path = (
            self.root_id,
            f"{self.project_directory}/{self.root_id}/subagents/agent-{child.id}.jsonl",
        )
        return child

    def collect_result(self, child: Claude) -> Self:
        """Write a foreground child's last reply as the result of the call that started it."""
        self.clock = max(self.clock, child.clock) + 0.1
        last_reply = child.lines[-1]["message"]["content"][0].get("text", "")
        return self.add_result(child.call_id, last_reply, toolUseResult={"status": "completed", "agentId": child.id})

    def add_notice(self, child: Claude, summary: str, status: str = "completed") -> Self:
        self.clock = max(self.clock, child.clock) + 0.1
        parts = f"<task-id>{child.id}</task-id><status>{status}</status><summary>{summary}</summary>"
        return self.add_prompt(f"<task-notification>{parts}</task-notification>")

    def create_fork(self, seconds_later: float = 30, marked: bool = True) -> Claude:
        fork = Claude(self.recording, self.clock + seconds_later, self.cwd, self.branch, self.model)
        fork.context = self.context
        for line in self.lines:
            origin = {"requestSessionId": self.id} if marked and line["type"] == "assistant" else {}
            fork.lines.append(origin | line | {"sessionId": fork.id})
            fork.write(fork.lines[-1])
        return fork


class Codex(Transcript):
    def __init__(
        self,
        recording: Recording,
        clock: float,
        cwd: str = "/work/app",
        branch: str = "main",
        model: str = "gpt-5.5",
        **meta: Any,
    ) -> None:
        super().__init__(recording, clock, cwd, branch, model)
        self.id, self.ordinal = self.generate_ordered_id(), 0
        self.path = (
            f".codex/sessions/{datetime.fromtimestamp(clock):%Y/%m/%d/rollout-%Y-%m-%dT%H-%M-%S}-{self.id}.jsonl"
        )
        identity = {"id": self.id, "timestamp": self.timestamp, "cwd": cwd, "cli_version": "0.177.4"}
        self.add_line("session_meta", **identity | {"git": {"branch": branch}} | meta)

    def generate_ordered_id(self) -> str:
        """A UUIDv7, which sorts by time."""
        random_part = uuid.UUID(self.recording.generate_uuid()).hex
        return str(uuid.UUID(f"{round(self.clock * 1000):012x}7{random_part[13:]}"))

    def add_line(self, kind: str, /, **payload: Any) -> Self:
        self.write({"timestamp": self.timestamp, "ordinal": self.ordinal, "type": kind, "payload": payload})
        self.ordinal += 1
        return self

    def set_title(self, title: str) -> Self:
        entry = {"id": self.id, "thread_name": title, "updated_at": self.timestamp}
        self.recording.writes.append(Write(self.clock, ".codex/session_index.jsonl", entry))
        return self

    def add_prompt(self, text: str) -> Self:
        self.wait(0.01).add_line("event_msg", type="task_started", turn_id=self.generate_ordered_id())
        self.add_line("turn_context", model=self.model)
        item = {"type": "UserMessage", "content": [{"type": "text", "text": text}]}
        return self.add_line("event_msg", type="item_completed", item=item)

    def write_usage(self) -> None:
        cached, added, output = self.generate_usage()
        usage = {"input_tokens": cached + added, "cached_input_tokens": cached, "output_tokens": output}
        self.add_line(
            "token_usage_record", response_id=self.recording.generate_id("resp_"), model=self.model, usage=usage
        )

    def add_call(self, name: str, arguments: dict[str, Any], seconds: float = 2) -> str:
        call_id = self.recording.generate_id("call_")
        self.wait(seconds)
        self.add_line(
            "response_item", type="function_call", name=name, call_id=call_id, arguments=json.dumps(arguments)
        )
        self.write_usage()
        return call_id

    def add_result(self, call_id: str, output: str) -> Self:
        return self.add_line("response_item", type="function_call_output", call_id=call_id, output=output)

    def run_command(
        self, command: str, output: str = "", *, model_seconds: float = 2, duration_seconds: float = 0.1, code: int = 0
    ) -> Self:
        call_id = self.add_call("exec_command", {"cmd": command}, model_seconds)
        return self.wait(duration_seconds).add_result(call_id, f"Process exited with code {code}\nOutput:\n{output}")

    def apply_patch(self, path: str, diff: str, model_seconds: float = 2) -> Self:
        patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n{diff}\n*** End Patch"
        call_id = self.add_call("apply_patch", {"input": patch}, model_seconds)
        return self.wait(0.03).add_result(call_id, f"Success. Updated the following files:\nM {path}")

    def add_reply(self, text: str, seconds: float = 2) -> Self:
        content = [{"type": "output_text", "text": text}]
        self.wait(seconds).add_line("response_item", type="message", role="assistant", content=content)
        self.write_usage()
        return self.add_line("event_msg", type="task_complete")

    def spawn_agent(self, task_name: str, prompt: str, role: str = "worker", model: str = "") -> Codex:
        call_id = self.add_call("spawn_agent", {"task_name": task_name, "message": prompt})
        spawn = {"parent_thread_id": self.id, "agent_path": f"/root/{task_name}", "agent_role": role}
        source = {"subagent": {"thread_spawn": spawn}}
        child = Codex(self.recording, self.clock + 0.05, self.cwd, self.branch, model or self.model, source=source)
        self.wait(0.1).add_result(call_id, json.dumps({"task_name": spawn["agent_path"]}))
        return child.add_prompt(prompt)

    def wait_for(self, *children: Codex) -> Self:
        call_id = self.add_call("wait_agent", {"timeout_ms": 600_000})
        self.clock = max(self.clock, *(child.clock for child in children)) + 0.1
        return self.add_result(call_id, "Wait completed.")
