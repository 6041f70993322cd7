"""Creating a new SQLite database from the current models. Replaying every migration would take seconds."""

from importlib import import_module

from django.apps import apps
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder

SEARCH_INDEX_MIGRATION = "sessions.migrations.0002_search_index"  # the only table that has no model


def create_initial_schema() -> None:
    loader, recorder = MigrationLoader(None), MigrationRecorder(connection)
    with connection.schema_editor() as editor:
        for app_label in sorted(loader.migrated_apps):
            for model in apps.get_app_config(app_label).get_models():
                editor.create_model(model)
        import_module(SEARCH_INDEX_MIGRATION).create(apps, editor)
    recorder.ensure_schema()
    recorder.migration_qs.bulk_create(recorder.Migration(app=app, name=name) for app, name in loader.graph.nodes)
