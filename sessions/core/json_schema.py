"""JSON Schema for what `serialization.dump_json` writes."""

from typing import Any, get_type_hints

from msgspec import Struct, inspect

from sessions.core.field_types import LoadedRow, Tag, split_tag
from sessions.core.serialization import is_cost, list_json_fields

type Schema = dict[str, Any]

SCALAR_TYPE_NAMES: frozendict[type[inspect.Type], str] = frozendict(
    {
        inspect.StrType: "string",
        inspect.IntType: "integer",
        inspect.FloatType: "number",
        inspect.BoolType: "boolean",
        inspect.NoneType: "null",
    }
)


class SchemaBuilder:
    """Collects the schema of each struct in `components`, under its class name without the suffix `Document`."""

    def __init__(self, reference_prefix: str) -> None:
        self.components: dict[str, Schema] = {}
        self._struct_types: dict[str, type[Struct]] = {}
        self._reference_prefix = reference_prefix

    def add_struct(self, struct_type: type[Struct]) -> Schema:
        """Return a `$ref` to the schema of `struct_type`."""
        if issubclass(struct_type, LoadedRow):
            struct_type = get_type_hints(struct_type.to_document)["return"]
        name = struct_type.__name__.removesuffix("Document")
        if name not in self._struct_types:
            self._struct_types[name] = struct_type  # before its fields, which may refer to it
            properties = {}
            for field in list_json_fields(struct_type):
                properties[field.key] = self._build_schema(field.type)
                if field.completeness_key:
                    description = f"If false, `{field.key}` is a lower bound"
                    properties[field.completeness_key] = {"type": "boolean", "description": description}
            self.components[name] = _build_object_schema(properties)
        elif self._struct_types[name] is not struct_type:
            raise TypeError(f"Two response structs have the schema name {name!r}")
        return {"$ref": self._reference_prefix + name}

    def _build_schema(self, type_info: inspect.Type) -> Schema:
        if is_cost(type_info):
            return {"type": "number", "description": "Estimated cost in US dollars"}
        match split_tag(type_info):
            case _, Tag.TIMESTAMP:
                return {"type": "string", "description": "ISO 8601 time, or empty if unknown"}
            case _, Tag.SECONDS:
                return {"type": "number", "description": "Seconds"}
            case inspect.StructType(cls=struct_type), _:
                return self.add_struct(struct_type)
            case inspect.ListType(item_type=item_type), _:
                return {"type": "array", "items": self._build_schema(item_type)}
            case inspect.DictType(key_type=inspect.LiteralType(values=keys), value_type=value_type), _:
                return _build_object_schema(dict.fromkeys(map(str, keys), self._build_schema(value_type)))
            case inspect.DictType(value_type=value_type), _:
                return {"type": "object", "additionalProperties": self._build_schema(value_type)}
            case inspect.UnionType(types=members), _:
                return {"anyOf": [self._build_schema(member) for member in members]}
            case inspect.LiteralType(values=values), _:
                return {"enum": list(values)}
            case inspect.AnyType(), _:
                return {}
        return {"type": SCALAR_TYPE_NAMES[type(split_tag(type_info)[0])]}


def _build_object_schema(properties: dict[str, Schema]) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties)}
