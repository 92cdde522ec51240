"""Column names, which people spell in many ways."""

from __future__ import annotations

import re
from functools import lru_cache

_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_GAP = re.compile(r"[\W_]+")


@lru_cache(4096)
def name_key(name: str) -> str:
    """Reduce a name to what its spellings have in common.

    >>> {name_key(name) for name in ["user_id", "userId", " User ID"]}
    {'userid'}
    """
    return re.sub(r"[\s_.-]", "", name).casefold()


def snake_case(name: str) -> str:
    """
    >>> snake_case("categoryId"), snake_case("List Price")
    ('category_id', 'list_price')
    """
    return "_".join(_HUMP.sub(" ", name).lower().split())


def words_of(name: str) -> list[str]:
    return _GAP.sub(" ", snake_case(name)).split()
