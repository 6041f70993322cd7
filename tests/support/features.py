"""Builders of sessions with the evidence that features are inferred from."""

from tests.support.sandbox import BASE_TIME

ISSUE_URL = "https://github.com/acme/shop/issues/12"


def add_session(sandbox, prompt, branch="main", **options):
    """Each session starts after the previous one."""
    clock = options.pop("clock", BASE_TIME + 60 * len(sandbox.recording.writes))
    return sandbox.create_claude(clock, branch=branch, **options).add_prompt(prompt).add_reply("Ok")


def add_commit(transcript, branch, subject="Fix the cart", sha="1a2b3c4"):
    transcript.add_tool_call("Bash", {"command": f"git commit -m '{subject}'"}, f"[{branch} {sha}] {subject}")
    return transcript.add_reply("Committed")


def open_pull_request(transcript, number):
    transcript.add_tool_call("Bash", {"command": "gh pr create --fill"}, f"https://github.com/acme/shop/pull/{number}")
    return transcript.add_reply("Opened")


def list_features(sandbox):
    """Return each feature's session count."""
    return {item["id"]: item["sessions"] for item in sandbox.run_json("feature", "list")}
