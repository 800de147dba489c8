"""The store: reports, and the life of their issues, in PostgreSQL, MySQL or SQLite.

Every function takes ``conn_id``, which defaults to ``drift_default``, and raises ``StoreError`` when the
store cannot be used. Those that take ``dag_ids`` then reach only what these DAGs reported.
"""

from airflow_provider_drift.store.actions import (
    acknowledge,
    act_on,
    add_note,
    clear,
    log_rechecks,
    reopen,
    waive,
    waiver_terms,
)
from airflow_provider_drift.store.database import DEFAULT_CONN_ID, upgrade, why_absent
from airflow_provider_drift.store.filters import IssueFilter
from airflow_provider_drift.store.profiles import (
    SourceBatches,
    batch_history,
    declare_normal,
    source_batches,
    withdraw_normal,
)
from airflow_provider_drift.store.pruning import prune
from airflow_provider_drift.store.queries import (
    fetch_issues,
    get_issue,
    issue_dags,
    issue_events,
    issue_occurrences,
    last_report_id,
    summary,
)
from airflow_provider_drift.store.recording import record_report
from airflow_provider_drift.store.reports import (
    load_manifest,
    load_report,
    plan_rechecks,
    run_reports,
    unrecorded,
)
from airflow_provider_drift.store.values import (
    UNRESOLVED,
    Acted,
    Event,
    NotFoundError,
    Occurrence,
    Page,
    Recheck,
    Recorded,
    RefusedError,
    SourceDay,
    SourceState,
    State,
    StoredIssue,
    StoredReport,
    Waiver,
)
from airflow_provider_drift.store.verdicts import (
    former_names,
    own_baseline,
    passed_batches,
    source_history,
    source_states,
)
from airflow_provider_drift.store.waivers import find_waivers, weigh_waivers

__all__ = [
    "DEFAULT_CONN_ID",
    "UNRESOLVED",
    "Acted",
    "Event",
    "IssueFilter",
    "NotFoundError",
    "Occurrence",
    "Page",
    "Recheck",
    "Recorded",
    "RefusedError",
    "SourceBatches",
    "SourceDay",
    "SourceState",
    "State",
    "StoredIssue",
    "StoredReport",
    "Waiver",
    "acknowledge",
    "act_on",
    "add_note",
    "batch_history",
    "clear",
    "declare_normal",
    "fetch_issues",
    "find_waivers",
    "former_names",
    "get_issue",
    "issue_dags",
    "issue_events",
    "issue_occurrences",
    "last_report_id",
    "load_manifest",
    "load_report",
    "log_rechecks",
    "own_baseline",
    "passed_batches",
    "plan_rechecks",
    "prune",
    "record_report",
    "reopen",
    "run_reports",
    "source_batches",
    "source_history",
    "source_states",
    "summary",
    "unrecorded",
    "upgrade",
    "waive",
    "waiver_terms",
    "weigh_waivers",
    "why_absent",
    "withdraw_normal",
]
