import asyncio
import json

import pytest

from surefoot import Budget, Compensation, ConfigError, Conflict, Rejected, Runtime, tool
from surefoot.testing import call
from surefoot.tools import undo
from tests.support.agents import QUICK, paying, scripted, until

BROKEN = RuntimeError("the model broke")


class Agency:
    def __init__(self, book_errors=None, cancel_errors=None, cancel_options=None, **options):
        self.log = []

        async def cancel(booking: str) -> str:
            if error := (cancel_errors or {}).pop(booking, None):
                raise error
            self.log.append(f"-{booking}")
            return "cancelled"

        async def book(what: str) -> dict:
            self.log.append(f"+{what}")
            if error := (book_errors or {}).pop(what, None):
                raise error
            return {"booking": what}

        self.cancel = tool(cancel, retry=QUICK, **cancel_options or {})
        self.book = tool(book, **{"compensation": self.cancel, **options})


def booking(*things):
    return [call("book", what=thing) for thing in things]


async def test_a_failure_undoes_writes_latest_first_and_names_what_it_cannot(rt):
    agency = Agency()
    child, _ = scripted([*booking("hotel", "car"), "ok"], agency.book, name="child")
    steps = [*booking("flight"), call("pay", order="7"), call("child", input="go"), BROKEN]
    result = await rt.run(scripted(steps, agency.book, paying([]), child)[0], "go")
    assert agency.log == ["+flight", "+hotel", "+car", "-car", "-hotel", "-flight"]
    assert (result.status, "the model broke" in result.error.message) == ("failed", True)
    assert "NOT undone: pay (It has no compensation.)" in result.error.message
    assert [effect.status for effect in await rt.writes(result.run_id)][:4] == [
        "undone",
        "happened",
        "undone",
        "undone",
    ]
    with pytest.raises(Conflict, match="undone"):
        await rt.resume(result.run_id)


async def test_a_childs_failure_is_undone_once_by_the_root(rt):
    agency = Agency()
    child, _ = scripted([*booking("hotel"), BROKEN], agency.book, name="child")
    await rt.run(scripted([*booking("flight"), call("child", input="go")], agency.book, child)[0], "go")
    assert agency.log == ["+flight", "+hotel", "-hotel", "-flight"]


@pytest.mark.parametrize("options", [{"budget": Budget(turns=1)}, {"undo_on_failure": False}])
async def test_a_spent_budget_keeps_the_work_and_so_does_the_setting(rt, options):
    agency = Agency()
    result = await rt.run(scripted([*booking("flight"), BROKEN], agency.book, **options)[0], "go")
    assert (result.status, agency.log) == ("failed", ["+flight"])


async def test_a_compensation_can_be_in_doubt_and_holds_back_the_earlier_ones(rt):
    agency = Agency(cancel_errors={"hotel": TimeoutError()})
    result = await rt.run(scripted([*booking("flight", "hotel"), BROKEN], agency.book)[0], "go")
    assert ([(item.kind, item.tool) for item in result.items], agency.log[2:]) == ([("doubt", "cancel")], [])
    await rt.inbox.resolve(result.items[0].id, happened=False)
    assert ((await rt.wait(result.run_id)).status, agency.log[2:]) == ("failed", ["-hotel", "-flight"])


@pytest.mark.parametrize(("happened", "undone"), [(True, ["-hotel", "-flight"]), (False, ["-flight"])])
async def test_a_write_in_doubt_is_settled_before_the_undo_and_never_sent_again(rt, happened, undone):
    agency = Agency(book_errors={"hotel": TimeoutError()})
    child, _ = scripted([BROKEN], name="child")
    steps = [*booking("flight"), [*booking("hotel"), call("child", input="go")]]
    result = await rt.run(scripted(steps, agency.book, child)[0], "go")
    await rt.inbox.resolve(
        result.items[0].id, happened=happened, result={"booking": "hotel"} if happened else None
    )
    assert ((await rt.wait(result.run_id)).status, agency.log[2:]) == ("failed", undone)


async def test_cancel_what_you_just_did(rt):
    def model(request):
        last = request.messages[-1]
        if last.role == "tool" or last.text == "hi":
            return last.text
        return call("undo") if last.text == "算了" else booking(*last.text.split())

    agency = Agency(key="what")
    agent, _ = scripted(model, agency.book, undo)
    results = [
        await rt.run(agent, text, session="s")
        for text in ("train", "flight hotel", "hi", "算了", "算了", "hotel")
    ]
    assert agency.log == ["+train", "+flight", "+hotel", "-hotel", "-flight", "+hotel"]
    reports = [[entry["step"] for entry in json.loads(result.output)["undone"]] for result in results[3:5]]
    assert reports == [["m1.2", "m1.1"], []]


async def test_an_operators_undo_does_each_once_and_can_try_the_rest_again(rt):
    agency = Agency(cancel_errors={"flight": Rejected("too late")})
    run_id = (await rt.run(scripted([*booking("flight", "hotel"), "done"], agency.book)[0], "go")).run_id
    first = await rt.undo(run_id)
    assert [entry["why"] for entry in first.output["not_undone"]] == ["too late"]
    again = await asyncio.gather(rt.undo(run_id), rt.undo(run_id))
    assert ([result.output["not_undone"] for result in again], agency.log[2:]) == (
        [[], []],
        ["-hotel", "-flight"],
    )


async def test_undoing_a_waiting_run_stops_it_and_a_compensation_needs_its_own_approval(rt):
    agency = Agency(cancel_options={"approval": True})
    agent, _ = scripted([*booking("flight"), call("pay", order="7")], agency.book, paying([], approval=True))
    run_id = (await rt.run(agent, "go")).run_id
    result = await rt.undo(run_id)
    assert [(item.tool, item.arguments) for item in await rt.inbox.list()] == [
        ("cancel", {"booking": "flight"})
    ]
    await rt.inbox.approve(result.items[0].id)
    await rt.wait(result.run_id)
    assert ((await rt.wait(run_id)).status, agency.log) == ("cancelled", ["+flight", "-flight"])


async def test_a_run_that_an_operator_undid_cannot_be_resumed(rt):
    agency = Agency()
    result = await rt.run(
        scripted([*booking("flight"), "done"], agency.book)[0], "go", budget=Budget(turns=1)
    )
    await rt.undo(result.run_id)
    with pytest.raises(Conflict):
        await rt.resume(result.run_id)


@pytest.mark.parametrize(
    "arguments",
    [{"booking": "{what}/{result.booking}"}, lambda what, result: {"booking": f"{what}/{result['booking']}"}],
)
async def test_arguments_can_be_mapped(rt, arguments):
    agency = Agency()
    book = agency.book.replace(compensation=Compensation(agency.cancel, arguments))
    await rt.run(scripted([*booking("a"), BROKEN], book)[0], "go")
    assert agency.log == ["+a", "-a/a"]


def test_a_compensation_that_cannot_work_is_refused_at_once():
    cancel = Agency().cancel
    for options in (
        {"effect": "read"},
        {"compensation": print},
        {"compensation": Compensation(cancel, {"booking": "{waht}"})},
        {"compensation": Compensation(cancel, {"bokking": "{what}"})},
    ):
        with pytest.raises(ConfigError, match="ompensation"):
            Agency(**options)


def obeying(agency):
    def model(request):
        last = request.messages[-1]
        return (
            last.text if last.role == "tool" else call("undo") if last.text == "undo" else booking(last.text)
        )

    return scripted(model, agency.book, undo)[0]


async def test_the_models_undo_never_passes_over_a_write_in_doubt(rt):
    agency = Agency(book_errors={"hotel": TimeoutError()})
    agent = obeying(agency)
    await rt.run(agent, "train", session="s")
    (item,) = (await rt.run(agent, "hotel", session="s")).items
    await rt.cancel(item.run_id)
    assert "Nothing was undone" in (await rt.run(agent, "undo", session="s")).output
    await rt.inbox.resolve(item.id, happened=True, result={"booking": "hotel"})
    await rt.wait(item.run_id)
    await rt.run(agent, "undo", session="s")
    assert agency.log == ["+train", "+hotel", "-hotel"]


async def test_a_keyed_compensation_undoes_each_booking(rt):
    agency = Agency(key="what", cancel_options={"key": "booking"})
    agent = obeying(agency)
    for text in ("car", "undo", "car", "undo"):
        await rt.run(agent, text, session="s")
    assert agency.log == ["+car", "-car"] * 2


async def test_a_fork_leaves_its_origins_writes_and_a_rewind_does_not_rely_on_undone_ones(rt):
    agency = Agency()
    await rt.run(scripted([*booking("flight"), "done"], agency.book)[0], "go", run_id="r")
    failing, _ = scripted(lambda request: BROKEN, agency.book, name="failing")
    assert ((await rt.fork("r", "m2", agent=failing)).status, agency.log) == ("failed", ["+flight"])
    await rt.undo("r")
    assert [effect.status for effect in await rt.writes("r")] == ["undone"]
    with pytest.raises(Conflict, match="has been undone"):
        await rt.rewind("r", "m2")


async def test_a_childs_doubt_holds_the_undo_back_and_is_undone_once_settled_anywhere(path):
    agency = Agency(book_errors={"hotel": TimeoutError()})
    hotel, broken = (
        scripted(booking("hotel"), agency.book, name="hotel")[0],
        scripted(lambda request: until(lambda: "+hotel" in agency.log and BROKEN), name="broken")[0],
    )
    agent, _ = scripted(
        [*booking("flight"), [call("hotel", input="go"), call("broken", input="go")]],
        agency.book,
        hotel,
        broken,
    )
    async with Runtime(path) as rt:
        result = await rt.run(agent, "go")
    assert (result.status, "Nothing was undone" in result.error.hint, agency.log[2:]) == ("failed", True, [])
    async with Runtime(path) as rt:  # which lacks the agents
        await rt.inbox.resolve(result.items[0].id, happened=True, result={"booking": "hotel"})
        await rt.wait(result.items[0].run_id)
    async with Runtime(path, [agent]) as rt:
        await rt.undo(result.run_id)
    assert agency.log[2:] == ["-hotel", "-flight"]


async def test_the_session_hears_of_an_undo_on_failure(rt):
    failed = await rt.run(scripted([*booking("flight"), BROKEN], Agency().book)[0], "go", session="s")
    later, _ = scripted(lambda request: request.messages[-2].text, name="later")
    assert (failed.next_steps(), (await rt.run(later, "So?", session="s")).output[-13:]) == (
        [],
        "Undone: book.",
    )
