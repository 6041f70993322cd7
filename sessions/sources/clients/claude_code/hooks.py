"""Recognizing the lines that report a failed or blocking hook."""

import re

import msgspec

from sessions.core.records import ContextName
from sessions.sources.clients.claude_code.schema import Attachment
from sessions.sources.formats.content_blocks import extract_text

# Before attachments, a system line had the hook's name in bold, then its command in brackets.
FAILURE_MESSAGE = re.compile(r"\x1b\[1m([^\x1b]+)\x1b\[22m (\[.*?\] failed (?:with|to run)\b.*)", re.DOTALL)


def parse_hook_attachment(attachment: Attachment) -> tuple[ContextName, str] | None:
    """Return the marker's name and text, or None if `attachment` reports no failure."""
    name, command = ContextName.HOOK_FAILED, attachment.command
    match attachment.type, attachment.blocking_error:
        case "hook_non_blocking_error", _:
            reason = attachment.stderr or f"Exit code {attachment.exit_code}"
        case "hook_error_during_execution", _:
            reason = msgspec.json.decode(attachment.content or b"null")
        case "hook_blocking_error", dict(error):
            name, reason, command = ContextName.HOOK_BLOCKED, error.get("blockingError"), error.get("command")
        case _:
            return None
    return name, f"{attachment.hook_name or 'Hook'}: {extract_text(reason).strip()}\n\n{extract_text(command)}".strip()


def parse_failure_message(content: str) -> str:
    """Return the marker's text, or "" if `content` reports no failure."""
    match = FAILURE_MESSAGE.match(content)
    return f"{match[1]}: {match[2]}" if match else ""
