from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("htmlgraph", "0007_standard_names"),
    ]

    operations = [
        migrations.AddField(
            model_name="modelcall",
            name="region",
            field=models.TextField(db_default=""),
        ),
        migrations.AddField(
            model_name="modelcall",
            name="web_searches",
            field=models.BigIntegerField(db_default=0),
        ),
    ]
