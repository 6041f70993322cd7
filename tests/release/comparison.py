"""Compare a JSON document with the one that a release returned."""

import math
import re
import reprlib

# The product leaves ties in these arrays unordered, so their order varies with PostgreSQL's query plan.
UNORDERED_ARRAY_SUFFIXES = (".agents", ".failed_sessions", ".files", ".groups", ".lanes", ".recent", ".tools")
# CHANGELOG.md lists these changes, and `test_migration.py` asserts the new values.
INTENDED_DIFFERENCES = (
    "$.search lastword.hits:",  # the end of a long text is indexed
    "$.doctor.deleted_files:",  # deleted sessions' paths are not stored
)
INFERRED_FEATURE = "UI-12"  # the release did not recognize the ticket in the branch `ui-12-banner`
# CHANGELOG.md lists these too. `test_consistency.py`, `test_tool_calls.py` and `test_comparison.py` test the new rules.
CORRECTED_METRICS = re.compile(
    r"""
    \.cost_complete:\ expected\ True,\ got\ False$  # a missing transcript makes every sum a lower bound...
    | ^\$\.costs\.by\.(?:day|model):\ expected\ \d+\ items  # ...and has a group of its own, with no known cost
    # The lead session has three shell calls that exceed their timeout by 80 seconds.
    | \.timing\.tools:\ expected\ 620\.08,\ got\ 380\.08$
    | \.timing\.person:\ expected\ (?:40\.0,\ got\ 280\.0|100\.0,\ got\ 340\.0)$
    | ^\$\.features\.features\[\d\]\.agent_ms:\ expected\ \d+(?P<milliseconds>\d{4}),\ got\ \d+(?P=milliseconds)$
    | ^\$\.health\.slow\[\d\]\.times_median:\ expected\ 33(?P<digits>\d\.615),\ got\ 21(?P=digits)$
    | \.slowest:\ expected\ \d+\ items
    | /compare/\S+\.(?:rivals:|sides\[0\]\.(?!session))  # a parent's side starts at the fork point
    """,
    re.VERBOSE,
)


def find_differences(expected, actual, path="$"):
    """Yield a message for each value of `expected` that `actual` lacks or changes. `actual` may add object keys."""
    match expected, actual:
        case dict(), dict():
            for key, value in expected.items():
                if key in actual:
                    yield from find_differences(value, actual[key], f"{path}.{key}")
                else:
                    yield f"{path}.{key}: missing"
        case list(), list() if len(expected) != len(actual):
            yield f"{path}: expected {len(expected)} items, got {len(actual)}"
        case list(), list() if path.endswith(UNORDERED_ARRAY_SUFFIXES):
            for index, expected_item in enumerate(expected):
                if all(any(find_differences(expected_item, actual_item)) for actual_item in actual):
                    yield f"{path}[{index}]: no item matches {expected_item}"
        case list(), list():
            for index, (expected_item, actual_item) in enumerate(zip(expected, actual, strict=True)):
                yield from find_differences(expected_item, actual_item, f"{path}[{index}]")
        case str(), str() if expected == re.sub("Parent of: .*", "Transcript not found", actual):
            pass  # a placeholder is now named after a child
        case float(), float() if math.isclose(expected, actual, rel_tol=1e-12):
            pass
        case _ if expected != actual or isinstance(expected, bool) != isinstance(actual, bool):
            yield f"{path}: expected {reprlib.repr(expected)}, got {reprlib.repr(actual)}"


def omit_inferred_feature(document):
    """Omit `INFERRED_FEATURE`, and the totals for no feature, which its sessions have left."""
    match document:
        case dict():
            return {key: omit_inferred_feature(value) for key, value in document.items()}
        case list() if any(isinstance(item, dict) and item.get("id") == "feature-001" for item in document):
            return [item for item in document if item["id"] not in ("", INFERRED_FEATURE)]
        case list() if any(isinstance(item, dict) and item.get("name") == "feature-001" for item in document):
            return [item for item in document if item["name"] not in ("(none)", INFERRED_FEATURE)]
        case list():
            return [omit_inferred_feature(item) for item in document if item != INFERRED_FEATURE]
    return document


def assert_compatible(expected, actual, intended_suffixes=()):
    if INFERRED_FEATURE in str(actual) and INFERRED_FEATURE not in str(expected):
        expected, actual = omit_inferred_feature(expected), omit_inferred_feature(actual)
    differences = [line for line in find_differences(expected, actual) if not line.startswith(INTENDED_DIFFERENCES)]
    differences = [line for line in differences if not line.endswith(intended_suffixes)]
    differences = [line for line in differences if not CORRECTED_METRICS.search(line)]
    assert not differences, f"{len(differences)} differences from the release:\n" + "\n".join(differences[:30])
