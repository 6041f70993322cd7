from django.db import migrations, models

# Rows of version 0.1 name only a person. That is an account if the account had a token that could send the span,
# and otherwise the name of a token. A whole trace goes to the sender of its first span.
ASSIGN_HOLDERS = """
UPDATE htmlgraph_tracespan SET holder = senders.holder FROM (
    SELECT earliest.trace, COALESCE(
        (
            SELECT 'account ' || MIN(account.id) FROM htmlgraph_account account
            JOIN htmlgraph_token token ON token.account_id = account.id
            WHERE account.username = earliest.person AND account.role <> 'owner'
            AND token.kind IN ('ingest', 'sdk') AND token.created_at <= earliest.received_at
        ),
        'token ' || earliest.person
    ) AS holder
    FROM htmlgraph_tracespan earliest WHERE earliest.id IN (SELECT MIN(id) FROM htmlgraph_tracespan GROUP BY trace)
) AS senders WHERE senders.trace = htmlgraph_tracespan.trace
"""


class Migration(migrations.Migration):
    dependencies = [("htmlgraph", "0005_masked_string")]

    operations = [
        migrations.AddField("tracespan", "content", models.BinaryField(db_default=b"")),
        migrations.AddField("tracespan", "holder", models.TextField(db_default="")),
        migrations.RunSQL(ASSIGN_HOLDERS, migrations.RunSQL.noop),
    ]
