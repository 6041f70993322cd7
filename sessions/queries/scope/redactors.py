"""The redactor for everything that leaves the owner's view."""

from sessions.core import config
from sessions.models import MaskedString
lazy from sessions.core.redaction import Redactor


def load_redactor() -> Redactor:
    """Raises ConfigurationError if `config.toml` is invalid, so that no text leaves without the owner's patterns."""
    return config.load_redactor(tuple(masked.text for masked in list_masked_strings()))


def list_masked_strings() -> list[MaskedString]:
    """For the owner only: these are the secrets themselves."""
    return list(MaskedString.objects.order_by("pk"))
