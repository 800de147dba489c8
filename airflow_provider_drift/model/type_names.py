"""The names under which SQL databases and dataframes know our types."""

from airflow_provider_drift.model.types import Kind

# int2, int4 and int8 count bytes, as in PostgreSQL and DuckDB. int16, int32 and int64 count bits.
_ALIASES = {
    Kind.TINYINT: "int1, byte",
    Kind.SMALLINT: "int2, int16, short, smallserial",
    Kind.INT: "integer, int4, int32, serial",
    Kind.BIGINT: "int8, int64, long, bigserial",
    Kind.UBIGINT: "uint64, bigint unsigned",
    Kind.FLOAT: "real, float4, float32",
    Kind.DOUBLE: "double precision, float8, float64",
    Kind.DECIMAL: "numeric, dec, number",
    Kind.BOOLEAN: "bool",
    Kind.VARCHAR: "character varying, char, character, nchar, nvarchar, varchar2, nvarchar2, bpchar",
    Kind.STRING: "text, str, utf8, clob, longtext, mediumtext",
    Kind.UUID: "uniqueidentifier",
    Kind.BINARY: "bytes, bytea, blob, varbinary",
    Kind.TIME: "time without time zone",
    Kind.TIMESTAMP: "timestamp without time zone, timestamp_ntz, datetime2",
    Kind.TIMESTAMPTZ: "timestamp with time zone, timestamp_tz, timestamp_ltz, datetimeoffset",
    Kind.LIST: "array",
    Kind.STRUCT: "record",
    Kind.JSON: "jsonb, variant",
}
TYPE_NAMES = {kind.value: kind for kind in Kind} | {
    name: kind for kind, names in _ALIASES.items() for name in names.split(", ")
}

# The smallest kind that holds an unsigned integer of so many bits. Bounds do the rest.
UNSIGNED_KINDS = {8: Kind.SMALLINT, 16: Kind.INT, 32: Kind.BIGINT}
UNSIGNED_BITS = {
    name: bits
    for bits, names in {
        8: "uint8, utinyint, tinyint unsigned",
        16: "uint16, usmallint, smallint unsigned",
        32: "uint32, uinteger, int unsigned, integer unsigned",
    }.items()
    for name in names.split(", ")
}
