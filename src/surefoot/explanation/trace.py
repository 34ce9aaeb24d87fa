"""An account as Markdown, in the language of its request. What users and tools wrote is in code spans."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from surefoot.core import codec, writes
from surefoot.core import events as ev
from surefoot.core.commands import PLAN_TOOL, WAIT_TOOL
from surefoot.core.telling import brief, is_chinese
from surefoot.explanation.confidence import Doubt
from surefoot.explanation.steps import Account, StepAccount

_MOST_ADVICE = 10
_ADVICE = {
    "failed": "Look into step {step}: {tool} did not give a result.",
    "fallback": "Check the result of step {step}: a fallback stood in for {tool}.",
    "strayed": "Check the result of step {step}: it strays from the contract of {tool}.",
    "slow": "Check on {tool}: it was much slower than usual.",
    "unreliable": "Check on {tool}: it has often failed of late.",
}
_UNDO = "If this was not wanted: {command}"
_CHINESE = {
    "Run": "运行",
    "Request": "请求",
    "Steps": "步骤",
    "Answer": "回答",
    "Error": "错误",
    "Next": "建议",
    "Confidence": "置信度",
    "Why": "原因",
    "In": "输入",
    "Out": "输出",
    "Rule": "规则",
    "Inbox": "待办",
    "Attempt": "尝试",
    "Fallback": "降级",
    "Cheaper": "改用低价工具",
    "Undoes": "撤销",
    "Variant": "方案",
    "completed": "已完成",
    "failed": "失败",
    "cancelled": "已取消",
    "timed_out": "超时",
    "waiting": "等待中",
    "running": "运行中",
    "done": "完成",
    "invalid": "已执行但结果无效",
    "refused": "未执行",
    "rejected": "被拒绝",
    "open": "未结束",
    "proposed": "未执行",
    "met": "已满足",
    "missing": "未满足",
    "forbidden": "禁止",
    "approved": "已批准",
    "answered": "已回答",
    "expired": "已过期",
    "withdrawn": "已撤回",
    "happened": "已发生",
    "not_happened": "未发生",
    "not_sent": "未发出",
    "unknown": "结果未知",
    "plan": "计划",
    "wait": "等待",
    "value": "固定值",
    "last_good": "上次成功的结果",
    "Settled by": "确认方式",
    "reconcile": "对账",
    "person": "人工",
    "late": "迟到的结果",
    "key": "业务键",
    _ADVICE["failed"]: "请查看步骤 {step}：{tool} 没有给出结果。",
    _ADVICE["fallback"]: "请核对步骤 {step} 的结果：{tool} 失败后使用了降级方案。",
    _ADVICE["strayed"]: "请核对步骤 {step} 的结果：它不符合 {tool} 的契约。",
    _ADVICE["slow"]: "请检查 {tool}：这次比平时慢很多。",
    _ADVICE["unreliable"]: "请检查 {tool}：它最近经常失败。",
    _UNDO: "如需撤销：{command}",
}


class _Words:
    def __init__(self, account: Account) -> None:
        self._table = _CHINESE if is_chinese(account.state.request) else {}

    def __call__(self, english: str) -> str:
        return self._table.get(english, english.replace("_", " "))


def _code(value: Any, width: int = 300) -> str:
    text = brief(value, width) or " "
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if len(fence) > 1 else f"`{text}`"


def advice(account: Account, doubts: Sequence[Doubt], undo: str) -> list[str]:
    say, state = _Words(account), account.state
    found = (
        say(_ADVICE[why]).format(step=s.call.step, tool=(s.call.asked or s.call).tool) for why, s in doubts
    )
    lines = list(dict.fromkeys(found))[:_MOST_ADVICE]
    if (
        state.end
        and not state.start.parent
        and any(w.undo is not None for w in writes.standing(state.writes))
    ):
        lines.append(say(_UNDO).format(command=undo))
    return lines


def markdown(account: Account, confidence: float, actions: Sequence[str]) -> str:
    state, say = account.state, _Words(account)
    lines = [f"# {say('Run')} {_code(state.run_id)} ({_code(state.start.agent)}): {say(state.status)}", ""]
    lines.append(f"- {say('Request')}: {_code(state.request)}")
    lines += [f"- {say('Variant')}: {_code(state.start.variant)}"] if state.start.variant else []
    lines += [f"- {note}" for fact in account.facts for note in _notes(fact, say)]
    lines += [f"- {say('Why')}: {_code(state.end.reason)}"] if state.end and state.end.reason else []
    if state.end:
        label, outcome = ("Error", state.end.error.message) if state.end.error else ("Answer", state.output)
        lines.append(f"- {say(label)}: {_code(outcome, 1000)}")
    lines.append(f"- {say('Confidence')}: {confidence:.2f}")
    lines += ["", f"## {say('Steps')}", "", *_steps(account, say)] if account.steps else []
    lines += ["", f"## {say('Next')}", "", *(f"- {_code(a, 1000)}" for a in actions)] if actions else []
    return "\n".join(lines) + "\n"


def _steps(account: Account, say: _Words) -> Iterator[str]:
    for number, step in enumerate(account.steps, 1):
        call, mark = step.call, f"{number}. "
        what = {PLAN_TOOL: say("plan"), WAIT_TOOL: say("wait")}.get(call.tool) or _code(
            (call.asked or call).tool
        )
        took = f", {step.seconds * 1000:.0f} ms" if step.seconds is not None and not call.child else ""
        yield f"{mark}**{_code(call.step)}** {what}: {say(call.status)}{took}"
        yield from (f"{' ' * len(mark)}- {detail}" for detail in _details(step, say))
        yield from (" " * len(mark) + line for line in (_steps(step.child, say) if step.child else ()))


def _details(step: StepAccount, say: _Words) -> Iterator[str]:
    call = step.call
    if call.reason:
        yield f"{say('Why')}: {_code(call.reason)}"
    if call.undoes:
        yield f"{say('Undoes')}: {_code(call.undoes.id)}"
    shown = call.arguments
    if call.tool == WAIT_TOOL:  # its question is in its inbox item
        shown = " ".join(str(call.arguments[key]) for key in ("name", "seconds") if key in call.arguments)
    yield from [f"{say('In')}: {_code(shown)}"] if shown or call.tool != WAIT_TOOL else ()
    tool = (call.asked or call).tool
    for fact in step.facts:
        if isinstance(fact, ev.CallPlanned) and fact.tool != tool:
            tool = fact.tool
            yield f"{say('Fallback')}: {_code(tool)}"
        yield from _notes(fact, say)
    if call.source in ("reconcile", "person", "late", "key") and call.tool != WAIT_TOOL:
        yield f"{say('Settled by')}: {say(call.source)}"
    if call.ended:
        yield (
            f"{say('Error')}: {_code(call.error.message)}"
            if call.error
            else f"{say('Out')}: {_code(call.result)}"
        )


def _notes(fact: ev.Fact, say: _Words) -> Iterator[str]:
    match fact:
        case ev.RuleApplied():
            yield f"{say('Rule')} {_code(fact.rule)}: {say(fact.outcome)}"
        case ev.AttemptFailed():
            yield f"{say('Attempt')}: {say(fact.outcome)}, {_code(fact.error.message)}"
        case ev.FallbackUsed(stand_in="value" | "last_good"):
            yield f"{say('Fallback')}: {say(fact.stand_in)}"
        case ev.PlanCheapened():
            yield f"{say('Cheaper')}: {_code(codec.as_text(fact.swaps))}"
        case ev.ItemOpened():
            yield f"{say('Inbox')}: {_code(fact.detail)}"
        case ev.ItemClosed():
            yield f"{say('Inbox')}: {say(fact.verdict)}" + (f", {_code(fact.by)}" if fact.by else "")
