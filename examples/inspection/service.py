"""模拟工厂的设备管理系统。它不做去重：收到几次请求，就派几次单。"""

from itertools import count

from aiohttp import web

READINGS = [
    {"设备": "一号循环泵", "振动": 2.1, "限值": 4.5},
    {"设备": "二号循环泵", "振动": 7.4, "限值": 4.5},
    {"设备": "补水泵", "振动": 1.6, "限值": 4.5},
]
routes = web.RouteTableDef()
numbers = count(1)


@routes.get("/readings")
async def read(request: web.Request) -> web.Response:
    return web.json_response(READINGS)


@routes.post("/rechecks")
@routes.post("/work-orders")
async def dispatch(request: web.Request) -> web.Response:
    return web.json_response({"单号": f"GD-{next(numbers):03}"})
