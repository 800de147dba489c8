"""Running the checks on one source, and getting back the values that were read."""

import io

import fastavro
import openpyxl
import pyarrow.parquet as pq

from airflow_provider_drift import DatatypeValidation, SchemaDrift, Split, run_checks
from tests.support.gates import source


def check(path, content, fields, **options):
    return run_checks([DatatypeValidation(source(path, content, fields, **options))])


def gate(files):
    return run_checks([SchemaDrift(files), DatatypeValidation(files)])


def read(files, folder, max_rejected_share=None, **options):
    """The report, and the good rows as a table. A blocked batch has none."""
    split = Split(
        folder / "out/good.parquet", folder / "out/rejected.parquet", max_rejected_share=max_rejected_share
    )
    report = run_checks([DatatypeValidation(files, split=split, allow_empty=True, **options)])
    return report, None if report.blocked else pq.read_table(split.good)


def faults(report):
    """All but changes of layout, as sorted (kind, field, count, rows of the samples)."""
    issues = (issue for issue in report.issues if issue.kind != "layout_changed")
    return sorted(((i.kind.value, i.field, i.count, [s["row"] for s in i.samples]) for i in issues), key=str)


def refusal(report):
    """The cause for which the source was refused."""
    causes = [issue.message for issue in report.issues if issue.kind in ("unreadable", "empty_source")]
    assert report.blocked, str(report)
    assert causes, str(report)
    return "\n".join(causes)


def avro(values, codec="null", type_="long"):
    stream = io.BytesIO()
    schema = {"type": "record", "name": "r", "fields": [{"name": "n", "type": type_}]}
    fastavro.writer(stream, schema, [{"n": n} for n in values], codec=codec)
    return stream.getvalue()


def workbook(**sheets):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(stream)
    return stream.getvalue()
