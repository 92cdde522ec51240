"""Text without its HTML, whose tags and styles would make items from one template look alike."""

from __future__ import annotations

import html
import re

_ENTITY = re.compile(r"&#?\w{1,32};")
# Any other word in angle brackets, as in vector<int>, is a tag only if it closes or has attributes.
_COMMON_TAGS = (
    "a|b|i|u|s|p|br|hr|em|strong|small|big|sub|sup|span|div|font|center|ul|ol|li|dl|dt|dd|h[1-6]"
    "|table|thead|tbody|tr|td|th|blockquote|pre|code|section|article|figure|html|head|body|o:p"
)
_MARKUP = re.compile(
    r"(?is)<!--.*?(?:-->|$)|<(script|style)\b[^<>]*>.*?(?:</\1>|$)|<!doctype[^<>]*>"
    rf"|<(?:{_COMMON_TAGS}) ?/?>|</[a-z][\w:-]*>|<[a-z][\w:-]*\s[^<>=]*=[^<>]*>"
    r"|\]\(https?://[^\s()]*\)"  # the target of a Markdown link
)


def without_markup(text: str) -> str:
    """
    >>> without_markup('<p class="a">Fish &amp; chips</p>').strip()
    'Fish & chips'
    """
    if "&" in text:
        for _ in range(2):  # Feeds escape HTML that has entities of its own.
            text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    return _MARKUP.sub(" ", text) if "<" in text or "](" in text else text
