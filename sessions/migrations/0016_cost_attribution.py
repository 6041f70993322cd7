from typing import Any

import django.db.models.deletion
from django.db import migrations, models

METADATA_ONLY = 2**62
# Copilot CLI's totals were divided equally among its calls, so their counts repeat.
MARK_DIVIDED_TOTALS = (
    "UPDATE htmlgraph_modelcall SET kind = 'aggregate' WHERE session_id IN ("
    " SELECT c.session_id FROM htmlgraph_session s JOIN htmlgraph_modelcall c ON c.session_id = s.id"
    " WHERE s.harness = 'copilot' AND c.input + c.cache_read > 0"
    " GROUP BY c.session_id, c.input, c.cache_read HAVING COUNT(*) > 1)"
)


def invalidate_summaries(apps: Any, editor: Any) -> None:
    """Make the next import attribute the cost of the stored sessions."""
    apps.get_model("htmlgraph", "Session").objects.filter(stale_from=None).update(stale_from=METADATA_ONLY)


class Migration(migrations.Migration):
    dependencies = [
        ("htmlgraph", "0015_limits_and_notifications"),
    ]

    operations = [
        migrations.CreateModel(
            name="CostAttribution",
            fields=[
                (
                    "session",
                    models.OneToOneField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="htmlgraph.session",
                    ),
                ),
                ("summary", models.BinaryField()),
                ("checkpoint", models.BinaryField()),
            ],
        ),
        migrations.AddField(
            model_name="costbucket",
            name="cache_misses_cost",
            field=models.BigIntegerField(db_default=0),
        ),
        migrations.AddField(
            model_name="costbucket",
            name="conversation_cost",
            field=models.BigIntegerField(db_default=0),
        ),
        migrations.AddField(
            model_name="costbucket",
            name="output_cost",
            field=models.BigIntegerField(db_default=0),
        ),
        migrations.AddField(
            model_name="costbucket",
            name="startup_context_cost",
            field=models.BigIntegerField(db_default=0),
        ),
        migrations.AddField(
            model_name="costbucket",
            name="tool_results_cost",
            field=models.BigIntegerField(db_default=0),
        ),
        migrations.AddField(
            model_name="modelcall",
            name="cache_miss_reason",
            field=models.TextField(db_default=""),
        ),
        migrations.AddField(
            model_name="modelcall",
            name="context_limit",
            field=models.BigIntegerField(db_default=0),
        ),
        migrations.AddField(
            model_name="modelcall",
            name="kind",
            field=models.TextField(db_default=""),
        ),
        migrations.AddField(
            model_name="session",
            name="context_limit",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="session",
            name="context_tokens",
            field=models.BigIntegerField(null=True),
        ),
        migrations.CreateModel(
            name="CostFinding",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.TextField()),
                ("reason", models.TextField(db_default="")),
                ("cost", models.BigIntegerField(db_default=0)),
                ("is_exact", models.BooleanField(db_default=False)),
                ("count", models.BigIntegerField(db_default=0)),
                ("tokens", models.BigIntegerField(db_default=0)),
                ("event_key", models.BigIntegerField(null=True)),
                (
                    "session",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="htmlgraph.session",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["kind", "reason", "cost", "session", "is_exact"], name="finding_rank")
                ],
            },
        ),
        migrations.CreateModel(
            name="ToolCost",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("position", models.BigIntegerField(db_default=0)),
                ("at", models.BigIntegerField(db_default=0)),
                ("model", models.TextField(db_default="")),
                ("tool", models.TextField(db_default="")),
                ("skill", models.TextField(db_default="")),
                ("inherited", models.BooleanField(db_default=False)),
                ("cost", models.BigIntegerField(db_default=0)),
                (
                    "session",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="htmlgraph.session",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["session", "position"], name="toolcost_order"),
                    models.Index(fields=["tool", "skill", "at", "session", "model", "cost"], name="toolcost_group"),
                ],
            },
        ),
        migrations.RunSQL(MARK_DIVIDED_TOTALS, migrations.RunSQL.noop),
        migrations.RunPython(invalidate_summaries, migrations.RunPython.noop),
    ]
