"""The docs' examples run, and their links lead somewhere."""

import os
import re

import pytest

from surefoot.core.events import KINDS
from surefoot.testing import FAULT_POINTS
from tests.support.processes import ROOT, python
from tests.support.provider import Provider

PAGES = {
    page.relative_to(ROOT).as_posix(): page.read_text("utf-8")
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}
EXAMPLES = {name: re.findall(r"```python\n(.*?)```", text, re.DOTALL) for name, text in PAGES.items()}


@pytest.mark.parametrize("page", sorted(name for name, blocks in EXAMPLES.items() if blocks))
async def test_a_pages_examples_run_in_order(page, tmp_path):
    (tmp_path / "example.py").write_text("\n".join(EXAMPLES[page]), "utf-8")
    async with (
        Provider("It has shipped.") as server,
        python("-W", "error", "example.py", cwd=tmp_path, env={**os.environ, **server.env}) as process,
    ):
        assert await process.wait() == 0


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_to_pages_and_headings(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", PAGES[page]):
        target = ((ROOT / page).parent / file if file else ROOT / page).read_text("utf-8")
        headings = re.findall(r"^#+ (.*)", target, re.MULTILINE)
        assert anchor in [
            "",
            *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings),
        ]


def test_every_event_and_fault_point_is_documented():
    assert [kind for kind in KINDS.values() if f"`{kind}`" not in PAGES["docs/store.md"]] == []
    assert [point for point in FAULT_POINTS if f"`{point}`" not in PAGES["docs/testing.md"]] == []
