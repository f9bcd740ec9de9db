"""Adds the whole report to a failed `assert poolcli.check(...)`, since pytest cuts a repr to one short line.

pytest loads this in every run where poolcli is installed, so it imports nothing and uses only the oldest kind of hook.
"""

import sys
from typing import Any


def pytest_runtest_makereport(call: Any) -> None:
    verdicts = sys.modules.get("poolcli.verify.check.verdict")
    if not (verdicts and call.excinfo and call.excinfo.errisinstance(AssertionError)):
        return
    # pytest keeps the operands of a failed assert among the local variables.
    for value in call.excinfo.traceback[-1].locals.values():
        if isinstance(value, verdicts.Verdict) and not value.ok:
            error, report = call.excinfo.value, repr(value)
            if report not in (*error.args, *getattr(error, "__notes__", ())):
                error.add_note(report)
