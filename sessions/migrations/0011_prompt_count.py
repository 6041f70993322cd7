from django.apps.registry import Apps
from django.db import migrations, models


def invalidate_derived_data(apps: Apps, schema_editor: object) -> None:
    """The next import derives titles, call counts, tool times and cost completeness again from stored events."""
    apps.get_model("htmlgraph", "SessionDetail").objects.exclude(checkpoint=b"").update(checkpoint=b"")
    sessions = apps.get_model("htmlgraph", "Session").objects
    sessions.update(stale_from=0)
    # Subtree totals read this flag, and a share link computes them before any import.
    sessions.filter(models.Q(placeholder=True) | models.Q(missing_children__gt=0)).update(cost_complete=False)


class Migration(migrations.Migration):
    dependencies = [("htmlgraph", "0010_preferred_copies")]
    operations = [
        migrations.AddField("sessiondetail", "prompt_count", models.BigIntegerField(db_default=0)),
        migrations.RunPython(invalidate_derived_data, migrations.RunPython.noop),
    ]
