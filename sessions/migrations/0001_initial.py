import uuid

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import sessions.models.imports


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Account",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("password", models.CharField(max_length=128, verbose_name="password")),
                ("username", models.TextField(unique=True)),
                ("role", models.TextField()),
                ("is_active", models.BooleanField(default=True)),
            ],
        ),
        migrations.CreateModel(
            name="Allocation",
            fields=[
                ("key", models.TextField(primary_key=True, serialize=False)),
                ("parent_key", models.TextField(db_default="")),
                ("uid", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Body",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("digest", models.BigIntegerField(unique=True)),
                ("is_json", models.BooleanField(db_default=False)),
                ("data", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="Caption",
            fields=[
                ("key", models.BigIntegerField(primary_key=True, serialize=False)),
                ("text", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="DeletedKey",
            fields=[
                ("key", models.BigIntegerField(primary_key=True, serialize=False)),
            ],
        ),
        migrations.CreateModel(
            name="DeletedSession",
            fields=[
                ("uid", models.TextField(primary_key=True, serialize=False)),
            ],
        ),
        migrations.CreateModel(
            name="Dossier",
            fields=[
                ("uid", models.TextField(primary_key=True, serialize=False)),
                ("facts", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="Feature",
            fields=[
                ("key", models.TextField(primary_key=True, serialize=False)),
                ("title", models.TextField(db_default="")),
                ("titled_at", models.BigIntegerField(db_default=0)),
                ("own_title", models.TextField(db_default="")),
                ("changed_at", models.BigIntegerField(db_default=0)),
                ("status", models.TextField(db_default="in-progress")),
            ],
        ),
        migrations.CreateModel(
            name="MovedWorktree",
            fields=[
                ("path", models.TextField(primary_key=True, serialize=False)),
                ("former_path", models.TextField()),
                ("moved_at", models.BigIntegerField(db_default=0)),
            ],
        ),
        migrations.CreateModel(
            name="Namespace",
            fields=[
                ("uuid", models.TextField(primary_key=True, serialize=False)),
                ("label", models.TextField(unique=True)),
                ("holder", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Note",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.TextField(unique=True)),
                ("namespace", models.TextField(db_default="")),
                ("feature", models.TextField(db_default="", db_index=True)),
                ("session_uid", models.TextField(db_default="", db_index=True)),
                ("project", models.TextField(db_default="")),
                ("team", models.TextField(db_default="")),
                ("title", models.TextField(db_default="")),
                ("author", models.TextField(db_default="")),
                ("at", models.BigIntegerField(db_default=0)),
                ("text", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Session",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uid", models.TextField(unique=True)),
                ("harness", models.TextField()),
                ("native_id", models.TextField(db_index=True)),
                ("family", models.TextField(db_default="")),
                ("realm", models.TextField(db_default="")),
                ("address", models.TextField(null=True, unique=True)),
                ("children_addressed", models.BigIntegerField(db_default=0)),
                ("namespace", models.TextField(db_default="")),
                ("person", models.TextField(db_default="owner")),
                ("revision", models.BigIntegerField(db_default=0)),
                ("pushed_revision", models.BigIntegerField(db_default=0)),
                ("linked_feature", models.TextField(null=True)),
                ("own_title", models.TextField(db_default="")),
                ("reserved", models.BooleanField(db_default=False)),
                ("displaced", models.BooleanField(db_default=False)),
                (
                    "claimed_parent",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="htmlgraph.session",
                    ),
                ),
                ("relation", models.TextField(db_default="")),
                ("evidence", models.TextField(db_default="")),
                ("cause_key", models.BigIntegerField(null=True)),
                ("scope", models.TextField(db_default="", db_index=True)),
                ("born_at", models.BigIntegerField(db_default=0, db_index=True)),
                (
                    "copied_from",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="htmlgraph.session",
                    ),
                ),
                ("copied_from_key", models.BigIntegerField(null=True)),
                ("diverged_at", models.BigIntegerField(null=True)),
                ("placeholder", models.BooleanField(db_default=True)),
                ("minor", models.BooleanField(db_default=False)),
                ("state", models.TextField(db_default="no-turn")),
                ("answered", models.BooleanField(db_default=False)),
                ("merged", models.BooleanField(db_default=False)),
                ("team", models.TextField(db_default="")),
                ("doing", models.TextField(db_default="")),
                ("doing_activity", models.BigIntegerField(db_default=0)),
                ("process", models.BinaryField(null=True)),
                ("written_at", models.BigIntegerField(db_default=0)),
                ("started_at", models.BigIntegerField(db_default=0)),
                ("ended_at", models.BigIntegerField(db_default=0)),
                ("given_title", models.TextField(db_default="")),
                ("derived_title", models.TextField(db_default="")),
                ("prompt_title", models.TextField(db_default="")),
                ("agent", models.TextField(db_default="")),
                ("model", models.TextField(db_default="")),
                ("own_project", models.TextField(db_default="")),
                ("branch", models.TextField(db_default="")),
                ("prompt_feature", models.TextField(db_default="")),
                ("ticket", models.TextField(db_default="")),
                ("error", models.TextField(db_default="")),
                ("input", models.BigIntegerField(db_default=0)),
                ("output", models.BigIntegerField(db_default=0)),
                ("cache_read", models.BigIntegerField(db_default=0)),
                ("cache_write_5m", models.BigIntegerField(db_default=0)),
                ("cache_write_1h", models.BigIntegerField(db_default=0)),
                ("cost", models.BigIntegerField(db_default=0)),
                ("cost_complete", models.BooleanField(db_default=True)),
                ("missing_children", models.BigIntegerField(db_default=0)),
                ("duration", models.BigIntegerField(db_default=0)),
                ("working", models.BigIntegerField(db_default=0)),
                ("told_succeeded", models.BooleanField(db_default=False)),
                ("repeats", models.BigIntegerField(db_default=0)),
                ("repeated_key", models.BigIntegerField(null=True)),
                ("stints", models.BinaryField(db_default=b"")),
                ("waits_on_children", models.BooleanField(db_default=False)),
                (
                    "parent",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="htmlgraph.session",
                    ),
                ),
                (
                    "root",
                    models.ForeignKey(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="htmlgraph.session",
                    ),
                ),
                ("path", models.TextField(db_default="")),
                ("title", models.TextField(db_default="")),
                ("title_words", models.TextField(db_default="")),
                ("project", models.TextField(db_default="")),
                ("feature", models.TextField(db_default="")),
                ("active_at", models.BigIntegerField(db_default=0)),
                ("descendants", models.BigIntegerField(db_default=0)),
                ("failed_below", models.BigIntegerField(db_default=0)),
                ("subtree_cost", models.BigIntegerField(db_default=0)),
                ("subtree_cost_complete", models.BooleanField(db_default=True)),
                ("subtree_minor", models.BooleanField(db_default=False)),
                ("stale_from", models.BigIntegerField(null=True)),
            ],
            options={
                "indexes": [
                    models.Index(fields=["parent", "active_at", "subtree_minor", "path"], name="session_children"),
                    models.Index(fields=["project", "path"], name="session_project"),
                    models.Index(fields=["person", "path"], name="session_person"),
                    models.Index(fields=["feature", "path"], name="session_feature"),
                    models.Index(fields=["claimed_parent", "cause_key"], name="session_cause"),
                    models.Index(condition=models.Q(("team", ""), _negated=True), fields=["team"], name="session_team"),
                    models.Index(fields=["state"], name="session_state"),
                    models.Index(
                        condition=models.Q(("stale_from__isnull", False)), fields=["stale_from"], name="session_stale"
                    ),
                    models.Index(
                        condition=models.Q(("process__isnull", False)), fields=["written_at"], name="session_hosts"
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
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
                ("key", models.BigIntegerField()),
                ("position", models.BigIntegerField(db_default=0)),
                ("at", models.BigIntegerField(db_default=0)),
                ("reading", models.BigIntegerField(db_default=0)),
                ("revision", models.BigIntegerField(db_default=0)),
                ("inherited", models.BooleanField(db_default=False)),
                ("kind", models.TextField()),
                ("role", models.TextField(db_default="")),
                ("state", models.TextField(db_default="")),
                ("name", models.TextField(db_default="")),
                ("preview", models.TextField(db_default="")),
                ("path", models.TextField(db_default="")),
                ("added", models.BigIntegerField(db_default=0)),
                ("removed", models.BigIntegerField(db_default=0)),
                ("feature_line", models.TextField(db_default="")),
                (
                    "body",
                    models.ForeignKey(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="htmlgraph.body",
                    ),
                ),
                ("ended_at", models.BigIntegerField(null=True)),
                ("failed", models.BooleanField(db_default=False)),
                ("note", models.TextField(db_default="")),
                (
                    "output",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="htmlgraph.body",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["session", "position"], name="event_order"),
                    models.Index(fields=["-at"], name="event_time"),
                    models.Index(condition=models.Q(("output__isnull", False)), fields=["output"], name="event_output"),
                    models.Index(
                        condition=models.Q(("kind", "FileEdit")),
                        fields=["path", "at", "key", "inherited", "kind"],
                        name="event_edits",
                    ),
                    models.Index(
                        condition=models.Q(("role", "shell")), fields=["-at", "ended_at"], name="event_commands"
                    ),
                ],
                "constraints": [models.UniqueConstraint(fields=("key", "session"), name="event_key")],
            },
        ),
        migrations.CreateModel(
            name="FeatureMention",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "session",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="htmlgraph.session",
                    ),
                ),
                ("feature", models.TextField(db_index=True)),
            ],
        ),
        migrations.CreateModel(
            name="Launch",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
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
                ("key", models.BigIntegerField()),
                ("position", models.BigIntegerField(db_default=0)),
                ("at", models.BigIntegerField(db_default=0)),
                ("scope", models.TextField(db_default="", db_index=True)),
                ("call_id", models.TextField(db_default="")),
                ("child", models.TextField(db_default="")),
                ("prompt_digest", models.TextField(db_default="")),
                ("task", models.TextField(db_default="")),
                ("agent", models.TextField(db_default="")),
                ("background", models.BooleanField(db_default=False)),
                ("ended_at", models.BigIntegerField(db_default=0)),
                ("outcome", models.TextField(db_default="")),
            ],
            options={
                "indexes": [models.Index(fields=["session", "position"], name="launch_order")],
                "constraints": [models.UniqueConstraint(fields=("key", "session"), name="launch_key")],
            },
        ),
        migrations.CreateModel(
            name="ModelCall",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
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
                ("key", models.BigIntegerField()),
                ("position", models.BigIntegerField(db_default=0)),
                ("at", models.BigIntegerField(db_default=0)),
                ("reading", models.BigIntegerField(db_default=0)),
                ("revision", models.BigIntegerField(db_default=0)),
                ("inherited", models.BooleanField(db_default=False)),
                ("model", models.TextField(db_default="")),
                ("tier", models.TextField(db_default="")),
                ("input", models.BigIntegerField(db_default=0)),
                ("output", models.BigIntegerField(db_default=0)),
                ("cache_read", models.BigIntegerField(db_default=0)),
                ("cache_write_5m", models.BigIntegerField(db_default=0)),
                ("cache_write_1h", models.BigIntegerField(db_default=0)),
                ("final", models.BooleanField(db_default=False)),
                ("recorded_cost", models.BigIntegerField(db_default=0)),
                ("cost", models.BigIntegerField(db_default=0)),
                ("priced", models.BooleanField(db_default=False)),
            ],
            options={
                "indexes": [models.Index(fields=["session", "position"], name="modelcall_order")],
                "constraints": [models.UniqueConstraint(fields=("key", "session"), name="modelcall_key")],
            },
        ),
        migrations.CreateModel(
            name="SessionDetail",
            fields=[
                (
                    "session",
                    models.OneToOneField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        primary_key=True,
                        related_name="detail",
                        serialize=False,
                        to="htmlgraph.session",
                    ),
                ),
                ("version", models.TextField(db_default="")),
                ("summary", models.TextField(db_default="")),
                ("cwd", models.TextField(db_default="")),
                ("repository", models.TextField(db_default="")),
                ("worktree", models.TextField(db_default="")),
                (
                    "prompt",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="htmlgraph.body",
                    ),
                ),
                (
                    "result",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="htmlgraph.body",
                    ),
                ),
                (
                    "error",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="htmlgraph.body",
                    ),
                ),
                ("event_count", models.BigIntegerField(db_default=0)),
                ("inherited_count", models.BigIntegerField(db_default=0)),
                ("tools", models.JSONField(db_default={})),
                ("usage", models.JSONField(db_default=[])),
                ("segments", models.BinaryField(db_default=b"")),
                ("recorded_segments", models.BinaryField(db_default=b"")),
                ("axis", models.BinaryField(db_default=b"")),
                ("checkpoint", models.BinaryField(db_default=b"")),
            ],
        ),
        migrations.CreateModel(
            name="Setting",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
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
                ("name", models.TextField()),
                ("value", models.TextField()),
                ("position", models.BigIntegerField(db_default=0)),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("session", "name", "position"), name="setting_name")],
            },
        ),
        migrations.CreateModel(
            name="SignInAttempt",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("username", models.TextField()),
                ("address", models.TextField()),
                ("at", models.BigIntegerField(db_default=0, db_index=True)),
            ],
        ),
        migrations.CreateModel(
            name="SourceFile",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("path", models.BinaryField(unique=True)),
                ("harness", models.TextField()),
                ("signature", models.TextField(db_default="")),
                ("reader_version", models.BigIntegerField(db_default=0)),
                ("cursor", models.BinaryField()),
                ("reading", models.BigIntegerField(db_default=0)),
                ("superseded", models.BigIntegerField(db_default=0)),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("superseded__gt", 0)), fields=["superseded"], name="file_superseded"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="SkippedLine",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "file",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="htmlgraph.sourcefile",
                    ),
                ),
                ("line", models.BigIntegerField(db_default=0)),
                ("reason", models.TextField(db_default="")),
            ],
        ),
        migrations.CreateModel(
            name="Spend",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "session",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="htmlgraph.session",
                    ),
                ),
                ("at", models.BigIntegerField(db_default=0, db_index=True)),
                ("model", models.TextField(db_default="")),
                ("sent", models.BigIntegerField(db_default=0)),
                ("cache_read", models.BigIntegerField(db_default=0)),
                ("output", models.BigIntegerField(db_default=0)),
                ("cost", models.BigIntegerField(db_default=0)),
                ("inexact", models.BigIntegerField(db_default=0)),
            ],
        ),
        migrations.CreateModel(
            name="Token",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.TextField()),
                ("digest", models.TextField(unique=True)),
                ("name", models.TextField(db_default="")),
                (
                    "account",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, to=settings.AUTH_USER_MODEL
                    ),
                ),
                ("created_at", models.BigIntegerField(db_default=0)),
                ("expires_at", models.BigIntegerField(null=True)),
                ("ended", models.BooleanField(db_default=False)),
                ("single_use", models.BooleanField(db_default=False)),
                ("role", models.TextField(db_default="")),
                (
                    "session",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="htmlgraph.session",
                    ),
                ),
                ("feature", models.TextField(db_default="")),
                ("structure_only", models.BooleanField(db_default=False)),
            ],
        ),
        migrations.CreateModel(
            name="TraceSpan",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("trace", models.TextField()),
                ("span", models.TextField()),
                ("data", models.BinaryField()),
                ("person", models.TextField(db_default="")),
                ("received_at", models.BigIntegerField(db_default=0)),
                ("session_uid", models.TextField(db_default="", db_index=True)),
                ("unplaced", models.BooleanField(db_default=False)),
                ("provisional", models.BooleanField(db_default=False)),
            ],
            options={
                "indexes": [
                    models.Index(condition=models.Q(("unplaced", True)), fields=["trace"], name="tracespan_unplaced"),
                    models.Index(
                        condition=models.Q(("provisional", True)), fields=["session_uid"], name="tracespan_provisional"
                    ),
                ],
                "constraints": [models.UniqueConstraint(fields=("trace", "span"), name="tracespan_id")],
            },
        ),
        migrations.CreateModel(
            name="Workspace",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("namespace", models.UUIDField(default=uuid.uuid4)),
                ("roots_addressed", models.BigIntegerField(db_default=0)),
                ("secret_key", models.TextField(default=sessions.models.imports.new_secret_key)),
                ("server_url", models.TextField(db_default="")),
                ("excluded_projects", models.JSONField(default=list)),
                ("access_revision", models.BigIntegerField(db_default=0)),
                ("revision", models.BigIntegerField(db_default=0)),
                ("prices_digest", models.TextField(db_default="")),
                ("ticket_pattern", models.TextField(db_default="")),
                ("unfinished_places", models.JSONField(default=list)),
                ("readings_given", models.BigIntegerField(db_default=0)),
                ("import_done", models.BigIntegerField(db_default=0)),
                ("import_total", models.BigIntegerField(db_default=0)),
                ("import_reported_at", models.BigIntegerField(db_default=0)),
            ],
        ),
    ]
