"""Words that leave a model unsure what a tool does."""

from __future__ import annotations

import re
from collections.abc import Sequence

# Not "may" or "kind of": a description mostly uses those for permission and for types.
_ENGLISH = (
    *("maybe", "perhaps", "possibly", "probably", "presumably", "hopefully", "apparently", "might"),
    *("sometimes", "usually", "somehow", "seems to", "should work", "more or less", "I think"),
)
_CHINESE = (
    "可能",
    "也许",
    "或许",
    "大概",
    "似乎",
    "好像",
    "貌似",
    "差不多",
    "说不定",
    "有时",
    "通常",
    "应该可以",
)
# Chinese has no spaces, so a whole word is one that is not part of a longer word such as these.
_LONGER = (
    *("不可能", "尽可能", "可能性", "可能的", "可能值", "可能取值", "所有可能", "也许可", "或许可"),
    *("大概率", "最大概", "大概念", "大概览", "普通常", "所有时", "没有时", "现有时", "持有时"),
    *("有时间", "有时区", "有时效", "有时限", "有时长", "有时段", "有时序"),
)
_CODE_OR_LINK = r"`[^`]*`|https?://[!-~]+"


def hedges_in(text: str, own: Sequence[str] = ()) -> list[str]:
    """Each hedge once, in order. `own` adds to the words."""
    words = "|".join(map(_whole, (*own, *_ENGLISH, *_CHINESE)))
    found = re.findall("|".join((_CODE_OR_LINK, *_LONGER, f"({words})")), text, re.IGNORECASE)
    return list(dict.fromkeys(" ".join(word.lower().split()) for word in found if word))


def _whole(word: str) -> str:
    pattern = r"\s+".join(map(re.escape, word.split()))
    return rf"(?<![a-z0-9_-]){pattern}(?![a-z0-9_-])" if word.isascii() else pattern
