from typing import Any

import django.db.models.deletion
from django.db import migrations, models

METADATA_ONLY = 2**62


def invalidate_summaries(apps: Any, editor: Any) -> None:
    """Make the next import derive the turns of the stored sessions."""
    apps.get_model("htmlgraph", "SessionDetail").objects.update(checkpoint=b"")
    apps.get_model("htmlgraph", "Session").objects.filter(stale_from=None).update(stale_from=METADATA_ONLY)


class Migration(migrations.Migration):
    dependencies = [
        ("htmlgraph", "0011_prompt_count"),
    ]

    operations = [
        migrations.CreateModel(
            name="Turn",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.BigIntegerField(db_default=0)),
                ("position", models.BigIntegerField(db_default=0)),
                ("started_at", models.BigIntegerField(db_default=0)),
                ("ended_at", models.BigIntegerField(db_default=0)),
                ("working_ms", models.BigIntegerField(db_default=0)),
                ("prompt_key", models.BigIntegerField(null=True)),
                ("answer_key", models.BigIntegerField(null=True)),
                ("failure_count", models.BigIntegerField(db_default=0)),
                ("edit_count", models.BigIntegerField(db_default=0)),
            ],
        ),
        migrations.AddField(
            model_name="session",
            name="attention",
            field=models.TextField(db_default=""),
        ),
        migrations.AddField(
            model_name="session",
            name="dismissed_at",
            field=models.BigIntegerField(db_default=0),
        ),
        migrations.AddField(
            model_name="session",
            name="is_resumed",
            field=models.BooleanField(db_default=False),
        ),
        migrations.AddField(
            model_name="session",
            name="is_resumption",
            field=models.BooleanField(db_default=False),
        ),
        migrations.AddField(
            model_name="session",
            name="last_work_key",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="session",
            name="turn_count",
            field=models.BigIntegerField(db_default=0),
        ),
        migrations.AddField(
            model_name="sessiondetail",
            name="plan_key",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="sessiondetail",
            name="tasks",
            field=models.BinaryField(db_default=b""),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(
                condition=models.Q(("attention", ""), _negated=True), fields=["ended_at"], name="session_attention"
            ),
        ),
        migrations.AddField(
            model_name="turn",
            name="session",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="htmlgraph.session",
            ),
        ),
        migrations.AddConstraint(
            model_name="turn",
            constraint=models.UniqueConstraint(fields=("session", "number"), name="turn_number"),
        ),
        migrations.RunPython(invalidate_summaries, migrations.RunPython.noop),
    ]
