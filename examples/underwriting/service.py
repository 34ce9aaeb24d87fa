"""Stands in for an insurer's records."""

from aiohttp import web

APPLICANTS = {
    "A-1": {"identity": {"flagged": False}, "risk": {"level": "low"}},
    "A-2": {"identity": {"flagged": False}, "risk": {"level": "high"}, "exam": {"passed": True}},
    "A-3": {"identity": {"flagged": False}, "risk": {"level": "high"}, "exam": {"passed": False}},
    "A-4": {"identity": {"flagged": True}, "risk": {"level": "low"}},
}
routes = web.RouteTableDef()


@routes.get("/applicants/{applicant_id}/{record}")
async def read(request: web.Request) -> web.Response:
    if record := APPLICANTS.get(request.match_info["applicant_id"], {}).get(request.match_info["record"]):
        return web.json_response(record)
    raise web.HTTPNotFound


@routes.post("/policies")
async def issue(request: web.Request) -> web.Response:
    application = await request.json()
    return web.json_response({"decision": "issued", "policy_id": f"P-{application['applicant_id']}"})
