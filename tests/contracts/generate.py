"""Seeded random contracts and damaged input."""

from airflow_provider_drift.model.contract import Contract, Relationship
from airflow_provider_drift.model.types import DataType, Field, Kind

NAMES = [
    "id",
    "a b",
    "Größe",
    "no",
    "1e3",
    "it's",
    'q"',
    "x.y",
    "null",
    "010",
    "a:b",
    "#",
    "items",
    "名",
    "<<",
]
TEXTS = [
    "on",
    "NO",
    "",
    " ",
    "it's",
    "010",
    "1e3",
    "12:30",
    "a\nb",
    "~",
    "2024-01-05",
    "\x85",
    "a,b)",
    "1.10",
]
NUMERIC = {"decimal_mark": [",", "."], "multiple_of": ["1", "5"]}
INTEGER = NUMERIC | {"minimum": ["0", "3"], "exclusive_maximum": ["100"], "allowed": [("5", "10")]}
SIZED = {"min_length": [0, 1], "max_length": [30, 40]}
TEXT = SIZED | {"pattern": [r"^\d+$", "it's", "", "[a-z]{2}|>"], "allowed": [(text, "z") for text in TEXTS]}
ZONED = {"minimum": ["2020-01-01 00:00:00+00:00"], "format": ["%Y-%m-%dT%H:%M:%S.%f%z"]}
OPTIONS = {
    **{DataType(Kind(name)): INTEGER for name in ("tinyint", "smallint", "int", "bigint", "ubigint")},
    DataType(Kind.FLOAT): NUMERIC | {"exclusive_minimum": ["-0.1", "1e-07"], "maximum": ["1e+20"]},
    DataType(Kind.DOUBLE): {"minimum": ["-1e+300", "5e-324"], "allowed": [("0.1", "2.0")]},
    DataType(Kind.DECIMAL): {"maximum": ["12345678901234567890.123456789012345678"]},
    DataType(Kind.DECIMAL, precision=8, scale=2): NUMERIC | {"minimum": ["-0.05"], "allowed": [("1.5", "2")]},
    DataType(Kind.BOOLEAN): {"allowed": [("true",)]},
    DataType(Kind.STRING): TEXT,
    DataType(Kind.VARCHAR, length=40): TEXT,
    DataType(Kind.UUID): {"pattern": ["^0"], "allowed": [("00000000-0000-4000-8000-00000000000a",)]},
    DataType(Kind.BINARY): SIZED,
    DataType(Kind.DATE): {"maximum": ["2030-12-31"], "format": ["%d/%m/%Y", "%d %b '%y", "%B 'of' %Y%%a"]},
    DataType(Kind.TIME): {"minimum": ["12:30:00"], "format": ["%I:%M %p", "%H o'clock"]},
    DataType(Kind.TIMESTAMP): {"maximum": ["2020-01-01 10:00:00.500000"], "format": ["%Y%m%d[Z]%H"]},
    DataType(Kind.TIMESTAMPTZ): ZONED,
    DataType(Kind.DATETIME): ZONED,
    DataType(Kind.ANY): {},
    DataType(Kind.NULL): {},
}
FLAGS = {"required": [True], "present": [True, False], "sensitive": [True], "description": TEXTS}


def random_field(rng, name, depth=0):
    kind = rng.choice([Kind.STRUCT, Kind.LIST, Kind.MAP]) if depth < 3 and rng.random() < 0.3 else None
    if kind is None:
        declared = rng.choice(list(OPTIONS))
        options = OPTIONS[declared] | {"unique": [True]}
    else:
        names = {Kind.LIST: ["item"], Kind.MAP: ["key", "value"]}.get(
            kind, rng.sample(NAMES, rng.randrange(4))
        )
        inside = [random_field(rng, one, 3 if one == "key" else depth + 1) for one in names]
        declared = DataType(kind, fields=tuple(inside))
        options = {"closed": [True, False]} | ({} if kind is Kind.STRUCT else SIZED)
    chosen = {
        option: rng.choice(values) for option, values in (options | FLAGS).items() if rng.random() < 0.4
    }
    return Field(name, declared, **chosen)


def random_contract(rng):
    fields = [random_field(rng, name) for name in rng.sample(NAMES, rng.randint(1, 4))]
    keys = [
        path
        for path, chain in Contract("draft", fields).paths.items()
        if all(parent.type.kind is Kind.STRUCT for parent in chain[:-1])
        and chain[-1].type.kind not in (Kind.STRUCT, Kind.LIST, Kind.MAP)
    ]

    def group():
        return rng.sample(keys, min(len(keys), rng.randrange(3)))

    return Contract(
        rng.choice(["orders", "public.orders", "no"]),
        fields,
        primary_key=group(),
        unique=[one for one in (group(), group()) if one],
        relationships=[
            Relationship(one, rng.choice(["master", "a master"]), one) for one in (group(), group()) if one
        ],
        closed=rng.random() < 0.3,
    )


def damaged(rng, text, pieces):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice(["", *pieces]) + text[at + rng.choice([0, 0, 1, 4]) :]
    return text
