"""The name that applies to each value in a tool's JSON input."""

import re
from collections.abc import Iterator
from typing import Any

from sessions.core.redaction.names import classify_name

LABEL_KEYS = ("name", "key", "element", "label", "selector", "field", "variable", "parameterkey")
VALUE_KEYS = ("value", "text", "default", "parametervalue")
FORM_CONTROL_SUFFIX = re.compile(r"(?:[ _-](?:field|input|textbox|text box|box))+$", re.IGNORECASE)
KUBERNETES_DATA = "Secret.data"
MAX_LABEL_LENGTH = 200
MAX_ARGUMENT_COUNT = 40
MAX_ARGUMENT_LENGTH = 300


def get_field_names(fields: dict[str, Any], parent_name: str) -> Iterator[str]:
    """Yield a name for each field: its key, or for the value of a record such as `{name, value}` that record's name."""
    labels = [
        FORM_CONTROL_SUFFIX.sub("", value[:MAX_LABEL_LENGTH])
        for key, value in fields.items()
        if key.lower() in LABEL_KEYS and isinstance(value, str)
    ]
    record_name = max([*labels, parent_name], key=classify_name)
    for key, value in fields.items():
        if parent_name == KUBERNETES_DATA:
            yield "secret"
        elif key in ("data", "stringData") and isinstance(value, dict) and fields.get("kind") == "Secret":
            yield KUBERNETES_DATA
        else:
            yield record_name if key.lower() in VALUE_KEYS else key


def get_item_contexts(items: list[Any], name: str) -> Iterator[tuple[str, str]]:
    """Yield each item's name and, if `items` is an argument vector, the command line that precedes the item."""
    is_argument_vector = all(isinstance(item, str) for item in items) and any(item.startswith("-") for item in items)
    for index, item in enumerate(items):
        previous = items[index - 1] if index else None
        is_pair = len(items) == 2 and isinstance(previous, str) and not classify_name(str(item)[:MAX_LABEL_LENGTH])
        is_option_value = isinstance(previous, str) and previous.startswith("--") and not str(item).startswith("-")
        item_name = str(previous)[:MAX_LABEL_LENGTH] if is_option_value or is_pair else name
        preceding = items[:index] if is_argument_vector and index < MAX_ARGUMENT_COUNT else []
        yield max(name, item_name, key=classify_name), "".join(f"{part[:MAX_ARGUMENT_LENGTH]} " for part in preceding)
