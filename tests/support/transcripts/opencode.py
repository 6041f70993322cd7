import json
import sqlite3
from itertools import count
from types import SimpleNamespace

from tests.support.sandbox import BASE_TIME

SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE session (id PRIMARY KEY, parent_id, directory, title, time_created, time_updated);
CREATE TABLE message (id PRIMARY KEY, session_id, time_created, time_updated, data);
CREATE TABLE part (id PRIMARY KEY, message_id, session_id, time_updated, data);
CREATE INDEX message_session ON message (session_id, time_created, id);
CREATE INDEX part_message ON part (message_id, id);
CREATE INDEX part_session ON part (session_id);
"""
TOKENS = {"input": 10, "output": 20, "reasoning": 5, "cache": {"read": 300, "write": 40}}


class Database:
    def __init__(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path, self.clock = path, count(BASE_TIME * 1000, 100)
        self.connection = sqlite3.connect(path, isolation_level=None)
        self.connection.executescript(SCHEMA)

    def replace_row(self, table, *values):
        self.connection.execute(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(values))})", values)

    def add_session(self, name, parent=None, title="New session - 2026-05-28T20:26:40.000Z"):
        now = next(self.clock)
        self.replace_row("session", name, parent, "/work/app", title, now, now)

    def add_message(self, session, at=None, **data):
        now = next(self.clock)
        key = f"{session}-{at or now}"
        self.replace_row("message", key, session, at or now, now, json.dumps(data))
        return SimpleNamespace(key=key, session=session, at=at or now)

    def add_part(self, message, key=None, **data):
        now = next(self.clock)
        self.replace_row("part", key or f"part-{now}", message.key, message.session, now, json.dumps(data))

    def add_prompt(self, session, text="Tidy the shelf", at=None):
        message = self.add_message(session, at, role="user")
        self.add_part(message, type="text", text=text)
        return message

    def add_response(self, session, at=None, **data):
        completed_fields = {
            "time": {"completed": next(self.clock) + 1000},
            "finish": "stop",
            "tokens": TOKENS,
            "cost": 0.25,
        }
        return self.add_message(session, at, role="assistant", modelID="some-model", **completed_fields | data)

    def add_turn(self, session, **options):
        self.add_session(session, **options)
        return self.add_prompt(session), self.add_response(session)

    def add_run(self, run_number, step_count, generate_text):
        self.add_session(name := f"run{run_number}")
        self.add_prompt(name, generate_text())
        for _ in range(step_count):
            state = {"status": "completed", "input": {"command": generate_text()}, "output": generate_text()}
            self.add_part(
                self.add_response(name, finish="tool-calls"), type="tool", tool="bash", callID="a", state=state
            )
        self.add_part(self.add_response(name), type="text", text=generate_text())
