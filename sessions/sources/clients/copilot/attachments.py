"""Finding the images of a prompt. An attachment has inline data, or the id of an asset that is logged only once."""

from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from sessions.sources.fields import get_first_string
from sessions.sources.formats.json_repair import decode_json
from sessions.sources.formats.jsonl import MAX_LINE_BYTES

ASSET_TYPE = b'"session.binary_asset"'


class AttachmentReader:
    """Reads assets from the log on demand, since one may precede the current batch."""

    def __init__(self, path: str) -> None:
        self.path = Path(path)

    def list_images(self, attachments: Any) -> list[str]:
        """Return the base64 data of each image, or "" if the log lacks it."""
        return [
            get_first_string(item, "data") or self._read_asset(get_first_string(item, "assetId"))
            for item in (attachments if isinstance(attachments, list) else ())
            if isinstance(item, dict) and get_first_string(item, "mimeType").startswith("image/")
        ]

    def _read_asset(self, asset_id: str) -> str:
        if not asset_id or asset_id not in self._offsets_by_asset_id:
            return ""
        with self.path.open("rb") as file:
            file.seek(self._offsets_by_asset_id[asset_id])
            return _parse_asset(file.readline(MAX_LINE_BYTES))[1]

    @cached_property
    def _offsets_by_asset_id(self) -> dict[str, int]:
        with self.path.open("rb") as file:
            lines = iter(partial(file.readline, MAX_LINE_BYTES), b"")
            return {_parse_asset(line)[0]: file.tell() - len(line) for line in lines if ASSET_TYPE in line}


def _parse_asset(line: bytes) -> tuple[str, str]:
    """Return the id and data of an asset event. The event reader reports an invalid `line`."""
    with suppress(ValueError, RecursionError):
        match decode_json(line, dict[str, Any]):
            case {"type": "session.binary_asset", "data": {"assetId": str(asset_id), "data": str(data)}}:
                return asset_id, data
    return "", ""
