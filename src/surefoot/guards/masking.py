"""Replaces personal data in text with placeholders."""

import re
from collections.abc import Collection

from surefoot.core.errors import ConfigError
from surefoot.guards.personal_data import RULES

KINDS = ("phone", "national_id", "card", "email", "address")

# One character for one, unlike NFKC, so that a position in the folded text is one in the original.
_FOLD = {
    **{code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)},
    **dict.fromkeys(map(ord, "\t\u00a0\u2007\u2009\u200b\u202f\u3000"), ord(" ")),
    **dict.fromkeys([*range(0x2010, 0x2016), 0x2212], ord("-")),
    0x2019: ord("'"),
}
_WORTH_A_LOOK = re.compile(r"[\d@＠号號弄巷座栋棟幢室]|单元|小区")
# Masking one find can expose another that was glued to it. The cap keeps the time linear.
_PASSES = 4


def mask(text: str, kinds: Collection[str] = KINDS) -> str:
    """Replace each find of these kinds with a placeholder such as `[phone]`, and change nothing else."""
    if unknown := [kind for kind in kinds if kind not in KINDS]:
        raise ConfigError(
            f"cannot mask {kinds if isinstance(kinds, str) else unknown[0]!r}",
            hint=f"give a list of kinds from: {', '.join(KINDS)}",
        )
    for _ in range(_PASSES):
        if not _WORTH_A_LOOK.search(text) or (masked := _mask_once(text, kinds)) == text:
            break
        text = masked
    return text


def _mask_once(text: str, kinds: Collection[str]) -> str:
    folded = text.translate(_FOLD)
    rules = [rule for sign, group in RULES.items() if sign.search(folded) for rule in group]
    finds = [(*span, rule.kind) for rule in rules if rule.kind in kinds for span in rule.spans(folded)]
    parts, done = [], 0
    for start, end, kind in sorted(finds, key=lambda find: (find[0], -find[1])):
        if start >= done:  # finds that overlap share the first one's placeholder
            parts += [text[done:start], f"[{kind.replace('_', ' ')}]"]
        done = max(done, end)
    return "".join(parts) + text[done:]
