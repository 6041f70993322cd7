"""The tool's HTML pages. Their text is not escaped, so an HTML parser would take `List<User>` for a tag."""

import html
import re
from functools import cached_property
from pathlib import Path, PurePosixPath

MAX_PAGE_BYTES = 64 * 2**20
WORK_ITEMS = frozenset({"feature", "bug", "spike", "chore", "epic", "track"})

ATTRIBUTES = r"""((?:\s+[\w-]+(?:="[^"]*"|='[^']*')?)*)\s*>"""
ATTRIBUTE = re.compile(r"""([\w-]+)=(?:"([^"]*)"|'([^']*)')""")
LINE_ENDS = re.compile(r"</(?:p|li|h\d|div|summary)>|<br ?/?>")
LAYOUT_TAG = re.compile(r"</?(?:p|ul|ol|li|h\d|div|pre|code|strong|em|span|summary)" + ATTRIBUTES)

Element = tuple[dict[str, str], str]


def find_elements(markup: str, tag: str, attribute_filter: str = "") -> list[Element]:
    """Return the attributes and content of each `tag` element. An unclosed one ends where the next begins."""
    start_tags = [match for match in re.finditer(f"<{tag}{ATTRIBUTES}", markup) if attribute_filter in match[1]]
    ends = [match.start() for match in start_tags[1:]] + [len(markup)]
    return [
        (
            {name: html.unescape(double or single) for name, double, single in ATTRIBUTE.findall(start_tag[1])},
            markup[start_tag.end() : end].partition(f"</{tag}>")[0],
        )
        for start_tag, end in zip(start_tags, ends, strict=False)
    ]


def get_element_content(markup: str, tag: str, attribute_filter: str = "") -> str:
    return next((content for _, content in find_elements(markup, tag, attribute_filter)), "")


class Page:
    def __init__(self, data: bytes = b"") -> None:
        markup = data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
        self.attributes = next(iter(find_elements(markup, "article")), ({}, ""))[0]
        self.id, self.kind = self.attributes.get("id", ""), self.get_data_attribute("type")
        self.is_complete = "</article>" in markup
        # The log is set apart, since its summaries may quote any of the tool's own markup.
        self.body, _, self._log = markup.partition("<section data-activity-log")
        has_signature = (
            'name="htmlgraph-version"' in self.body
            or self.get_data_attribute("started-at")
            or self.get_data_attribute("created")
        )
        self.is_recognized = bool(has_signature and self.id and (self.kind == "session" or self.kind in WORK_ITEMS))

    def get_data_attribute(self, name: str) -> str:
        return self.attributes.get(f"data-{name}", "")

    def unescape_text(self, markup: str) -> str:
        """Only the Go rewrite escapes. It names the project's directory, or ends its times with a Z."""
        is_escaped = self.get_data_attribute("project-dir") or (
            self.get_data_attribute("started-at") or self.get_data_attribute("created")
        ).endswith("Z")
        return (html.unescape(markup) if is_escaped else markup).strip()

    def extract_plain_text(self, markup: str) -> str:
        without_heading = re.sub(r"\A\s*<h3>[^<]*</h3>", "", markup)
        lines = LAYOUT_TAG.sub("", LINE_ENDS.sub("\n", without_heading)).splitlines()
        return self.unescape_text(re.sub(r"\n{3,}", "\n\n", "\n".join(line.strip() for line in lines)))

    @property
    def title(self) -> str:
        return self.unescape_text(get_element_content(self.body, "h1"))

    def get_section(self, name: str) -> str:
        return get_element_content(self.body, "section", f"data-{name}")

    def get_links(self, relation: str) -> list[str]:
        anchors = find_elements(self.get_section(f'edge-type="{relation}"'), "a", "href=")
        return [PurePosixPath(anchor.get("href", "")).name.removesuffix(".html") for anchor, _ in anchors]

    @cached_property
    def activities(self) -> list[Element]:
        return find_elements(self._log, "li", "data-ts=")


def read_page(file: Path) -> Page:
    if file.stat().st_size > MAX_PAGE_BYTES:
        raise ValueError(f"it is larger than {MAX_PAGE_BYTES // 2**20} MB")
    return Page(file.read_bytes())
