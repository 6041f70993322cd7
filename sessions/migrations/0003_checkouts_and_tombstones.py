import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("htmlgraph", "0002_search_index"),
    ]

    operations = [
        migrations.AddField("deletedsession", "address", models.TextField(db_default="")),
        migrations.AddField("deletedsession", "remote_uids", models.TextField(db_default="")),
        migrations.AddField("workspace", "excluded_repositories", models.JSONField(default=list)),
        migrations.CreateModel(
            name="Checkout",
            fields=[
                ("digest", models.BigIntegerField(primary_key=True, serialize=False)),
                ("name", models.TextField(db_default="")),
                ("repository", models.TextField(db_default="")),
                ("remote", models.TextField(db_default="")),
                ("directories", models.JSONField(default=list)),
                ("project", models.TextField(db_default="")),
            ],
        ),
        migrations.CreateModel(
            name="DeletedFile",
            fields=[
                ("digest", models.TextField(primary_key=True, serialize=False)),
                ("signature", models.TextField(db_default="")),
                ("is_permanent", models.BooleanField(db_default=False)),
            ],
        ),
        migrations.CreateModel(
            name="LocalNamespace",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uuid", models.TextField(unique=True)),
                ("first_session_id", models.BigIntegerField(db_default=0)),
            ],
        ),
        migrations.CreateModel(
            name="TeamServer",
            fields=[
                ("url", models.TextField(primary_key=True, serialize=False)),
            ],
        ),
        migrations.AddField(
            model_name="deletedsession",
            name="cutoff_at",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="note",
            name="repository",
            field=models.TextField(db_default=""),
        ),
        migrations.AddField(
            model_name="workspace",
            name="fingerprint",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="session",
            name="checkout",
            field=models.ForeignKey(
                db_constraint=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="htmlgraph.checkout",
            ),
        ),
    ]
