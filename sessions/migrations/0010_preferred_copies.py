import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("htmlgraph", "0009_span_conversations"),
    ]

    operations = [
        migrations.AddField(
            model_name="session",
            name="children_check_at",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="session",
            name="copy_started_at",
            field=models.BigIntegerField(db_default=0),
        ),
        migrations.AddField(
            model_name="session",
            name="preferred_copy",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="htmlgraph.session",
            ),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(
                condition=models.Q(("preferred_copy__isnull", False)), fields=["preferred_copy"], name="session_copies"
            ),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(
                condition=models.Q(("children_check_at__isnull", False)),
                fields=["children_check_at"],
                name="session_children_check",
            ),
        ),
        # The next import compares the stored copies, writes placeholders and derives titles. 2**62 is `METADATA_ONLY`.
        migrations.RunSQL(
            f"UPDATE htmlgraph_session SET stale_from = {2**62} WHERE stale_from IS NULL", migrations.RunSQL.noop
        ),
    ]
