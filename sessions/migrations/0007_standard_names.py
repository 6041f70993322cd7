from django.db import migrations, models

MODELS = {
    "Caption": "GeneratedTitle",
    "Dossier": "StoredMetadata",
    "Launch": "SpawnCall",
    "Setting": "ContextValue",
    "Spend": "CostBucket",
    "Workspace": "Installation",
}
FIELDS = {
    "event": {"reading": "parse_generation"},
    "installation": {
        "readings_given": "generation_count",
        "roots_addressed": "root_address_count",
        "unfinished_places": "pending_import_paths",
    },
    "modelcall": {"reading": "parse_generation"},
    "session": {
        "born_at": "created_at",
        "children_addressed": "child_address_count",
        "displaced": "is_superseded",
        "doing": "current_tool_call",
        "doing_activity": "current_activity",
        "family": "root_native_id",
        "given_title": "client_title",
        "minor": "is_internal",
        "own_title": "custom_title",
        "realm": "id_scope",
        "repeats": "repeat_count",
        "stints": "intervals",
        "subtree_minor": "is_subtree_internal",
        "told_succeeded": "reported_as_success",
        "working": "working_ms",
    },
    "feature": {"own_title": "custom_title"},
    "sourcefile": {"reading": "parse_generation", "superseded": "superseded_generation"},
    "namespace": {"holder": "owner_key"},
    "storedmetadata": {"facts": "data"},
    "token": {"ended": "is_revoked"},
    "tracespan": {"holder": "owner_key", "unplaced": "awaiting_parent"},
}


class Migration(migrations.Migration):
    dependencies = [("htmlgraph", "0006_span_senders")]
    operations = [
        migrations.RemoveIndex("session", "session_children"),
        migrations.RemoveIndex("sourcefile", "file_superseded"),
        migrations.RemoveIndex("tracespan", "tracespan_unplaced"),
        migrations.RemoveIndex("launch", "launch_order"),
        migrations.RemoveConstraint("launch", "launch_key"),
        *(migrations.RenameModel(old, new) for old, new in MODELS.items()),
        *(migrations.RenameField(model, old, new) for model, names in FIELDS.items() for old, new in names.items()),
        migrations.AddIndex(
            "session",
            models.Index(fields=["parent", "active_at", "is_subtree_internal", "path"], name="session_children"),
        ),
        migrations.AddIndex(
            "sourcefile",
            models.Index(
                fields=["superseded_generation"],
                name="file_superseded",
                condition=models.Q(superseded_generation__gt=0),
            ),
        ),
        migrations.AddIndex(
            "tracespan",
            models.Index(fields=["trace"], name="tracespan_awaiting_parent", condition=models.Q(awaiting_parent=True)),
        ),
        migrations.AddIndex("spawncall", models.Index(fields=["session", "position"], name="spawncall_order")),
        migrations.AddConstraint("spawncall", models.UniqueConstraint(fields=["key", "session"], name="spawncall_key")),
    ]
