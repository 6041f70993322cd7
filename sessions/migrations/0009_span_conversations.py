from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("htmlgraph", "0008_call_billing"),
    ]

    operations = [
        migrations.AddField(
            model_name="tracespan",
            name="conversation",
            field=models.TextField(db_default=""),
        ),
        migrations.AddField(
            model_name="tracespan",
            name="started_conversation",
            field=models.TextField(db_default=""),
        ),
        migrations.AddIndex(
            model_name="tracespan",
            index=models.Index(
                condition=models.Q(("started_conversation__gt", "")),
                fields=["started_conversation"],
                name="tracespan_started_conversation",
            ),
        ),
    ]
