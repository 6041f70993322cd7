"""The field types of a response. A field's type selects its redaction and its JSON form.

A plain `str` or `Any` is redacted, so a new field is safe by default.
"""

from enum import Enum, auto
from typing import Annotated, Any, Literal, NewType

from msgspec import Meta, Struct, inspect


class Tag(Enum):
    VERBATIM = auto()
    INTERNAL = auto()
    LABEL = auto()
    CONTENT = auto()
    TIMESTAMP = auto()
    SECONDS = auto()
    PAGE_ONLY = auto()


_VERBATIM = Meta(extra={"tag": Tag.VERBATIM})

# Never redacted: an id, an enum value, a user name, or an echo of the request.
type Identifier = Annotated[str, _VERBATIM]
# Text that a scope has redacted already, because the query truncates, groups or matches it afterwards.
Redacted = NewType("Redacted", Annotated[str, _VERBATIM])
type RedactedJson[Value] = Annotated[Value, _VERBATIM]
# Kept as stored for the query layer's own use. It is omitted from JSON, and must not be rendered.
type Unredacted = Annotated[str, Meta(extra={"tag": Tag.INTERNAL})]
# The name of a model, an agent or a tool. It is redacted, but a structure-only link still shows it.
type Label = Annotated[str, Meta(extra={"tag": Tag.LABEL})]
# A complete text, as opposed to a title or a preview that the import may have truncated.
type Content = Annotated[str, Meta(extra={"tag": Tag.CONTENT})]

# Epoch milliseconds. In JSON it is ISO 8601, or "" for 0.
type Timestamp = Annotated[int, Meta(extra={"tag": Tag.TIMESTAMP})]
# Milliseconds. In JSON it is seconds.
type Duration = Annotated[int, Meta(extra={"tag": Tag.SECONDS})]
# Passed to templates, and omitted from JSON.
type PageOnly[Value] = Annotated[Value, Meta(extra={"tag": Tag.PAGE_ONLY})]

type ActivityName = Literal["model", "tools", "children", "person"]


class LoadedRow(Struct):
    """A database row that is redacted once, when it is loaded. Serialization does not redact it again."""

    def to_document(self) -> Any:
        """Return the struct that represents this row in JSON. Its return annotation gives the schema."""
        raise NotImplementedError


def split_tag(type_info: inspect.Type) -> tuple[inspect.Type, Tag | None]:
    if isinstance(type_info, inspect.Metadata):
        return type_info.type, (type_info.extra or {}).get("tag")
    return type_info, None


def list_fields(struct_type: type[Struct]) -> tuple[inspect.Field, ...]:
    type_info = inspect.type_info(struct_type)
    assert isinstance(type_info, inspect.StructType)
    return type_info.fields
