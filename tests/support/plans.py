"""Plans in a few words, and tools that keep a log."""

from typing_extensions import TypedDict

from surefoot import Agent, Rejected, tool
from surefoot.testing import ScriptedModel
from tests.support.agents import QUICK


class Parcel(TypedDict):
    status: str
    weight: float
    stops: list[str]


def step(id, tool_name, /, *dependencies, constraints=None, **parameters):
    written = {"step_id": id, "tool_name": tool_name, "parameters": parameters}
    return written | {"dependencies": list(dependencies), "constraints": constraints}


def plan(*steps, **fields):
    return {"steps": list(steps), **fields}


def post_office(log, **mail_options):
    @tool(effect="read", retry=QUICK)
    async def track(number: str) -> Parcel:
        log.append(f"track {number}")
        if number == "lost":
            raise Rejected("no such parcel")
        return {"status": "已签收", "weight": 2, "stops": ["上海", "${track.status}"]}

    @tool(retry=QUICK, **mail_options)
    async def mail(body: str) -> str:
        log.append(f"mail {body}")
        if body == "bounce":
            raise Rejected("bounced")
        if body == "crash":
            raise OSError("reset")
        return "mailed"

    @tool
    async def sms(body: str) -> str:
        log.append(f"sms {body}")
        return "texted"

    return [track, mail, sms]


def holding(rt, *tools, name="holder", **options):
    rt.add(agent := Agent(name, model=ScriptedModel([]), tools=tools, **options))
    return agent
