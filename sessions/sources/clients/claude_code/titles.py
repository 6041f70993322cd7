"""Custom titles. `/clear` copies one to the next session, and the client then generates no title for that session."""

import re

from msgspec import Struct

from sessions.sources.clients.claude_code.schema import Line

ADDRESSED_TITLE = re.compile(r"[1-9][a-z\d]* (.+)", re.DOTALL)  # as the hook sets it
CLEAR_COMMAND = "<command-name>/clear<"
NO_TITLE = " "  # an empty value would not replace the previous one


class TitleTracker(Struct):
    initial_text: str = ""  # of a title that precedes the first message, without its address
    has_started: bool = False
    is_inherited: bool = False

    def filter_title(self, title: str) -> str:
        """Return `title`, or `NO_TITLE` if it describes the conversation before `/clear`."""
        text = match[1] if (match := ADDRESSED_TITLE.fullmatch(title)) else ""
        if not self.has_started:
            self.initial_text = text
        return NO_TITLE if not title or (self.is_inherited and text == self.initial_text) else title

    def detect_inherited_title(self, line: Line) -> bool:
        """Return True at the `/clear` line that starts a session with an inherited title."""
        if self.has_started or line.type != "user" or line.is_meta:
            return False
        self.has_started = True
        content = line.message and line.message.content
        self.is_inherited = bool(self.initial_text) and isinstance(content, str) and content.startswith(CLEAR_COMMAND)
        return self.is_inherited
