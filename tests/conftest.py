import os

import pytest
from hypothesis import settings

from surefoot import Runtime

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
os.environ["SUREFOOT_EMBEDDER"] = "none"  # for fixtures that outlive a test, too


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.db"


@pytest.fixture(autouse=True)
def own_environment(path, monkeypatch):
    """No test touches the developer's store or reaches a real provider."""
    for name in list(os.environ):
        if name.startswith(("SUREFOOT_", "OPENAI_", "ANTHROPIC_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("SUREFOOT_STORE", str(path))
    monkeypatch.setenv("SUREFOOT_EMBEDDER", "none")


@pytest.fixture
async def rt(path):
    async with Runtime(path, grace=0) as runtime:
        yield runtime
        for run in await runtime.runs(limit=20):
            assert await runtime.verify(run.run_id) is None


def pytest_sessionfinish(session):
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped")
    if skipped and os.environ.get("CI"):
        print(f"\n{len(skipped)} tests were skipped, and none may be in CI.")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
