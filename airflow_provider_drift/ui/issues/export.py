"""Issues as CSV."""

from __future__ import annotations

import csv
import io
import re
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any

from fastapi.responses import StreamingResponse

from airflow_provider_drift import store
from airflow_provider_drift.model.phrases import printable
from airflow_provider_drift.ui.access import Caller
from airflow_provider_drift.ui.issues.inputs import IssueQuery

ISSUES_AT_ONCE = 2000
_NAMES = ("id", "state", "severity", "kind", "source", "check", "contract", "field", "record_id")
_COLUMNS = (*_NAMES, "count", "message", "first_seen", "last_seen", "occurrences")
_RUN_COLUMNS = ("dag_id", "run_id", "task_id")
# Where the decimal mark is a comma, a spreadsheet starts a new cell at each semicolon, despite our quotes.
_BEFORE_FORMULA = re.compile(r'(?:^|(?<=;))(?=[ "]*[-=+@])')


def issues_csv(caller: Caller, query: IssueQuery) -> StreamingResponse:
    # By id, so that issues which arrive meanwhile shift no page.
    where = query.within(caller.readable)
    fetch = partial(store.fetch_issues, where, conn_id=caller.conn_id, sort="id", limit=ISSUES_AT_ONCE)

    def chunks() -> Iterator[bytes]:
        with tempfile.TemporaryFile() as whole:
            # Without the mark, Excel does not read UTF-8.
            whole.write("\ufeff".encode() + _lines([_COLUMNS + _RUN_COLUMNS]))
            offset = 0
            while (page := fetch(offset=offset)).items:
                whole.write(_lines(map(_row, page)))
                offset += len(page)
            whole.seek(0)
            yield from iter(partial(whole.read, 2**20), b"")

    # All is read now, while an error can still be the answer. Later, middleware would end the download
    # as if it were complete.
    body = chunks()
    headers = {"Content-Disposition": 'attachment; filename="issues.csv"'}
    return StreamingResponse(chain([next(body)], body), media_type="text/csv", headers=headers)


def _row(issue: store.StoredIssue) -> list[Any]:
    own = [getattr(issue, name) for name in _COLUMNS]
    return own + [getattr(issue.run, name, None) for name in _RUN_COLUMNS]


def _lines(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(_inert, row) for row in rows)
    return text.getvalue().encode()


def _inert(value: Any) -> str:
    text = "" if value is None else printable(str(value))
    return _BEFORE_FORMULA.sub("'", text)
