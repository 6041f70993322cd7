from typing import Any

from django.db import migrations, models


def increment_revisions(apps: Any, editor: Any) -> None:
    """Make the next push replace the copies that the previous redaction rules produced."""
    workspace, session, event = (apps.get_model("htmlgraph", name) for name in ("Workspace", "Session", "Event"))
    if not workspace.objects.exists():
        return
    local_sessions = session.objects.filter(namespace="")
    # A session's revision follows the clock, so it can be ahead of the workspace's.
    latest_revision = max(
        model.objects.aggregate(latest=models.Max("revision"))["latest"] or 0 for model in (workspace, session)
    )
    workspace.objects.update(revision=latest_revision + 1)
    event.objects.filter(session__in=local_sessions, inherited=False).update(revision=latest_revision + 1)
    local_sessions.filter(stale_from=None).update(revision=latest_revision + 1)


class Migration(migrations.Migration):
    dependencies = [("htmlgraph", "0004_unbounded_indexes")]
    operations = [
        migrations.CreateModel(
            name="MaskedString",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("text", models.TextField(unique=True)),
            ],
        ),
        migrations.RunPython(increment_revisions, migrations.RunPython.noop),
    ]
