"""Stands in for an airline, and for mail and SMS gateways."""

from aiohttp import web

FLIGHTS = [{"flight": "SF204", "price": 129}, {"flight": "SF310", "price": 185}]


def routes(trouble: str | None) -> web.RouteTableDef:
    api = web.RouteTableDef()
    bookings: dict[str, dict[str, str]] = {}

    @api.get("/flights")
    async def search(request: web.Request) -> web.Response:
        return web.json_response(FLIGHTS)

    @api.post("/bookings")
    async def book(request: web.Request) -> web.Response:
        key = request.headers["Idempotency-Key"]
        bookings[key] = {"booking_id": f"B-{len(bookings) + 1}", "key": key, **await request.json()}
        if trouble == "reply-lost":
            raise web.HTTPGatewayTimeout
        return web.json_response(bookings[key])

    @api.get("/bookings/by-key/{key}")
    async def find(request: web.Request) -> web.Response:
        if booking := bookings.get(request.match_info["key"]):
            return web.json_response(booking)
        raise web.HTTPNotFound

    @api.delete("/bookings/{booking_id}")
    async def cancel(request: web.Request) -> web.Response:
        for booking in bookings.values():
            if booking["booking_id"] == request.match_info["booking_id"]:
                booking["status"] = "cancelled"
                return web.json_response(booking)
        raise web.HTTPNotFound

    @api.post("/{channel:mail|sms}")
    async def send(request: web.Request) -> web.Response:
        channel = request.match_info["channel"]
        if trouble == "all-refuse" or trouble == f"{channel}-refuses":
            raise web.HTTPForbidden(text="The recipient is blocked.")
        return web.json_response({"sent_by": channel})

    return api
