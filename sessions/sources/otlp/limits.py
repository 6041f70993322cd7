"""Limits on a batch of spans. They are checked before decoding, since two bytes of input can allocate hundreds."""

import re
from itertools import islice

MAX_BATCH_SPANS = 20_000
MAX_BATCH_FIELDS = 1_000_000  # an attribute takes about four
MAX_BATCH_CONTENT_BYTES = 64 * 2**20  # after conversion, which escapes structured values as JSON
# These two also apply to a resource, and the first to JSON inside an attribute string.
MAX_SPAN_FIELDS = 100_000
MAX_SPAN_BYTES = 8 * 2**20
MAX_TRACE_SPANS = 50_000
MAX_SESSION_DEPTH = 100

# Matches through the next `{`, `[` or `,` outside a string. It cannot fail, so scanning is linear.
JSON_FIELD = re.compile(rb'(?:[^"{\[,]++|"(?:[^"\\]++|\\.)*+"?)*+(?:[{\[,]|\Z)', re.DOTALL)


class BatchTooLargeError(Exception):
    def __init__(self, limit: int, unit: str) -> None:
        super().__init__(f"A batch is limited to {limit:,} {unit}")


def count_json_fields(data: bytes | bytearray | memoryview, limit: int) -> int:
    """Count object members and array elements without decoding them. Counting stops just above `limit`."""
    return sum(1 for _ in islice(JSON_FIELD.finditer(data), limit + 1))


def exceeds_json_fields(data: bytes | bytearray, limit: int) -> bool:
    # The first two tests are upper bounds, which spare ordinary input the scan.
    return len(data) > limit and sum(map(data.count, b"{[,")) > limit and count_json_fields(data, limit) > limit
