from typing import Any

from django.db import migrations, models

OWNER = "owner"
OWNER_KEY = "token owner"


def assign_sent_data_to_owner(apps: Any, editor: Any) -> None:
    """A token that the owner created in Settings used to send as a user with the token's name."""
    token, namespace, session, span = (
        apps.get_model("htmlgraph", name) for name in ("Token", "Namespace", "Session", "TraceSpan")
    )
    senders = token.objects.filter(kind__in=("ingest", "sdk")).exclude(name=OWNER)
    owner_tokens = senders.filter(account__role=OWNER)
    for name in set(owner_tokens.values_list("name", flat=True)):
        if senders.filter(name=name, account=None, is_revoked=False).exists():
            # A command-line token is the same user, and both must still be able to push to its namespaces.
            owner_tokens.filter(name=name).update(account=None)
            continue
        former_key = f"token {name}"
        namespaces, spans = namespace.objects.filter(owner_key=former_key), span.objects.filter(person=name)
        session.objects.filter(namespace__in=namespaces.values("uuid")).update(person=OWNER)
        teammate_uids = spans.exclude(owner_key=former_key).values("session_uid")  # of an account with that name
        session.objects.filter(namespace="", person=name).exclude(uid__in=teammate_uids).update(person=OWNER)
        spans.filter(owner_key=former_key).update(person=OWNER, owner_key=OWNER_KEY)
        namespaces.update(owner_key=OWNER_KEY)


class Migration(migrations.Migration):
    dependencies = [("htmlgraph", "0012_turns")]
    operations = [
        migrations.AddField("token", "last_used_at", models.BigIntegerField(null=True)),
        migrations.RunPython(assign_sent_data_to_owner, migrations.RunPython.noop),
    ]
