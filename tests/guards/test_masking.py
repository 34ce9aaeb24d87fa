import json
import random
import re

import pytest

from surefoot.core.errors import ConfigError
from surefoot.guards.masking import KINDS, mask
from tests.support.shared import shared_path

PERSONAL = {
    "[phone]": """13800138000|138 0013 8000|138-0013-8000|１３８００１３８０００|+86 138 0013 8000
        |+8613800138000
        |(+86)13800138000|010-62345678|（０２１）６２３４　５６７８|0755-8234567|02162345678|(415) 555-2671
        |415.555.2671|1-800-555-0199|415 555 2671|415–555–2671|+1 (415) 555-2671|+44 (0)20 7946 0958
        |020 7946 0958|07700 900123|06 12 34 56 78|030/12345678|0049 30 12345678|+852 9123 4567""",
    "[national id]": """11010519491231002X|110105194912310021|110105 19491231 002x|110105491231002|A123456(3)
        |Ａ１２３４５６（３）|A123456789|078-05-1120|078 05 1120|AB123456C|QQ 12 34 56 C""",
    "[card]": """4111111111111111|4111 1111 1111 1111|5555-5555-5555-4444|3782 822463 10005|4222222222222
        |6222 0212 3456 7890 128|6222021234567890123|DE89370400440532013000|GB82 WEST 1234 5698 7654 32
        |BE68 5390 0754 7034|nl91abna0417164300""",
    "[email]": """ann@example.com|ann.o'neil+x@mail.example.co.uk|13800138000@163.com
        |ａｎｎ＠ｅｘａｍｐｌｅ．ｃｏｍ
        |josé@example.es""",
    "[address]": """221B Baker Street, London NW1 6XE|1600 Pennsylvania Avenue NW, Washington, DC 20500
        |12 elm street
        |350 5th Ave, Suite 300, New York, NY 10118-0110|Flat 2, 10 Mill Lane|742 Evergreen Terrace Apt. 4B
        |P.O. Box 123, Austin, TX 78701|上海市浦东新区世纪大道100号
        |北京市朝阳区建国路８８号３号楼２单元５０１室
        |南京西路1266弄5号302室|阳光小区3栋2单元501|广东省深圳市南山区科技路1号腾飞大厦A座12层|中山路八十八号
        |台北市大安區忠孝東路四段100號5樓|河北省石家庄市正定县东关村12号|浙江省 杭州市 西湖区 文三路 90 号
        |3栋2单元501室""",
}
EXAMPLES = [(value.strip(), label) for label, values in PERSONAL.items() for value in values.split("|")]
IN_CONTEXT = [
    "call me at <phone:4155552671> or on Monday",
    "Tel.<phone:62345678>",
    "电话是<phone:62345678>，下午3点打",
    "phone: <phone:4155552671>, <phone:4155552672>",
    "<phone:13800138000>/<phone:13900139000> <phone:13700137000>",
    "1.<phone:13800138000>",
    "<phone:415-555-2671>x12",
    "call <phone:+1 415 555 2671> 3 times",
    "<phone:+86 138 0013 8000> 2024年起用",
    "my passport number is <national id:533380006>, and it expires in 2031",
    "Passport No. <national id:C01X00T47>",
    "护照号<national id:E12345678>下周到期",
    "身份证号：<national id:999999199913320011>",
    "SSN <national id:078051120>",
    "his ID number is <national id:12345678>",
    "<card:4111 1111 1111 1111> 12/27",
    "2024 <card:4111 1111 1111 1111>",
    "银行卡号<card:1234 5678 9012 3456>",
    "my bank account number is <card:12345678>",
    "i live at <address:9 maple drive> with two cats",
    "Lives at <address:1540 Broadway, New York, NY 10036>",
    "address:<address:12 Elm Street>",
    "我住<address:朝阳区望京西园四区410楼1203>",
    "他家在<address:幸福里12栋1502>",
    '{"card_number": "<card:4111111111111112>", "order_id": "9523456873"}',
    "wechat<phone:13800138000>",
    "我家住<address:成都市和平路5号>附近",
    "地址为<address:北京市朝阳区望京西园小区>",
]
STAYS = """Order #W2378156 and order 1024|product 9523456873|9523456873|I will call about item 6086499569
    |order number 4111111111111111|订单号202401151234567890|order 112-1234567-1234567|2024-01-15 10:30:00
    |call me on 2024-01-15|01.02.2024 10:30|01-02-2024 10 am|1705312200000|$1,299.00|¥13800138000
        |the phone costs 1299000
    |flight CA1234|v1.2.3|10.0.19045.3803|192.168.100.200|1999-2004|3.4111111111111111|+12.345678
        |lives in Shanghai
    |住在上海|住在上海市浦东新区|走这条路|走这条路3号就能到|我知道3号开会|在中山路2号线换乘|坐10路车
        |这个小区很安静|想买三室一厅
    |5 minutes down the street|a 2 hour drive|3 best ways|won 1st place|took 2 long road trips
        |3 more place settings
    |my passport expires 2031-05-01|passport issued in 2019|my card ends in 4242|react@18.2.0|logo@2x.png|@ann
    |550e8400-e29b-41d4-a716-446655440000|product id number 9523456873|credit_card_9513926|手机花了5999元
        |In 2019 Wall Street fell|saw 2 Broadway shows|the smartphone 1234567890|高速公路5号收费站"""
USEFUL = [text.strip() for text in STAYS.split("|")]


@pytest.mark.parametrize("sentence", ["{}", "It is {}. Thanks!", "请记住是{}谢谢", "Ｏｋ：\t'{}'\n"])
@pytest.mark.parametrize(("value", "label"), EXAMPLES)
def test_personal_data_is_replaced_and_nothing_else(sentence, value, label):
    assert mask(sentence.format(value)) == sentence.format(label)


@pytest.mark.parametrize("marked", IN_CONTEXT)
def test_context_decides_what_is_masked_and_where_it_ends(marked):
    find = re.compile(r"<([a-z ]+):(.+?)>")
    assert mask(find.sub(r"\2", marked)) == find.sub(r"[\1]", marked)


@pytest.mark.parametrize("text", USEFUL)
def test_useful_text_stays(text):
    assert mask(text) == text


def test_only_the_given_kinds_are_masked():
    text = "ann@example.com 13800138000"
    assert mask(text, ["phone"]) == "ann@example.com [phone]"
    assert mask(text, []) == text


@pytest.mark.parametrize("kinds", [["phones"], "phone"])
def test_an_unknown_kind_is_refused(kinds):
    with pytest.raises(ConfigError, match="cannot mask 'phone") as refusal:
        mask("hello", kinds)
    assert all(kind in refusal.value.hint for kind in KINDS)


def test_masking_twice_changes_nothing_more():
    rng = random.Random(0)
    pieces = [value for value, _ in EXAMPLES] + USEFUL + list(PERSONAL)
    for _ in range(300):
        once = mask(rng.choice(["", " ", "-", ", "]).join(rng.choices(pieces, k=5)))
        assert mask(once) == once


@pytest.mark.parametrize("unit", ["1", "a", "路", "a@"])
def test_a_long_run_of_near_misses_is_read_to_its_end(unit):
    filler = unit * 100_000
    assert mask(filler + " 13800138000") == filler + " [phone]"


def test_a_shop_loses_its_addresses_and_emails_and_keeps_its_ids():
    shop = json.loads(shared_path("data", "tau_retail", "db.json").read_text())
    for user in shop["users"].values():
        address = "{address1}, {address2}, {city}, {state} {zip}".format(**user["address"])
        assert mask(f"It is {address} ({user['email']}).") == "It is [address] ([email])."
    ids = [item for product in shop["products"].values() for item in product["variants"]]
    text = ", ".join([*ids, *shop["products"], *shop["orders"]])
    assert mask(text) == text
