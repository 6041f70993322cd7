from functools import partial
from typing import Any

from django.db import migrations

# A B-tree entry on PostgreSQL holds about 2.7 kB, and a tsvector 1 MB. SQLite has neither limit.
POSTGRESQL_STATEMENTS = (
    "DROP INDEX event_edits",
    "CREATE INDEX event_edits ON htmlgraph_event USING spgist (path) WHERE kind = 'FileEdit'",
    "ALTER TABLE htmlgraph_setting DROP CONSTRAINT setting_name",
    "CREATE UNIQUE INDEX setting_name ON htmlgraph_setting (session_id, md5(name), position)",
    "ALTER TABLE htmlgraph_search ADD COLUMN word_set text[]",
    "CREATE INDEX htmlgraph_search_word_set ON htmlgraph_search USING gin (word_set) WHERE word_set IS NOT NULL",
)
REVERSE_STATEMENTS = (
    "DROP INDEX event_edits",
    "CREATE INDEX event_edits ON htmlgraph_event (path, at, key, inherited, kind) WHERE kind = 'FileEdit'",
    "DROP INDEX setting_name",
    "ALTER TABLE htmlgraph_setting ADD CONSTRAINT setting_name UNIQUE (session_id, name, position)",
    "ALTER TABLE htmlgraph_search DROP COLUMN word_set",
)


def execute_on_postgresql(statements: tuple[str, ...], apps: Any, editor: Any) -> None:
    for statement in statements if editor.connection.vendor == "postgresql" else ():
        editor.execute(statement)


class Migration(migrations.Migration):
    dependencies = [("htmlgraph", "0003_checkouts_and_tombstones")]
    operations = [
        migrations.RunPython(
            partial(execute_on_postgresql, POSTGRESQL_STATEMENTS), partial(execute_on_postgresql, REVERSE_STATEMENTS)
        )
    ]
