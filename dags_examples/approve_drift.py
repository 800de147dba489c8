"""On drift, ask a person. An approval accepts the change and loads. A rejection loads nothing.

Run the batch `clean`, which becomes the baseline, and then `coupons`, which has a new column.
"""

from pathlib import Path

from airflow.providers.standard.operators.hitl import ApprovalOperator
from airflow.sdk import DAG, task

from airflow_provider_drift import Baseline, DriftGateOperator, Files, SchemaDrift

DATA = Path(__file__).parent / "data"
CONTRACT = "reviewed_orders"


def orders(batch):
    return Files(DATA / batch, name=CONTRACT, contract=Baseline(CONTRACT))


@task
def find_drift(params=None):
    """Files a proposal. A gate would do that too, but would also stop the review."""
    from airflow_provider_drift import registry, run_checks

    if not run_checks(SchemaDrift(orders(params["batch"])), persist=True).issues:
        return None
    proposal = max(registry.proposals(CONTRACT), key=lambda one: one.last_seen, default=None)
    if proposal is None:
        return None
    # Indented, so that the names of fields are not read as Markdown.
    lines = [f"    {line}" for change in proposal.changes for line in str(change).splitlines()]
    return {"id": proposal.id, "base_version": proposal.base_version, "changes": "\n".join(lines)}


@task.branch
def has_drifted(proposal):
    return "review" if proposal else "gate"


@task
def accept(proposal, answer, params=None):
    from airflow_provider_drift import registry, run_checks

    person = answer["responded_by_user"]["name"]
    try:
        registry.accept(proposal["id"], by=person, base_version=proposal["base_version"])
    except registry.StaleError as decided:
        # Someone was quicker, on the proposal's page. The gate judges the batch by what they made.
        print(decided)
    # Resolves the issues of `find_drift`. The gate's templated path makes it another source.
    run_checks(SchemaDrift(orders(params["batch"])), persist=True)


@task
def load(report):
    from airflow_provider_drift import checked_files

    return checked_files(report)


with DAG("approve_drift", params={"batch": "clean"}):
    proposal = find_drift()
    review = ApprovalOperator(
        task_id="review",
        subject=f"Accept these changes to {CONTRACT}?",
        body="{{ ti.xcom_pull('find_drift')['changes'] }}",
        # Otherwise a rejection would skip only the next task.
        ignore_downstream_trigger_rules=True,
    )
    gate = DriftGateOperator(
        task_id="gate",
        sources=[orders("{{ params.batch }}")],
        fail_on="low",
        trigger_rule="none_failed_min_one_success",
    )
    has_drifted(proposal) >> [review, gate]
    accept(proposal, review.output) >> gate
    load(gate.output)
