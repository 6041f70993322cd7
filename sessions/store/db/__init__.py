"""SQL helpers, locks, migrations and backups."""
