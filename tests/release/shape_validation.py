"""Check JSON values against the shapes in `json_shapes`."""

from tests.release.json_shapes import ANY_KEY


def has_type(value, shape):
    expected_type = shape if isinstance(shape, type) else type(shape)
    return expected_type in (object, type(value)) or (expected_type is float and type(value) is int)


def find_shape_errors(shape, values, path="$"):
    """Yield a message for each mismatch. `values` are all the values at `path`; none at all is an error too."""
    if not values:
        yield f"{path}: the data has no value here, so its shape is unchecked"
        return
    alternatives = shape if isinstance(shape, tuple) else (shape,)
    for name in {type(value).__name__ for value in values if not any(has_type(value, kind) for kind in alternatives)}:
        yield f"{path}: unexpected type {name}"
    for alternative in alternatives:
        matching = [value for value in values if has_type(value, alternative)]
        if isinstance(alternative, list):
            yield from find_shape_errors(alternative[0], [item for value in matching for item in value], f"{path}[]")
        elif isinstance(alternative, dict):
            yield from find_object_errors(alternative, matching, path)


def find_object_errors(shape, objects, path):
    for key, member_shape in shape.items():
        if key != ANY_KEY and any(key not in item for item in objects):
            yield f"{path}.{key}: missing"
        else:
            members = [value for item in objects for name, value in item.items() if key in (name, ANY_KEY)]
            yield from find_shape_errors(member_shape, members, f"{path}.{key}")
