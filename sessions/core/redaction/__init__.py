"""Secret detection and masking. All text that leaves the owner's view passes through a `Redactor`."""

from sessions.core.redaction.redactor import Finding, Redactor, get_redactor
from sessions.core.redaction.spans import MARK, Kind

__all__ = ["MARK", "Finding", "Kind", "Redactor", "get_redactor"]
