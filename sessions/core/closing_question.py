"""Detecting that an agent's final answer ends by asking the user."""

import re

MAX_EXAMINED_CHARACTERS = 1500
LIST_ITEM = re.compile(r"\s*(?:[-*•]|\d+[.)]|\(?[a-zA-Z]\))\s")
CODE_BLOCK_OR_TABLE = re.compile(r"^ *```.*?^ *``` *$|^\|[^\n]*", re.DOTALL | re.MULTILINE)
INLINE_CODE = re.compile(r"`[^`\n]*`|https?://\S*[^\s?]")
# A question mark inside quotation marks ends a quotation, which is not addressed to the user.
QUESTION_MARK = re.compile(r"[?？؟][*_)]*(?=\s|$)|？")
# Such a question is rhetorical if more text follows it in its line, and it has none of these words.
EXPLANATORY_QUESTION = re.compile(r"(?:^|(?<=[.!] ))[*_]*(?:Why|How|What)\b[^.?!\n]*\?[*_]* (?=\w)", re.MULTILINE)
ADDRESS = re.compile(r"\b(?:you|your|I|we|should|shall|next|about)\b", re.IGNORECASE)


def find_closing_question(answer: str) -> str:
    """Return the last paragraph of `answer` if it has a question, or else "".

    A list that ends the answer is taken together with the paragraph that introduces it, since it may be the options.
    """
    prose = CODE_BLOCK_OR_TABLE.sub("", answer[-10 * MAX_EXAMINED_CHARACTERS :]).strip()
    paragraphs = re.split(r"\n\s*\n", prose[-MAX_EXAMINED_CHARACTERS:])
    start = len(paragraphs) - 1
    while start and LIST_ITEM.match(paragraphs[start]) and LIST_ITEM.match(paragraphs[start - 1]):
        start -= 1
    if start and LIST_ITEM.match(paragraphs[start]) and paragraphs[start - 1].rstrip("*_ ").endswith(("?", "？", ":")):
        start -= 1
    ending = "\n\n".join(paragraphs[start:])
    text = EXPLANATORY_QUESTION.sub(lambda match: match[0] if ADDRESS.search(match[0]) else "", ending)
    return ending if QUESTION_MARK.search(INLINE_CODE.sub("code", text)) else ""
