import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("htmlgraph", "0013_token_use"),
    ]

    operations = [
        migrations.CreateModel(
            name="Image",
            fields=[
                ("digest", models.TextField(primary_key=True, serialize=False)),
                ("data", models.BinaryField()),
            ],
        ),
        migrations.AddField(
            model_name="event",
            name="image",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="htmlgraph.image",
            ),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(condition=models.Q(("image__isnull", False)), fields=["image"], name="event_image"),
        ),
    ]
