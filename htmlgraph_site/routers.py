from typing import Any

from django.conf import settings


class MigratedAppsRouter:
    """Stop Django from creating permissions and content types, which have no tables here."""

    def allow_migrate(self, db: str, app_label: str, **hints: Any) -> bool:
        return app_label not in settings.MIGRATION_MODULES
