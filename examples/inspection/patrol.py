"""巡检进程。不带参数时开始巡检；带上复测值时，从断点继续。"""

import asyncio
import os
import sys
from pathlib import Path

from surefoot import config
from surefoot.testing import kill_now

RUN_ID = "泵房巡检"


async def patrol(vibration: float | None) -> int:
    with config.load(Path(__file__).with_name("surefoot.yaml")) as app:
        async with app.runtime() as rt:
            if vibration is None:
                print(f"\n进程 {os.getpid()}：开始巡检", flush=True)
                result = await rt.run("巡检助手", "请巡检一号泵房。", run_id=RUN_ID)
                if result.status == "waiting" and result.items[0].kind == "breakpoint":
                    print(f"已停在断点“{result.items[0].name}”，现在强制终止进程。", flush=True)
                    kill_now()  # 相当于 kill -9，来不及做任何收尾
            else:
                print(f"\n进程 {os.getpid()}：带着复测值 {vibration} mm/s 从断点继续", flush=True)
                await rt.resume(RUN_ID, breakpoint="现场复测", data={"复测振动": vibration})
                result = await rt.wait(RUN_ID)

            print(f"\n{(await rt.explain(RUN_ID)).trace}")
            return 0 if result.status == "completed" else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(patrol(float(sys.argv[1]) if sys.argv[1:] else None)))
