"""Distinguishing the user's input from the other text in `user` lines."""

import re

from sessions.core.records import Role

INTERRUPTION_PREFIX = "[Request interrupted by user"
CAVEAT_PREFIXES = ("<local-command-caveat>", "Caveat: The messages below were generated")
COMPACTION_SUMMARY = "This session is being continued from a previous conversation"
CLIENT_TEXT_PREFIXES = ("<local-command-", "<bash-std", "<system-reminder>", "<ide_", "<user-prompt-submit-hook>")
OUTPUT_TAG = re.compile(r"</?(?:local-command-std(?:out|err)|bash-std(?:out|err)|system-reminder)>")
CONTEXT_TAG = re.compile(r"\s*<(ide_\w+|system-reminder)>")
TEAMMATE_TAG = re.compile(r"</?teammate-message[^>]{0,1000}>")
# Workflow agents and forked subagents get their task after a preamble.
PREAMBLE_END = re.compile(r"The computed task text follows:|Your directive:")


def get_tag_content(name: str, text: str) -> str:
    return text.partition(f"<{name}>")[2].partition(f"</{name}>")[0].strip()


def classify_user_text(text: str, is_meta: bool, is_delegate: bool = False, is_typed: bool = False) -> tuple[Role, str]:
    """Return the role of `text`, and `text` without the client's tags."""
    start = text[:200].lstrip()
    if start.startswith(("<command-name>", "<command-message>")):
        name = get_tag_content("command-name", text) or "/" + get_tag_content("command-message", text)
        # Skills and custom commands, which go to the model, put the message first.
        role: Role = "prompt" if start.startswith("<command-message>") else "command"
        return role, f"{name} {get_tag_content('command-args', text)}".strip()
    if start.startswith("<bash-input>"):
        return "command", "! " + get_tag_content("bash-input", text)
    if is_typed and not start.startswith(CLIENT_TEXT_PREFIXES):
        return "prompt", text
    if start.startswith("<task-notification>"):
        return "notice", "\n\n".join(
            filter(None, (get_tag_content("summary", text), get_tag_content("result", text)))
        ) or text
    if "<teammate-message" in text:
        return "prompt" if is_delegate else "notice", TEAMMATE_TAG.sub("", text).strip()
    if start.startswith(CLIENT_TEXT_PREFIXES):
        return "context", OUTPUT_TAG.sub("", text).strip()
    return "context" if is_meta else "prompt", text


def split_leading_context(text: str) -> tuple[str, str]:
    """Separate the elements that an editor or the client put before a prompt. Without both, return `("", text)`."""
    start = 0
    while tag := CONTEXT_TAG.match(text, start):
        closing_tag = f"</{tag[1]}>"
        if (end := text.find(closing_tag, tag.end())) < 0:
            return "", text
        start = end + len(closing_tag)
    prompt = text[start:].strip() if start else ""
    # An element can quote its own closing tag.
    if not prompt or prompt.endswith(closing_tag):
        return "", text
    return OUTPUT_TAG.sub("", text[:start]).strip(), prompt


def split_preamble(text: str) -> tuple[str, str]:
    match = PREAMBLE_END.search(text)
    return (text[: match.end()], text[match.end() :].strip()) if match else ("", text)
