import pyarrow as pa
import pytest

from airflow_provider_drift.contracts.arrow import field_from_arrow, type_from_arrow, type_to_arrow
from airflow_provider_drift.contracts.load import load_contract
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.errors import ContractError
from airflow_provider_drift.model.type_notation import parse_field, parse_type


@pytest.mark.parametrize(
    ("arrow", "ours"),
    [
        (pa.int8(), "tinyint"),
        (pa.uint8(), "smallint"),
        (pa.uint16(), "int"),
        (pa.uint32(), "bigint"),
        (pa.uint64(), "ubigint"),
        (pa.float16(), "float"),
        (pa.float64(), "double"),
        (pa.decimal32(5, 2), "decimal(5,2)"),
        (pa.decimal64(12, 0), "decimal(12,0)"),
        (pa.decimal128(5, -2), "decimal(7,0)"),
        (pa.decimal128(2, 5), "decimal(5,5)"),
        (pa.decimal256(50, 4), "decimal(50,4)"),
        (pa.large_string(), "string"),
        (pa.string_view(), "string"),
        (pa.dictionary(pa.int8(), pa.string()), "string"),
        (pa.run_end_encoded(pa.int32(), pa.date64()), "date"),
        (pa.binary(16), "binary"),
        (pa.binary_view(), "binary"),
        (pa.uuid(), "uuid"),
        (pa.json_(), "string"),
        (pa.bool8(), "boolean"),
        (pa.fixed_shape_tensor(pa.float32(), [2]), "list<float>"),
        (pa.time32("ms"), "time"),
        (pa.timestamp("ns"), "timestamp"),
        (pa.timestamp("s", "Europe/Oslo"), "timestamptz"),
        (pa.large_list_view(pa.int32()), "list<int>"),
        (pa.list_(pa.int32(), 3), "list<int>"),
        (pa.map_(pa.string(), pa.large_list(pa.bool_())), "map<string, list<boolean>>"),
        (pa.struct({"a": pa.null()}), "struct<a: null>"),
        (pa.duration("s"), "any"),
        (pa.month_day_nano_interval(), "any"),
        (pa.dense_union([pa.field("a", pa.int8())]), "any"),
    ],
    ids=str,
)
def test_from_arrow(arrow, ours):
    assert str(type_from_arrow(arrow)) == ours


def test_nullability_is_kept_and_children_are_renamed():
    arrow = pa.field("f", pa.list_(pa.field("element", pa.int32(), nullable=False)), nullable=False)
    assert field_from_arrow(arrow) == parse_field("f", "list<int not null> not null")


@pytest.mark.parametrize(
    ("ours", "arrow"),
    [
        ("smallint", pa.int16()),
        ("decimal", pa.decimal128(38, 18)),
        ("decimal(8,2)", pa.decimal128(8, 2)),
        ("varchar(3)", pa.string()),
        ("uuid", pa.string()),
        ("any", pa.string()),
        ("time", pa.time64("us")),
        ("timestamp", pa.timestamp("us")),
        ("datetime", pa.timestamp("us", "UTC")),
        ("map<int, list<date>>", pa.map_(pa.int32(), pa.list_(pa.date32()))),
        ("struct<a: timestamptz not null>", pa.struct({"a": pa.timestamp("us", "UTC")})),
    ],
)
def test_to_arrow(ours, arrow):
    assert type_to_arrow(parse_type(ours)) == arrow


def test_a_schema_as_contract_keeps_what_its_types_demand():
    schema = pa.schema({"a.b": pa.list_(pa.uint8(), 3), "hash": pa.binary(16), "free": pa.null()})
    expected = {
        '"a.b"': "list<smallint between 0 and 255> length 3",
        "hash": "binary length 16",
        "free": "any",
    }
    assert load_contract(schema) == Contract("contract", expected)


@pytest.mark.parametrize(
    "arrow", [pa.duration("s"), pa.list_(pa.duration("s")), pa.decimal256(50, 4)], ids=str
)
def test_a_schema_that_cannot_be_enforced_is_refused(arrow):
    with pytest.raises(ContractError, match=r"Field 'f'.*cannot be enforced"):
        load_contract(pa.schema({"f": arrow}))
