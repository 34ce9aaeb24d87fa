import json
import subprocess
import sys

import pytest


@pytest.fixture
def surefoot(tmp_path):
    def run(*arguments, status=0, **options):
        command = [sys.executable, "-P", "-m", "surefoot", *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8", **options)
        assert (done.returncode, "Traceback" in done.stderr) == (status, False), done.stderr
        return json.loads(done.stdout) if "--json" in arguments else done.stdout + done.stderr

    return run
