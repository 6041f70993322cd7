"""Detecting a rewind, which has no line of its own: a later message has the same parent as an earlier prompt."""

import zlib

from msgspec import Struct

from sessions.sources.clients.claude_code.schema import Line

MAX_TRACKED_PROMPTS = 1000


class RewindTracker(Struct, omit_defaults=True):
    parent_checksums: list[int] = []  # of the prompts on the current branch, oldest first
    last_prompt_uuid: str | None = None
    last_prompt_at: int = 0

    def add_prompt(self, line: Line, at: int) -> None:
        if self._is_new_line(line, at):
            self.parent_checksums = [*self.parent_checksums[1 - MAX_TRACKED_PROMPTS :], _hash_parent(line)]
            self.last_prompt_uuid, self.last_prompt_at = line.uuid, at

    def pop_rewound_prompts(self, line: Line, at: int) -> int:
        """Return the number of prompts that `line` removes from the current branch."""
        if not self._is_new_line(line, at) or (checksum := _hash_parent(line)) not in self.parent_checksums:
            return 0
        index = self.parent_checksums.index(checksum)
        rewound_count = len(self.parent_checksums) - index
        del self.parent_checksums[index:]
        return rewound_count

    def _is_new_line(self, line: Line, at: int) -> bool:
        """A line that is logged again keeps its uuid and timestamp."""
        return line.parent_uuid != "" and line.uuid != self.last_prompt_uuid and at >= self.last_prompt_at


def _hash_parent(line: Line) -> int:
    return zlib.crc32((line.parent_uuid or "").encode())
