"""The working directory, checkout and branch that a recording is attributed to."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from htmlgraph import _rpc
from htmlgraph._shared.checkout import Checkout, locate_checkout, read_branch


@dataclass(frozen=True)
class Location:
    cwd: str
    checkout: Checkout
    branch: str

    @property
    def id_scope(self) -> str:
        """The scope in which a caller's id is unique. The URL keeps a team session from resuming a private one."""
        return f"{self.checkout.project} {_rpc.get_team_url()}".strip()

    @property
    def root_directory(self) -> str:
        return self.checkout.worktree or self.checkout.repository


def get_current_location() -> Location:
    cwd = ""
    with suppress(OSError):
        cwd = str(Path.cwd())
    checkout = locate_checkout(cwd)
    return Location(cwd, checkout, read_branch(checkout))
