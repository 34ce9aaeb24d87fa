"""用脚本代替模型：前两步是固定的，之后按断点传入的复测值决定是否报修。"""

import json
import os

from surefoot.testing import ScriptedModel, call

PUMP, LIMIT = "二号循环泵", 4.5


def inspector(request):
    if request.turn == 0:
        return ["先看各台设备的在线数据。", call("读取测点", 区域="一号泵房")]
    if request.turn == 1:
        return [f"{PUMP}振动超限，需要现场确认。", call("派人复测", 设备=PUMP)]

    last = request.messages[-1].text
    data = json.loads(last[last.index("{") :])  # 断点传入的复测值，或刚开出的工单
    if "单号" in data:
        return f"巡检完毕。{PUMP}复测仍然超限，已开维修工单 {data['单号']}；其余设备正常。"
    if data["复测振动"] > LIMIT:
        return ["复测值仍然超限，应当报修。", call("开维修工单", 设备=PUMP, 振动=data["复测振动"])]
    return f"巡检完毕。{PUMP}复测正常，无需维修，建议校验在线传感器；其余设备正常。"


model = os.getenv("EXAMPLE_MODEL") or ScriptedModel(inspector)
