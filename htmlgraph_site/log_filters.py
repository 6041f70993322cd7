"""Filters for the server's log."""

import logging
import re

TOKEN_PATTERN = re.compile(r"hg_[\w-]{20,}")


class TokenMaskingFormatter(logging.Formatter):
    """Mask tokens: an error record includes the request's path, which can contain a share link's secret."""

    def format(self, record: logging.LogRecord) -> str:
        return TOKEN_PATTERN.sub("hg_…", super().format(record))


class ClientDisconnectFilter(logging.Filter):
    """Drop the error that a client's disconnection raises."""

    def filter(self, record: logging.LogRecord) -> bool:
        return not (record.exc_info and type(record.exc_info[1]).__name__ == "RequestAborted")
