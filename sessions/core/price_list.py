"""The installed price list: the form of its rates, its version and date, and how to change its prices."""

from functools import cache
from importlib.metadata import version
from typing import NamedTuple

from msgspec import Struct

from sessions.core.field_types import Identifier

PACKAGE = "genai-prices"
# The package records no date. A test compares these two with uv.lock.
MINIMUM_VERSION, MINIMUM_VERSION_DATE = "0.4.2", "2026-12-28"
UPDATE_COMMAND = "uv tool upgrade htmlgraph"
CLONE_UPDATE_COMMAND = f"uv sync --upgrade-package {PACKAGE}"


class Rates(NamedTuple):
    # Billionths of a dollar for each kind of token, for prompts above a size; the largest size first.
    by_prompt_size: list[tuple[int, tuple[float, ...]]]
    is_exact: bool
    web_search: float | None = None  # billionths of a dollar for each search


class PriceListRelease(Struct):
    version: Identifier
    date: Identifier
    is_date_exact: bool  # if not, the list was published after `date`

    def __str__(self) -> str:
        return f"{PACKAGE} {self.version}, published {'on' if self.is_date_exact else 'after'} {self.date}"


@cache
def get_installed_release() -> PriceListRelease:
    installed_version = version(PACKAGE)
    return PriceListRelease(installed_version, MINIMUM_VERSION_DATE, installed_version == MINIMUM_VERSION)
