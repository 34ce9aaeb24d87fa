"""What personal data looks like, in text whose full-width forms are already folded to ASCII.

Every repeat is bounded, so a search is linear. `re.ASCII` makes word boundaries hold beside Chinese.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

_Match = re.Match[str]


class Rule(NamedTuple):
    kind: str
    pattern: re.Pattern[str]
    accept: Callable[[_Match], object] | None = None
    extent: Callable[[_Match], tuple[int, int]] = re.Match.span

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        at = 0
        while found := self.pattern.search(text, at):
            at = found.start() + 1  # a refused match may overlap a good one
            if self.accept is None or self.accept(found):
                start, at = self.extent(found)
                yield start, at


def _re(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII | re.IGNORECASE | re.VERBOSE)


def _number(pattern: str) -> re.Pattern[str]:
    """A whole number: no part of a longer one, a code or a price. A label may touch it, as in `tel138…`."""
    return _re(rf"""(?=[\d(+]) (?:(?<![a-z\d$€£¥￥]) | (?<=tel|ssn) | (?<=\b[vw]x) | (?<=phone) | (?<=wechat))
        (?<!\d\.(?=\d{{12}})) (?:{pattern}) (?![\d元%]|(?!x|ext)[a-z]|\.\d\d?\b)""")


def _after(label: str, gap: str) -> Callable[[_Match], object]:
    # A placeholder such as [phone] is no label, or masking twice would mask more.
    pattern = _re(rf"(?<!\[)(?<!\[national\ )(?:{label}){gap}\Z")
    return lambda found: pattern.search(found.string, max(0, found.start() - 64), found.start())


_other_label = _after(
    r"""\b(?:order|item|product|tracking|invoice|ticket|booking|ref|reference|serial|sku|isbn|imei|version
    |model|flight|costs?|price|transaction|balance|limit)s? |订单|单号|商品
    |产品|流水|型号|版本|航班|价格|余额""",
    r"(?:[\s_:=#.\"'号码编是为]|id|number|no|is|of){0,8}",
)


def _unlabelled(found: _Match) -> bool:
    return not _other_label(found)


def _labelled(label: str, digits: int) -> Callable[[_Match], object]:
    near = _after(
        label,
        r"""(?:[^\d\[\].!?;。\n]{0,28}|\ ?n[or]\.:?\ ?|\.\ ?) \s{0,2}
        (?:\d[\d -]{6,22}(?:[,/、或和]|or|and)\ ?)?""",
    )
    return lambda m: len(_digits(m)) >= digits and near(m) and _unlabelled(m) and not _DATE.match(m[0])


def _digits(found: _Match) -> str:
    return "".join(filter(str.isdigit, found[0]))


def _is_card(found: _Match) -> bool:
    from stdnum import luhn

    digits = _digits(found)
    unionpay = digits.startswith("62") and len(digits) in (16, 19)  # some carry no check digit
    return (unionpay or luhn.is_valid(digits)) and _unlabelled(found)


def _iban_length(found: _Match) -> int:
    """The match may run on into the next words, so try it up to the end of each."""
    from stdnum import iban

    ends = (word.end() for word in re.finditer(r"\w+", found[0]) if word.end() >= 15)
    return next((end for end in ends if iban.is_valid(found[0][:end], check_country=False)), 0)


def _is_street(found: _Match) -> bool:
    """Tell `12 high street` from `12 hour drive`: an everyday suffix needs capitals, a cue or a postcode."""
    name = found["name"]
    return bool(
        found["sure"]
        or found["post"]
        or _home_label(found)
        or (name != name.lower() and found["weak"][0].isupper())
    )


def _whole_place(found: _Match) -> tuple[int, int]:
    """Unspaced text does not show where a place's name starts: go back to a word that cannot be in one."""
    before = found.string[max(0, found.start() - 40) : found.start()]
    name = _NOT_PLACE.split(before)[-1].lstrip()
    return found.start() - len(name if re.search("[省市区區县縣镇鎮乡]", name) else name[-10:]), found.end()


_DATE = _re(
    r"""(?:19|20)\d\d([-.]?)[01]\d\1[0-3]\d\b | \d\d?[-.]\d\d?[-.](?:19|20)\d\d\b
    | (?:19|20)\d\d[- ](?:19|20)\d\d$"""
)
_BIRTH = r"(?:0[1-9]|1[0-2])[ -]?(?:0[1-9]|[12]\d|3[01])"
_REGION = r"(?:1[1-5]|2[1-3]|3[1-7]|4[1-6]|5[0-4]|6[1-5]|71|8[1-3])\d{4}"
_S = r"(?:\ ?-\ ?|\ {1,2}|\.)"
_ISSUER = r"(?=2[2-7]|[3-6]|81|9[45])"
_CARDS = (
    rf"\d{{4}}(?:{_S}\d{{4}}){{3}}{_S}\d{{3}}",
    rf"\d{{4}}(?:{_S}\d{{4}}){{2}}{_S}\d{{1,4}}",
    rf"\d{{13,19}}|\d{{4}}{_S}\d{{6}}{_S}\d{{4,5}}|\d{{6}}{_S}\d{{10,13}}",
)
# Chinese mobiles, North American numbers and those with a country code: the form alone is enough.
_PHONE = rf"""(?:(?:\(?(?:\+|00)?86\)?{_S}?)? 1[3-9]\d{_S}?(?:\d{{4}}{_S}?\d{{4}}|\d{{3}}{_S}\d{{5}})
    | (?:\+?1{_S}?)? (?:\([2-9]\d\d\){_S}?\d{{3}}{_S}?|[2-9]\d\d[-.]\d{{3}}[-.])\d{{4}}
    | (?:\(?\+\ ?|00(?=\d{{1,3}}[ -]))[1-9](?!\d{{0,9}}\.\d{{1,7}}\b(?!\.\d))
    (?:[ ().-]{{0,3}}\d){{7,14}}(?<=\d\d))"""
_LOCAL_PHONE = rf"""\(?0[1-9]\d{{0,3}}(?:\)\ ?|\ ?/\ ?|{_S})?\d{{3,4}}{_S}?\d{{3,4}}
    | 0[1-9]\d{{0,2}}(?:{_S}\d{{2,3}}){{3,4}}
    | (?:1\ )?[2-9]\d\d\ \d{{3}}[ -]\d{{4}}"""
_ID_LABEL = r"""passport|\b(?:id|identity)\ card
    |\b(?:national|tax|personal|citizen|resident|my|his|her)[ _]id\b
    |\bidentity\ n|(?<![a-z]\ )(?<!_)\bid\ n(?:o|umber)
    |\b(?:ssn|nino|hkid|nric|itin)\b|social\ security|national\ insurance
    |driv(?:er'?s?|ing)\ licen[cs]e
    |[护護]照|身[份分][证證]|[证證]件|通行[证證]|台胞[证證]|驾驶证|驾照|社保[卡号]"""
_CARD_LABEL = r"""\b(?:(?:card|account)[ _]?n(?:o|umber)|card|visa|mastercard|amex
    |(?:bank|checking|savings)[ _]account)\b|(?<!打)卡|[账帐][号户]"""
_PHONE_LABEL = r"""(?<![a-z])(?<!\ba\ )(?:tele|cell)?phone
    |\b(?:tel|mobile|cell|fax|landline|whatsapp|call|dial
    |(?:text|reach|contact)\ (?:me|us|him|her|them)
    |(?:my|his|her|our|their|contact|new|home|work)\ number)(?![a-z])
    |[电電][话話]|手[机機]|座机|传真|联系|致电|拨打|我的号码"""

_home_label = _after(
    r"address|\b(?:live[sd]?|living|ship|deliver|send|moved?)\b",
    r"(?:[^\d.\[\]]{0,16}(?:\b(?:is|at|to|on)|:))?\s",
)
_WORD = r"""(?!(?:the|an?|of|on|in|at|to|by|for|from|and|or|is|my|your|this|that
    |down|up|across|along|with|per|[ap]m|[gt]b
    |(?:second|minute|min|hour|day|week|month|year|mile|km|meter|metre|block|time|lane|star|wheel)s?)\b)
    (?:[a-z][a-zà-ÿ'-]{0,20}\.?|\d{1,3}(?:st|nd|rd|th))"""
_UNIT = (
    r"(?:(?:apt|apartment|suite|ste|unit|flat|floor|room)\b\.?\ ?\#?|\#\ ?)(?:[a-z]?\d{1,5}[a-z]?|[a-z])\b"
)
_TOWN = r"(?:,?\s{1,2}(?-i:[A-Z][A-Za-z.'-]{1,20})|,\s[a-z]{2,20}(?:\ [a-z]{2,20})?(?=,|\ [a-z]{2}\ \d))"
_POST = rf"""(?P<post>{_TOWN}{{0,6}}(?:,?\ [a-z]{{2}}(?<!in|at|to|of|is))?,?\s
    (?:\d{{5}}(?:-\d{{4}})?|[a-z]{{1,2}}\d[a-z\d]?\ ?\d[a-z]{{2}}|[a-z]\d[a-z]\ ?\d[a-z]\d)\b)?"""
_STREET = rf"""(?:\b{_UNIT},?\ )? \b(?<![$£])(?<!\d[:.])\d{{1,6}}[a-z]?(?:[-/]\d{{1,4}})?,?\ {{1,2}}
    (?<!\bin\ (?:19|20)\d\d\ )(?P<name>(?:{_WORD}\ {{1,2}}){{1,4}}|(?=broadway(?!\ (?:show|music|play|tick))))
    (?:(?P<sure>street|broadway|avenue|ave|boulevard|blvd|rd|road(?!\ (?:trip|bike)))
    |(?P<weak>st|drive|dr|lane|ln|court|ct
    |place|pl|way|terrace|circle|square|close|crescent|gardens|parkway|pkwy|highway|hwy|plaza|trail|loop
    |alley|mews))\b
    (?:\ (?-i:[NS][EW]?|[EW])\b)?(?:\.?,?\s{_UNIT})?(?:\.(?=,))?{_POST}"""
_N = r"(?:[a-z]?\d{1,5}(?:[-之]\d{1,4})?[a-z]?|[一二三四五六七八九十百零〇]{1,5}|[a-z])\ ?"
_DOOR = rf"\ ?{_N}(?:[号號][楼樓院]|[号號](?![线線]|出?口)|[弄巷栋棟幢座楼樓层室户组舍]|[单單]元)"
_ESTATE = "小区|社区|花园|公寓|大厦|大廈|广场|家园|苑"
# A road and its number, an estate and its building, or a building and its door; then any further doors.
_PLACE = rf"""(?:(?:(?<![条條铁线走思网迷])(?<!高速公)路
      |(?<!逛)街|(?<![知味报频难通赛轨跑车])道|巷|胡同|村|(?<![这那哪公])里)
      (?:[东西南北中]|{_N}段)?\ ?[甲乙]?{_N}(?:[号號](?![线線]|出?口)[楼樓院]?|[弄巷])
    | (?:{_ESTATE}|[村路街区园城里])(?:{_N}[期区])?
      (?=\ ?{_N}(?:[栋棟幢室]|号楼|单元|楼\d{{3}})|\ ?[a-z]座)(?!\ ?[一二三四]栋){_DOOR}
    | (?:{_ESTATE})\ ?(?:\d{{1,3}}-\d{{1,4}}-\d{{3,4}}|\d{{1,4}}号)
    | \b{_N}(?:[栋棟幢]|号楼|单元)(?=\ ?\d){_DOOR}
    | [市区县](?:(?![的这那个有])[一-鿿]){{2,8}}小区)
    (?:(?:(?![的在是到和])[一-鿿]){{0,8}}(?:{_ESTATE}|中心|园|{_N}期)(?={_DOOR})|{_DOOR}){{0,7}}
    (?:(?<=[元楼樓栋幢座层舍])\d{{3,4}}\b(?![年元]))?"""
_NOT_PLACE = re.compile(
    r"[^一-鿿 ]|(?<![省市区县]) |[我你他她]们?(?:家|公司)?|址[为為]?"
    r"|[在是到住的寄送往去给了至离搬请把]|[从從](?!化)"
    r"|[改换填写][为成]|位于|来自|就|填写?|公司"
)

# A group runs only if its quick sign is in the text. Of two equal finds, the earlier names the kind.
RULES = {
    _re("@"): [
        Rule(
            "email",
            _re(
                r"""(?<![\w.+%-])[\wà-ÿ.+%-](?:[\wà-ÿ.+%-]|'(?=\w)){0,127}+@
                (?:[a-z\dà-ÿ-]{1,63}\.){1,8}(?!png|jpg)[a-z]{2,24}"""
            ),
        ),
    ],
    _re(r"\d(?:[a-z -]{0,7}\d){4}"): [
        Rule(
            "national_id",
            _re(
                r"""(?:\b(?-i:[A-Z]{1,2})\ |\b[a-z]{1,3}|\b[a-z]{5}|(?<![a-z\d]))
                \d[a-z\d]{1,19}(?:[ -]\d{2,8}x?){0,4}\b"""
            ),
            _labelled(_ID_LABEL, 5),
        ),
        Rule(
            "card",
            _re(r"\b[a-z]{2}\d\d(?:[ -]?[a-z\d]){11,30}\b"),
            _iban_length,
            lambda m: (m.start(), m.start() + _iban_length(m)),
        ),
    ],
    _re(r"\d(?:[ ()./-]{0,3}\d){5}"): [
        Rule("national_id", _number(rf"{_REGION}[ -]?(?:(?:19|20)\d\d[ -]?{_BIRTH}[ -]?\d{{3}}[\dx])")),
        Rule(
            "national_id", _number(rf"{_REGION}\d\d{_BIRTH}\d{{3}} | \d{{3}}([ -])\d\d\1\d{{4}}"), _unlabelled
        ),
        Rule(
            "national_id",
            _re(r"""\b(?<!\#)(?:[a-z]{1,2}\d{6}\ ?\([\da]\) | [a-z][1289]\d{8}\b
        | (?!no|id)(?:[a-z]{2}\d{6}[a-d]|(?-i:[A-Z]{2}\ ?(?:\d\d\ ?){3}[A-D]))\b)"""),
            _unlabelled,
        ),
        *(Rule("card", _number(_ISSUER + f"(?:{shape})"), _is_card) for shape in _CARDS),
        Rule(
            "card",
            _number(r"\d{4}(?:[ -]?\d{4}){1,3}(?:[ -]?\d{3}|\d{1,2})?(?<!\b1[3-9]\d{9})"),
            _labelled(_CARD_LABEL, 8),
        ),
        Rule("phone", _number(_PHONE)),
        Rule(
            "phone",
            _number(_LOCAL_PHONE),
            lambda m: len(_digits(m)) >= 10 + m[0].isdigit() and _unlabelled(m) and not _DATE.match(m[0]),
        ),
        Rule("phone", _number(r"\(?\d(?:[ ().-]{0,2}\d){6,12}(?<=\d\d)"), _labelled(_PHONE_LABEL, 7)),
    ],
    _re(r"\d[a-z]?,?\ \ ?[a-z\d]|box"): [
        Rule("address", _re(_STREET), _is_street),
        Rule("address", _re(rf"\b(?:p\.?\ ?o\.?|post\ office)\ ?box\ \#?\d{{1,6}}\b{_POST}")),
    ],
    _re("[号號弄巷栋棟幢座室元区园寓厦廈场苑楼]"): [
        Rule("address", _re(_PLACE), extent=_whole_place),
    ],
}
