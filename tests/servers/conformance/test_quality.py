from dataclasses import replace
from datetime import date
from decimal import Decimal

from airflow_provider_drift import Contract

ODCS = """
apiVersion: v3.1.0
kind: DataContract
id: c
version: 1.0.0
schema:
- name: sales
  quality:
  - {metric: rowCount, mustBeGreaterThan: 3}
  - {name: total, type: sql, query: SELECT sum(price) FROM sales, mustBe: 0.3}
  - {name: days, type: sql, query: SELECT max(day) - min(day) FROM sales, mustBeLessThan: 2}
  properties:
  - {name: day, logicalType: date}
  - name: price
    physicalType: decimal(12,3)
    quality: [{name: priced, metric: nullValues, mustBeLessThan: 10, unit: percent}]
"""
ROWS = [(date(2024, 1, 1), Decimal("0.1")), (date(2024, 1, 3), Decimal("0.2")), (None, None)]


def test_an_imported_rule_is_checked_or_named(backend):
    sales = backend.source("sales", {"day": "date", "price": "decimal"}, ROWS)
    report = backend.run(sources=replace(sales, contract=Contract.from_odcs(ODCS)))
    validation = report.coverage[1]
    unchecked = [] if validation["engine"] == "embedded" else ["total", "days"]
    assert validation.get("unchecked_rules", []) == unchecked
    assert validation["status"] == ("partial" if unchecked else "complete")
    assert {issue.field or issue.kind for issue in report.issues} == {"priced", "volume", "days"} - {
        *unchecked
    }
