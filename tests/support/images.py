from base64 import b64encode

# Only the signature is validated. The rest is a word that `is_stored_anywhere` can find.
PNG = b"\x89PNG\r\n\x1a\nzanzibar"
ENCODED_PNG = b64encode(PNG).decode()


def build_image_block(data=PNG):
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": b64encode(data).decode()}}


def add_image_prompt(transcript, *images, text="Look"):
    """Add a Claude Code prompt, with its images before its text."""
    return transcript.add_prompt([*map(build_image_block, images or [PNG]), {"type": "text", "text": text}])
