"""Validating a pasted image. Its format comes from its signature, and never from the declared media type."""

import re
from base64 import b64decode

MAX_IMAGE_BYTES = 20 * 10**6
SIGNATURES = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF.{4}WEBP)", re.DOTALL
)


def detect_image_format(data: bytes) -> str:
    """Return the media subtype of `data`, such as "png", or "" if it is not a supported raster format."""
    match = SIGNATURES.match(data)
    return (match and match.lastgroup) or ""


def decode_image(encoded: str) -> tuple[bytes, str]:
    """Return the bytes of `encoded`, which is base64 or a data URL, and a description. Rejected bytes are empty."""
    if encoded.startswith("data:"):
        encoded = encoded.partition(",")[2]
    if not encoded or ":" in encoded[:10]:  # a URL or a blob reference
        return b"", "Not stored: the transcript does not contain its data"
    if len(encoded) * 3 // 4 - encoded[-2:].count("=") > MAX_IMAGE_BYTES:
        return b"", f"Not stored: larger than {MAX_IMAGE_BYTES // 10**6} MB"
    try:
        data = b64decode(encoded)
    except ValueError:
        return b"", "Not stored: invalid base64"
    if image_format := detect_image_format(data):
        return data, f"{image_format.upper()}, {max(1, round(len(data) / 1000)):,} kB"
    return b"", "Not stored: not PNG, JPEG, GIF or WebP"
