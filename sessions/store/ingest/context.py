"""The configuration that one import writes with."""

import re
from dataclasses import dataclass

from django.db.models import F

from sessions.core import config
from sessions.core.exclusion_rules import ExclusionRules
from sessions.models import DeletedFile, Installation, Session, SourceFile
from sessions.models.projects import load_exclusion_rules
from sessions.store import pricing
from sessions.store.db import revisions
from sessions.store.derive import refresh, staleness
from sessions.store.ingest import writer
from sessions.store.ingest.batch import RowBatch


@dataclass
class ImportContext:
    installation: Installation
    prices: pricing.PriceList
    ticket_pattern: re.Pattern[str]
    exclusion_rules: ExclusionRules
    repriced_call_count: int
    has_read_pending_paths: bool = False  # `installation.pending_import_paths` have been imported

    @property
    def namespace(self) -> str:
        return self.installation.namespace.hex

    def write_batches(self, batches: list[RowBatch]) -> None:
        writer.write_batches(batches, self.prices, self.exclusion_rules)

    def refresh_derived_data(self) -> None:
        refresh.refresh_derived_data(self.namespace, self.ticket_pattern, self.prices)


def apply_config_changes(installation: Installation, *, force_reprice: bool) -> ImportContext:
    """Load `config.toml` and `prices.toml`, and invalidate the stored data that a change in them affects."""
    prices, ticket_pattern = pricing.PriceList(), config.load_ticket_pattern()
    needs_reprice = force_reprice or prices.digest != installation.prices_digest
    repriced_call_count = pricing.reprice_calls(prices) if needs_reprice else 0
    if ticket_pattern.pattern != installation.ticket_pattern:
        Session.objects.filter(stale_from=None).update(stale_from=staleness.METADATA_ONLY)
        Installation.objects.update(ticket_pattern=ticket_pattern.pattern)
    _apply_excluded_projects(installation.excluded_projects, config.load_options().exclude_projects)
    return ImportContext(installation, prices, ticket_pattern, load_exclusion_rules(), repriced_call_count)


def _apply_excluded_projects(previous_entries: list[str], entries: list[str]) -> None:
    if entries == previous_entries:
        return
    if set(previous_entries) - set(entries):
        # The skipped lines can be in any file.
        SourceFile.objects.update(signature="", reader_version=0)
        DeletedFile.objects.update(signature="")
        Installation.objects.update(excluded_repositories=[])
    revisions.increment_revision(excluded_projects=entries, access_revision=F("access_revision") + 1)
