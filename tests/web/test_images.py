"""Pasted images: validation, deduplication, access and deletion."""

import gzip
import re
from base64 import b64encode

import msgspec
import pytest

from sessions.core import images
from sessions.core.records import Event as EventRecord
from sessions.models import Event, Image
from sessions.services.sync.push_client import PushClient, build_project_filter
from sessions.sources.registry import SOURCES
from sessions.store.access import tokens
from tests.support.images import ENCODED_PNG, PNG, add_image_prompt
from tests.support.storage import is_stored_anywhere

MARKER = "PNG, 1 kB"


def list_image_urls(page):
    return re.findall(r'<img src="([^"]+/image/)"', page)


@pytest.fixture
def image_url(sandbox):
    add_image_prompt(sandbox.create_claude()).add_reply("Seen")
    sandbox.import_sessions()
    [url] = list_image_urls(sandbox.create_client().get("/s/1/conversation/").text)
    return url


@pytest.mark.parametrize(
    ("data", "media_type"),
    [
        (PNG, "image/png"),
        (b"\xff\xd8\xff\xe0", "image/jpeg"),
        (b"GIF89a<script>", "image/gif"),
        (b"RIFF\n\0\0\0WEBPVP8 ", "image/webp"),
    ],
)
def test_an_image_is_served_with_the_media_type_of_its_signature(sandbox, data, media_type):
    add_image_prompt(sandbox.create_claude(), data)
    sandbox.import_sessions()
    client = sandbox.create_client()
    [url] = list_image_urls(client.get("/s/1/conversation/").text)
    response = client.get(f"/{url}")
    assert (response.content, response["Content-Type"]) == (data, media_type)
    assert (response["X-Content-Type-Options"], response["Cache-Control"]) == ("nosniff", "no-store")
    assert {"default-src 'none'", "sandbox"} <= set(response["Content-Security-Policy"].split("; "))


@pytest.mark.parametrize("density", ["answers", "conversation", "steps"])
def test_images_are_inside_their_prompt_and_change_no_count(sandbox, density):
    transcript = add_image_prompt(sandbox.create_claude(), PNG, PNG + b"2").add_reply("Seen")
    transcript.wait(5).add_prompt("Next").add_reply("Done")
    session = sandbox.import_sessions()[transcript.id]
    assert (session["title"], session["turn_count"], session["prompt_count"]) == ("Look", 2, 2)
    page = sandbox.create_client().get(f"/s/1/conversation/?density={density}").text
    articles = re.findall(r"<article.*?</article>", page, re.DOTALL)
    assert [len(list_image_urls(article)) for article in articles] == [2, 0, 0, 0]


@pytest.mark.parametrize(
    ("data", "reason"),
    [(b"<svg xmlns='http://www.w3.org/2000/svg'/>", "not PNG, JPEG"), (PNG + bytes(100), "larger than")],
)
def test_a_rejected_image_has_only_a_marker(sandbox, monkeypatch, data, reason):
    monkeypatch.setattr(images, "MAX_IMAGE_BYTES", 100)
    add_image_prompt(sandbox.create_claude(), data)
    sandbox.import_sessions()
    page = sandbox.create_client().get("/s/1/conversation/").text
    assert (f"Not stored: {reason}" in page, list_image_urls(page), Image.objects.count()) == (True, [], 0)


def test_the_size_limit_is_inclusive():
    data = PNG.ljust(images.MAX_IMAGE_BYTES)
    assert images.decode_image(b64encode(data).decode())[1] == "PNG, 20,000 kB"
    assert images.decode_image(b64encode(data + b" ").decode()) == (b"", "Not stored: larger than 20 MB")


@pytest.mark.parametrize("encoded", ["", "https://example.com/a.png", "blob:sha256:00", "abcde", "é"])
def test_a_value_without_image_data_is_rejected(encoded):
    data, description = images.decode_image(encoded)
    assert (data, description.startswith("Not stored")) == (b"", True)


def test_other_viewers_get_a_marker_and_no_bytes(sandbox, image_url):
    token = f"Bearer {tokens.issue_token('read', name='test')}"
    for client, prefix in [
        (sandbox.create_client("admin"), "/"),
        (sandbox.create_client("anonymous", HTTP_AUTHORIZATION=token), "/"),
        (sandbox.create_client("anonymous"), sandbox.create_share("1")),
        (sandbox.create_client(), "/preview/everything/session/1/"),
    ]:
        page = client.get(f"{prefix}s/1/conversation/").text
        assert (MARKER in page, list_image_urls(page)) == (True, [])
        assert client.get(prefix + image_url).status_code in (403, 404)


@pytest.mark.usefixtures("image_url")
def test_exports_and_pushes_have_a_marker_and_no_bytes(sandbox, monkeypatch):
    request_bodies = []

    def record_request(self, method, content=b"", **_):
        request_bodies.append(gzip.decompress(content).decode())
        return {"revisions": {}, "refused": [], "label": "laptop"}

    monkeypatch.setattr(PushClient, "_send_request", record_request)
    PushClient("http://localhost", "token", build_project_filter(["app"]), resend_all=False).push_changes()
    for text in (
        "".join(request_bodies),
        sandbox.run_command("export", "1", "--html", "-o", "-"),
        sandbox.run_command("session", "log", "1"),
        sandbox.run_command("session", "log", "1", "--json"),
    ):
        assert MARKER in text
        assert not re.search(f"<img|zanzibar|{ENCODED_PNG[:16]}", text)


def test_an_image_is_stored_once_and_deleted_with_its_last_session(sandbox):
    for _ in range(2):
        add_image_prompt(sandbox.create_claude(), PNG, PNG).add_reply("Seen")
    sandbox.import_sessions()
    assert (Image.objects.count(), Event.objects.exclude(image=None).count()) == (1, 4)
    sandbox.run_command("session", "delete", "1", "--yes")
    assert Image.objects.count() == 1
    sandbox.run_command("prune", "--older-than", "14", "--yes")
    assert (sandbox.import_sessions(), Image.objects.count()) == ({}, 0)
    assert not is_stored_anywhere(sandbox, "zanzibar")


def test_an_excluded_project_stores_no_image(sandbox):
    sandbox.import_sessions()
    (sandbox.data / "config.toml").write_text('exclude_projects = ["private"]')
    add_image_prompt(sandbox.create_claude(cwd="/work/private"))
    add_image_prompt(sandbox.create_claude(), PNG + b"2")
    sandbox.import_sessions()
    assert [bytes(image.data) for image in Image.objects.all()] == [PNG + b"2"]


@pytest.mark.parametrize("key_suffix", ["", " again"])
def test_a_reparse_deletes_the_image_of_an_earlier_reader(sandbox, monkeypatch, key_suffix):
    source = SOURCES["claude-code"]
    original_read = source.read

    def read_incorrectly(path, cursor):
        result = original_read(path, cursor)
        for index, record in enumerate(result.records):
            if type(record) is EventRecord and record.image:
                result.records[index] = msgspec.structs.replace(record, key=record.key + key_suffix, image=b"GIF89a")
        return result

    add_image_prompt(sandbox.create_claude())
    with monkeypatch.context() as patch:
        patch.setattr(source, "read", read_incorrectly)
        patch.setattr(source, "VERSION", source.VERSION + 1)
        sandbox.import_sessions()
    assert [bytes(image.data) for image in Image.objects.all()] == [b"GIF89a"]
    sandbox.import_sessions()
    assert [bytes(image.data) for image in Image.objects.all()] == [PNG]
