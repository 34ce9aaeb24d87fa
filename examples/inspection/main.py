"""设备巡检：停在断点，进程被终止，再由新进程带着现场数据继续。"""

# ruff: noqa: E402
import asyncio
import os
import signal
import sys
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.append(str(Path(__file__).resolve().parents[1]))  # 为了导入 harness.py

import harness
import service


async def patrol(*arguments: str) -> int:
    script = Path(__file__).with_name("patrol.py")
    process = await asyncio.create_subprocess_exec(sys.executable, "-B", script, *arguments)
    return await process.wait()


async def main() -> int:
    parser = harness.arguments(__doc__)
    parser.add_argument("--vibration", type=float, default=7.8, help="现场复测的振动值（mm/s），默认 7.8")
    options = parser.parse_args()
    print("模型：" + (options.model or "预设脚本，并非真实模型（用 --model 名称 换成真实模型）"), flush=True)

    with harness.workspace(options) as folder:
        async with harness.serve(service.routes, folder) as url:
            os.environ["PLANT_URL"] = url
            status = await patrol()
            if status == -signal.SIGKILL:
                status = await patrol(str(options.vibration))
            return status


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
