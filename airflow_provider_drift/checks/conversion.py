"""The one definition of a value's conversion: the typed value, or null where something would be lost.

Each test guards its cast inside a CASE, because engines round, wrap or raise in different ways.
"""

from __future__ import annotations

from airflow_provider_drift.checks import grammar
from airflow_provider_drift.checks.matrix import Rule, always_fits, standard_rule
from airflow_provider_drift.checks.spelling import joined, standard_text
from airflow_provider_drift.dialects.base import Dialect, Sql, all_of, fill, only_if
from airflow_provider_drift.model.types import (
    BIGINT,
    CALENDAR,
    DOUBLE,
    FLOATS,
    INSTANTS,
    INTEGER_RANGES,
    INTEGERS,
    NUMBERS,
    STRING,
    TEXTS,
    DataType,
    Field,
    Kind,
)

WIDE_INTEGER = DataType(Kind.DECIMAL, precision=38, scale=0)
# Doubles between these round to a float that is neither zero nor infinite.
SMALLEST_FLOAT, LARGEST_FLOAT = 7.1e-46, 3.4028235677973362e38
_KEPT_AS_TEXT = TEXTS | {Kind.ANY}


def prepared(raw: Sql, found: DataType, field: Field, dialect: Dialect) -> tuple[Sql, DataType]:
    """The first step: what has no direct conversion becomes text in the standard spelling."""
    source, target = found.kind, field.type.kind
    if _is_direct(source, target):
        return raw, found
    is_text = source in _KEPT_AS_TEXT | {Kind.UUID}
    text = raw if is_text else dialect.text_of(raw, source)
    if target in _KEPT_AS_TEXT | {Kind.BINARY} or not is_text:
        return text, STRING
    return standard_text(dialect.call("trim", x=text, characters=grammar.PADDING), field, dialect), STRING


def _is_direct(source: Kind, target: Kind) -> bool:
    if source in NUMBERS and target in NUMBERS:
        # A float's shortest digits are what its writer meant, so 0.1 is a decimal(2,1).
        return not (source in FLOATS and target is Kind.DECIMAL)
    if source in CALENDAR and target in CALENDAR:
        return True
    if source in INTEGERS and target is Kind.BOOLEAN:
        return True
    return source is target and source not in _KEPT_AS_TEXT | {Kind.UUID}


def converted(value: Sql, found: DataType, target: DataType, dialect: Dialect) -> Sql:
    """The second step, on the result of ``prepared``."""
    if found.kind is Kind.STRING:
        return _parsed(value, target, dialect)
    if target.kind is Kind.BOOLEAN and found.kind in INTEGERS:
        return fill(":x <> 0", x=value)
    if target.kind in NUMBERS:
        return _resized(value, found, target, dialect)
    if found.kind in INSTANTS and target.kind is Kind.DATE:
        day = dialect.cast(value, target)
        return only_if(fill(":x = :midnight", x=value, midnight=dialect.cast(day, found)), day)
    return dialect.cast(value, target) if found.kind is Kind.DATE and target.kind in INSTANTS else value


def _resized(value: Sql, found: DataType, target: DataType, dialect: Dialect) -> Sql:
    result = dialect.cast(value, target)
    if standard_rule(found.kind, target.kind) is Rule.ALLOW or always_fits(found, target):
        # A cast would hide the column's index and statistics from a database.
        is_same = target.kind in INTEGERS or (target.kind is Kind.DECIMAL and found == target)
        return value if is_same and dialect.verbatim else result
    if target.kind in FLOATS:
        if found.kind is Kind.DOUBLE:
            fits = fill(
                ":x = 0 OR ABS(:x) BETWEEN :low AND :high OR NOT :finite",
                x=value,
                low=SMALLEST_FLOAT,
                high=LARGEST_FLOAT,
                finite=dialect.call("is_finite", x=value),
            )
            return only_if(fits, result)
        if found.kind in INTEGERS:
            return only_if(fill(":back = :x", back=dialect.call("whole_of_float", x=result), x=value), result)
        return result
    if found.kind in FLOATS:
        is_whole = fill("ABS(:x) < 1e30 AND :x = FLOOR(:x)", x=value)
        whole = only_if(is_whole, dialect.call("whole_of_float", x=value))
        return _resized(whole, WIDE_INTEGER, target, dialect)
    # The digits decide, since a comparison of decimals of two scales can itself overflow.
    if found.kind is Kind.DECIMAL and found != WIDE_INTEGER:
        return _parsed(dialect.text_of(value, found.kind), target, dialect)
    largest = 10 ** target.digits[0] - 1
    low, high = INTEGER_RANGES.get(target.kind, (-largest, largest))
    if found.kind is Kind.BIGINT:
        low, high = max(low, INTEGER_RANGES[Kind.BIGINT][0]), min(high, INTEGER_RANGES[Kind.BIGINT][1])
        return only_if(fill(":x BETWEEN :low AND :high", x=value, low=low, high=high), result)
    within = [dialect.compare(value, sign, dialect.number(end)) for sign, end in ((">=", low), ("<=", high))]
    return only_if(all_of(within), result)


def _parsed(text: Sql, target: DataType, dialect: Dialect) -> Sql:
    if target.kind is Kind.VARCHAR:
        length = dialect.call("characters", x=text)
        return only_if(fill(":length <= :room", length=length, room=target.length or 0), text)
    if target.kind in _KEPT_AS_TEXT:
        return text
    if target.kind is Kind.BINARY:
        return dialect.call("binary_of_text", x=text)
    if target.kind is Kind.BOOLEAN:
        word = dialect.call("exact", x=fill("LOWER(:x)", x=text))
        is_true, is_false = word.isin(*grammar.TRUE_WORDS), word.isin(*grammar.FALSE_WORDS)
        return fill("CASE WHEN :yes THEN TRUE WHEN :no THEN FALSE END", yes=is_true, no=is_false)
    well_spelled = dialect.call("matches", x=text, pattern=grammar.pattern_of(target))
    return only_if(well_spelled, _value_of(text, target, dialect))


def _has_shortcut(found: DataType, target: DataType, dialect: Dialect) -> bool:
    return found.kind in TEXTS and target.kind in INTEGERS and "is_plain_integer" in dialect.operations


def plainly_converts(raw: Sql, found: DataType, target: DataType, dialect: Dialect) -> Sql | None:
    """A proof without a cast: the text is plain digits, and too short to leave the range."""
    if not _has_shortcut(found, target, dialect) or target.kind is Kind.UBIGINT:
        return None
    digits = len(str(INTEGER_RANGES[target.kind][1]))
    is_short = fill(":n < :digits", n=dialect.call("bytes", x=raw), digits=digits)
    return all_of([is_short, dialect.call("is_plain_integer", x=raw)])


def with_shortcut(value: Sql, raw: Sql, found: DataType, target: DataType, dialect: Dialect) -> Sql:
    """The same value, sparing a database the trimming and the wide arithmetic where text is plain digits."""
    if not _has_shortcut(found, target, dialect):
        return value
    is_plain = dialect.call("is_plain_integer", x=raw)
    plain = _resized(dialect.cast(raw, BIGINT), BIGINT, target, dialect)
    return fill("CASE WHEN :is_plain THEN :plain ELSE :x END", is_plain=is_plain, plain=plain, x=value)


def _value_of(text: Sql, target: DataType, dialect: Dialect) -> Sql:
    """Of text that matches the type's pattern."""
    if target.kind in INTEGERS:
        return _resized(dialect.cast(text, WIDE_INTEGER), WIDE_INTEGER, target, dialect)
    if target.kind in FLOATS:
        double = dialect.call("double_of_text", x=text)
        kept = fill(
            ":finite AND (:x <> 0 OR :zero)",
            x=double,
            finite=dialect.call("is_finite", x=double),
            zero=dialect.call("matches", x=text, pattern=grammar.ZERO),
        )
        return only_if(kept, _resized(double, DOUBLE, target, dialect))
    if target.kind is Kind.UUID:
        digits = fill(
            "REPLACE(REPLACE(REPLACE(REPLACE(LOWER(:x), 'urn:uuid:', ''), '-', ''), '{', ''), '}', '')",
            x=text,
        )
        pieces: list[Sql | str] = []
        for start, length in ((1, 8), (9, 4), (13, 4), (17, 4), (21, 12)):
            pieces += ["-", fill("SUBSTRING(:x, :start, :length)", x=digits, start=start, length=length)]
        return joined(pieces[1:])
    if target.kind is Kind.DATE:
        return dialect.cast(fill("SUBSTRING(:x, 1, 10)", x=text), target)
    if target.kind is Kind.TIME:
        return dialect.cast(_completed(text, "00:00:00.000000"), target)
    if target.kind in INSTANTS:
        return _instant(text, target, dialect)
    return dialect.cast(text, target)


def _completed(text: Sql, zeros: str) -> Sql:
    template = "SUBSTRING(:x || SUBSTRING(:zeros, LENGTH(:x) + 1, :length), 1, :length)"
    return fill(template, x=text, zeros=zeros, length=len(zeros))


def _instant(text: Sql, target: DataType, dialect: Dialect) -> Sql:
    local, sign, hours, minutes = (
        dialect.call("group", x=text, pattern=grammar.INSTANT_PARTS, number=group) for group in (1, 2, 3, 4)
    )
    spaced = fill("REPLACE(UPPER(:x), 'T', ' ')", x=local)
    clock = dialect.cast(_completed(spaced, "0000-00-00 00:00:00.000000"), target)
    if target.kind is Kind.TIMESTAMP:
        return clock
    offset = fill(
        ":hours * 60 + :minutes",
        hours=dialect.cast(joined([sign, "0", hours]), BIGINT),
        minutes=dialect.cast(joined([sign.copy(), "0", minutes]), BIGINT),
    )
    return dialect.call("minus_minutes", x=clock, minutes=offset)
