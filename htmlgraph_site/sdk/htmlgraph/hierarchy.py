"""Sessions with inherited context, which fork and merge. State is stored, so all processes share it."""

import inspect
import json
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal

from htmlgraph import _rpc
from htmlgraph._propagation import CURRENT_SESSION
from htmlgraph.errors import MergeConflict
from htmlgraph.recording import Recording, SessionReference, resolve_session_key

Message = dict[str, str]
Model = Callable[[list[Message]], str] | Callable[[list[Message]], Awaitable[str]]

STORED_ROLE_AND_STATE = {
    "user": ("prompt", "pending"),
    "assistant": ("reply", "completed"),
    "system": ("context", None),
}


class HierarchicalSession(Recording):
    def __init__(
        self,
        id: str | None = None,
        *,
        model: Model | None = None,
        parent: SessionReference | None = None,
        isolate_context: bool = False,
        title: str = "",
        _relation: str = "",
    ) -> None:
        self._initialize(id, None)
        self.model = model
        parent_key = resolve_session_key(parent)
        if id and parent and parent_key and _rpc.send_request("taken", key=self.key, parent=parent_key):
            # Scope the id to the parent, or this would resume another parent's branch.
            _, parent_native_id, _, parent_id_scope = parent_key
            self.key = (*self.key[:3], f"{parent_id_scope} {parent_native_id}")
        relation = _relation or ("subagent" if parent or CURRENT_SESSION.get() else "spawned")
        self._write_open(parent_key, relation, title=title or id or "", isolated=isolate_context)

    def set_context(self, key: str, value: object) -> None:
        """Set `key` to `value`, which must be JSON-serializable."""
        self._write_record("set", values={key: json.dumps(value, allow_nan=False)})

    def get_context(self, key: str, default: Any = None) -> Any:
        return self.context.get(key, default)

    @property
    def context(self) -> dict[str, Any]:
        return {entry["name"]: entry["value"] for entry in _rpc.send_request("context", key=self.key)}

    @property
    def messages(self) -> list[Message]:
        return list(_rpc.send_request("messages", key=self.key))

    def add_message(self, role: str | Mapping[str, str], content: str = "") -> None:
        """Append a message. Pass `role` and `content`, or one mapping with both keys."""
        if not isinstance(role, str):
            return self.add_message(role["role"], role["content"])
        if role not in STORED_ROLE_AND_STATE:
            raise ValueError(f"role must be one of {', '.join(STORED_ROLE_AND_STATE)}, got {role!r}")
        stored_role, state = STORED_ROLE_AND_STATE[role]
        self._write_message(stored_role, content, None if self._context_tokens else state)
        return None

    def fork(self, id: str | None = None, *, isolate_context: bool = False) -> HierarchicalSession:
        return HierarchicalSession(id, model=self.model, parent=self, isolate_context=isolate_context, _relation="fork")

    def merge(self, branch: HierarchicalSession, prefer: Literal["branch", "target"] | None = None) -> None:
        if prefer not in ("branch", "target", None) or branch.key == self.key:
            raise ValueError(f"branch must be another session, and prefer 'branch', 'target' or None (got {prefer!r})")
        plan = _rpc.send_request("merge", key=self.key, branch=branch.key)
        if plan["conflicts"] and not prefer:
            raise MergeConflict(plan["conflicts"])
        skipped_keys = plan["conflicts"] if prefer == "target" else ()
        values = {name: value for name, value in plan["values"].items() if name not in skipped_keys}
        self._write_record("merge", branch_session=branch.key, values=values, messages=plan["messages"])
        if not self._context_tokens and plan["messages"] and plan["messages"][-1][1] == "reply":
            self.complete()

    def chat(self, content: str, *, model: Model | None = None, instructions: str = "") -> str:
        with self._begin_turn(content):
            reply = self._call_model(model, instructions)
            if inspect.isawaitable(reply):
                getattr(reply, "close", bool)()
                raise TypeError("This model is asynchronous. Use `await achat(...)`.")
            return self._record_reply(reply)

    async def achat(self, content: str, *, model: Model | None = None, instructions: str = "") -> str:
        async with self._begin_turn(content):
            reply = self._call_model(model, instructions)
            return self._record_reply(await reply if inspect.isawaitable(reply) else reply)

    def get_tree(self) -> str:
        def format_subtree(session: dict[str, Any], prefix: str, indent: str) -> list[str]:
            name = session["native_id"] if session["harness"] == "sdk" else session["title"]
            tree_lines = [prefix + name + " (merged)" * session["merged"]]
            for child in session["children"]:
                is_last = child is session["children"][-1]
                tree_lines += format_subtree(
                    child, indent + ("└── " if is_last else "├── "), indent + ("    " if is_last else "│   ")
                )
            return tree_lines

        return "\n".join(format_subtree(_rpc.send_request("tree", key=self.key), "", ""))

    def _begin_turn(self, content: str) -> HierarchicalSession:
        self.add_message("user", content)
        return self

    def _call_model(self, model: Model | None, instructions: str) -> str | Awaitable[str]:
        if not (model := model or self.model):
            raise ValueError("No model: pass `model`, a function from messages to a reply, to the session or this call")
        context = self.context
        system_prompt = "\n\n".join(
            filter(None, [instructions, f"Context: {json.dumps(context, ensure_ascii=False)}" if context else ""])
        )
        return model([{"role": "system", "content": system_prompt}] * bool(system_prompt) + self.messages)

    def _record_reply(self, reply: object) -> str:
        self._write_message("reply", reply)
        return str(reply)


create_hierarchical_session = HierarchicalSession


class Agent:
    def __init__(
        self, name: str, instructions: str = "", session: HierarchicalSession | None = None, model: Model | None = None
    ) -> None:
        self.name, self.instructions, self.model = name, instructions, model
        self.session = session or HierarchicalSession(title=name)
        self.session._write_record("adopt", agent=name)

    def chat(self, content: str) -> str:
        return self.session.chat(content, model=self.model, instructions=self.instructions)

    async def achat(self, content: str) -> str:
        return await self.session.achat(content, model=self.model, instructions=self.instructions)
