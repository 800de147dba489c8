import datetime

import pytest

from airflow_provider_drift import Contract, DatatypeValidation, Files, run_checks
from tests.sources.formats.support import avro, check, read, workbook
from tests.support.gates import found, only, source


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard", "bzip2", "xz"])
def test_avro_value_in_a_later_block_has_its_row(tmp_path, codec):
    issue = only(check(tmp_path / "a.avro", avro([1] * 20_000 + [2**40], codec), {"n": "int"}))
    assert (issue.count, issue.samples[0]["row"]) == (1, 20_001)


@pytest.mark.parametrize("cut", [1, 16, 18, 40])
def test_cut_avro_is_refused(tmp_path, cut):
    assert "cut off" in str(check(tmp_path / "a.avro", avro([1, 2, 3])[:-cut], {"n": "int"}))


def test_error_cell_is_a_bad_value_and_dates_and_whole_floats_are_good(tmp_path):
    day = datetime.date(2024, 1, 5)
    content = workbook(a=[["n", "day"], [1.0, day], ["#N/A", day]])
    issue = only(check(tmp_path / "a.xlsx", content, {"n": "int", "day": "date"}))
    assert (issue.field, issue.count) == ("n", 1)
    assert "#N/A" in str(issue.samples)


def test_one_of_several_sheets_must_be_chosen(tmp_path):
    content = workbook(a=[["n"], ["x"]], b=[["n"], [1]])
    assert "several sheets" in str(check(tmp_path / "a.xlsx", content, {"n": "int"}))
    assert not check(tmp_path / "a.xlsx", content, {"n": "int"}, sheet="b").issues


def test_the_only_sheet_with_the_expected_names_is_read(tmp_path):
    content = workbook(notes=[["Exported by accounts"]], data=[["n"], [1], ["x"]])
    report = check(tmp_path / "a.xlsx", content, {"n": "int"})
    assert found(report) == [("invalid_value", "n", 1), ("layout_changed", None, 1)]
    assert "only 'data'" in str(report)


def test_avro_duration_is_read(shared_data):
    path = shared_data / "formats/avro/duration_uuid.avro"
    contract = Contract("a", {"duration_field": "string", "uuid_field": "uuid"})
    assert not run_checks([DatatypeValidation(Files(path, contract=contract))]).issues


def test_avro_nanoseconds_are_instants(tmp_path):
    content = avro([1_704_412_800 * 10**9], type_={"type": "long", "logicalType": "timestamp-nanos"})
    report, table = read(source(tmp_path / "a.avro", content, {"n": "timestamptz"}), tmp_path)
    assert not report.issues
    assert table["n"][0].as_py().isoformat() == "2024-01-05T00:00:00+00:00"
