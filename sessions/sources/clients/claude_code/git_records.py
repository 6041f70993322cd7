"""Claude Code's own records of commits, pushes and pull requests."""

from contextlib import suppress

import msgspec
from msgspec import Struct

from sessions.core import artifacts
from sessions.core.artifacts import ArtifactFields


class Operation(Struct):
    sha: str = ""
    kind: str = ""
    branch: str = ""
    url: str = ""
    action: str = ""


class GitOperation(Struct):
    commit: Operation | None = None
    push: Operation | None = None
    pr: Operation | None = None


class ShellResult(Struct, rename="camel"):
    git_operation: GitOperation | None = None


_decoder = msgspec.json.Decoder(ShellResult)


def parse_git_operation(tool_use_result: msgspec.Raw) -> list[ArtifactFields]:
    operation = None
    with suppress(msgspec.DecodeError):
        operation = _decoder.decode(tool_use_result).git_operation
    if not operation:
        return []
    found: list[ArtifactFields | None] = []
    if (commit := operation.commit) and commit.kind in (artifacts.COMMITTED, artifacts.AMENDED):  # not a cherry-pick
        found.append(ArtifactFields("commit", commit.kind, commit.sha, branch=commit.branch))
    if operation.push:
        found.append(ArtifactFields("push", branch=operation.push.branch))
    if pull_request := operation.pr:
        action = artifacts.OPENED if pull_request.action == "created" else artifacts.LINKED
        found.append(artifacts.parse_pull_request(pull_request.url, action))
    return list(filter(None, found))
