from typing import Any

from django.db import migrations

# The index holds no text of its own: a row's id is a body's id.
CREATE = {
    "sqlite": (
        "CREATE VIRTUAL TABLE htmlgraph_search"
        " USING fts5(words, content='', columnsize=0, tokenize='unicode61 remove_diacritics 2')",
        # Fewer, larger merges while importing.
        "INSERT INTO htmlgraph_search (htmlgraph_search, rank) VALUES ('hashsize', 16000000)",
        "INSERT INTO htmlgraph_search (htmlgraph_search, rank) VALUES ('automerge', 16)",
        "INSERT INTO htmlgraph_search (htmlgraph_search, rank) VALUES ('crisismerge', 48)",
    ),
    "postgresql": (
        "CREATE TABLE htmlgraph_search (rowid bigint PRIMARY KEY, words tsvector NOT NULL)",
        "CREATE INDEX htmlgraph_search_words ON htmlgraph_search USING gin (words)",
    ),
}


def create(apps: Any, editor: Any) -> None:
    for statement in CREATE[editor.connection.vendor]:
        editor.execute(statement)


def drop(apps: Any, editor: Any) -> None:
    editor.execute("DROP TABLE htmlgraph_search")


class Migration(migrations.Migration):
    dependencies = [("htmlgraph", "0001_initial")]
    operations = [migrations.RunPython(create, drop)]
