"""The messages and retrieved documents in a span's attributes, under the GenAI conventions and OpenInference."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from sessions.sources.otlp.attributes import Attributes, get_text, parse_json

REPLY_ROLES = ("assistant", "model")  # Gemini's is `model`
REASONING = "reasoning"


class Message(NamedTuple):
    role: Any
    text: str
    reasoning: str


def list_messages(attributes: Attributes, direction: str) -> list[Message]:
    """`direction` is "input" or "output"."""
    messages = list(_parse_genai_messages(get_text(attributes, f"gen_ai.{direction}.messages")))
    return messages or list(_parse_openinference_messages(attributes, f"llm.{direction}_messages"))


def find_prompt(messages: list[Message]) -> tuple[str, bool]:
    """Return the last user message, since each request repeats the history, and whether a reply follows it."""
    is_answered = False
    for message in reversed(messages):
        if message.role == "user" and message.text:
            return message.text, is_answered
        is_answered |= message.role in REPLY_ROLES
    return "", False


def find_reply(messages: list[Message]) -> tuple[str, str]:
    """Return the text of the last reply, and the reasoning of all replies."""
    replies = [message for message in messages if message.role in REPLY_ROLES]
    text = next((reply.text for reply in reversed(replies) if reply.text), "")
    return text, "\n".join(reply.reasoning for reply in replies if reply.reasoning)


def get_retrieved_documents(attributes: Attributes) -> str:
    documents = (
        get_text(attributes, f"{prefix}.document.content", f"{prefix}.document.id")
        for prefix in _list_elements(attributes, "retrieval.documents", ".document.content", ".document.id")
    )
    return get_text(attributes, "gen_ai.retrieval.documents") or "\n\n".join(documents)


def _build_message(role: Any, parts: list[tuple[Any, str]]) -> Message:
    """`parts` has the type and text of each part."""
    text, reasoning = (
        "\n".join(text for part_type, text in parts if text and part_type == expected_type)
        for expected_type in ("text", REASONING)
    )
    return Message(role, text, reasoning)


def _parse_genai_messages(encoded: str) -> Iterator[Message]:
    messages = parse_json(encoded)
    for message in messages if isinstance(messages, list) else []:
        match message:
            case {"role": role, "parts": list(parts)}:
                objects = (part for part in parts if isinstance(part, dict) and part.get("type") in ("text", REASONING))
                yield _build_message(role, [(part["type"], get_text(part, "content")) for part in objects])
            case {"role": role, "content": str(content)}:
                yield Message(role, content, "")


def _parse_openinference_messages(attributes: Attributes, name: str) -> Iterator[Message]:
    for index in range(len(attributes)):
        message = f"{name}.{index}.message"
        if role := attributes.get(f"{message}.role"):
            # The Claude Agent SDK's instrumentation numbers `content`.
            names = [f"{message}.content", *_list_elements(attributes, f"{message}.content", "")]
            parts: list[tuple[Any, str]] = [("text", get_text(attributes, text_name)) for text_name in names]
            for part in _list_elements(attributes, f"{message}.contents", ".message_content.type"):
                is_reasoning = attributes[f"{part}.message_content.type"] == REASONING
                parts.append(
                    (REASONING if is_reasoning else "text", get_text(attributes, f"{part}.message_content.text"))
                )
            yield _build_message(role, parts)


def _list_elements(attributes: Attributes, name: str, *suffixes: str) -> Iterator[str]:
    """Yield the prefix of each element of a list that OpenInference flattened. An element has one of `suffixes`."""
    for index in range(len(attributes)):
        if not any(f"{name}.{index}{suffix}" in attributes for suffix in suffixes):
            return
        yield f"{name}.{index}"
