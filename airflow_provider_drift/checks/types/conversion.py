"""Converts a value in SQL, giving null where something would be lost. All engines use it.

Each test guards its cast inside a CASE, because engines round, wrap or raise in different ways.
"""

from __future__ import annotations

from airflow_provider_drift.checks.types.matrix import Coerced, Conversion, always_fits, standard_rule
from airflow_provider_drift.checks.types.spelling import joined, standard_text
from airflow_provider_drift.dialects.base import Dialect, Sql, all_of, fill, only_if
from airflow_provider_drift.model import grammar
from airflow_provider_drift.model.types import (
    BIGINT,
    CALENDAR,
    DOUBLE,
    FLOATS,
    FREEFORM,
    INSTANTS,
    INTEGER_RANGES,
    INTEGERS,
    LARGEST_FLOAT,
    NUMBERS,
    SMALLEST_FLOAT,
    STRING,
    TEXTS,
    DataType,
    Field,
    Kind,
)

WIDE_INTEGER = DataType(Kind.DECIMAL, precision=38, scale=0)
# For comparing: a number of any size, held as its fewest digits in text.
ANY_NUMBER = DataType(Kind.DECIMAL, precision=2000, scale=1000)
_KEPT_AS_TEXT = TEXTS | FREEFORM


class Endless(DataType):
    """For comparing: a float, date or instant whose text may be infinite or NaN, as in an export."""


def prepared(raw: Sql, found: DataType, field: Field, dialect: Dialect) -> tuple[Sql, DataType]:
    """The first step: what has no direct conversion becomes text in the standard spelling."""
    source, target = found.kind, field.type.kind
    if _is_direct(source, target) and field.type != ANY_NUMBER:
        return raw, found
    is_text = source in _KEPT_AS_TEXT | {Kind.UUID}
    if is_text:
        text = raw
    else:
        text = _printed(raw, source, dialect) if target is Kind.DECIMAL else dialect.text_of(raw, source)
    if target in _KEPT_AS_TEXT | {Kind.BINARY}:
        return text, STRING
    if is_text:
        text = standard_text(dialect.call("trim", x=text, characters=grammar.PADDING), field, dialect)
    if target is Kind.DECIMAL and (is_text or source in FLOATS):
        text = without_exponent(text, dialect)
    return text, STRING


def _printed(number: Sql, kind: Kind, dialect: Dialect) -> Sql:
    if kind is Kind.FLOAT:
        return dialect.text_of(dialect.call("meant_by_float", x=number), Kind.DOUBLE)
    return dialect.text_of(number, kind)


def without_exponent(text: Sql, dialect: Dialect) -> Sql:
    """Spell 1e-07 in plain digits. Other text stays as it is."""
    if "without_exponent" in dialect.operations:
        return dialect.call("without_exponent", x=text)
    sign, whole, fraction, exponent = (
        dialect.call("group", x=text, pattern=grammar.EXPONENT_PARTS, number=group) for group in (1, 2, 3, 4)
    )
    shift = dialect.cast(exponent, DataType(Kind.INT))
    zeros = dialect.call("zeros", count=fill("ABS(:x)", x=shift))
    plain = fill(
        ":sign || SUBSTRING(:digits, 1, :point) || '.' || SUBSTRING(:digits, :point + 1)",
        sign=sign,
        digits=joined([zeros, whole, fraction, zeros.copy()]),
        point=fill("ABS(:shift) + :shift + LENGTH(:whole)", shift=shift, whole=whole),
    )
    has_exponent = dialect.call("contains", x=text, pattern=dialect.pattern(grammar.WITH_EXPONENT))
    return fill("CASE WHEN :has THEN :plain ELSE :x END", has=has_exponent, plain=plain, x=text)


def _is_direct(source: Kind, target: Kind) -> bool:
    if source in NUMBERS and target in NUMBERS:
        # A float's shortest digits are what its writer meant, so 0.1 is a decimal(2,1).
        return not (source in FLOATS and target is Kind.DECIMAL)
    if source in CALENDAR and target in CALENDAR:
        return True
    if source in NUMBERS and target is Kind.BOOLEAN:
        return True
    return source is target and source not in _KEPT_AS_TEXT | {Kind.UUID}


def converted(value: Sql, found: DataType, target: DataType, dialect: Dialect) -> Sql:
    """The second step, on the result of ``prepared``."""
    if found.kind is Kind.STRING:
        return _parsed(value, target, dialect)
    if isinstance(target, Coerced):
        return fill(":x <> 0", x=value) if target.kind is Kind.BOOLEAN else _as_float(value, dialect)
    if target.kind is Kind.BOOLEAN and found.kind in NUMBERS:
        return fill("CASE WHEN :x = 1 THEN TRUE WHEN :x = 0 THEN FALSE END", x=value)
    if target.kind in NUMBERS:
        return _resized(value, found, target, dialect)
    if found.kind in INSTANTS and target.kind is Kind.DATE:
        day = dialect.cast(value, target)
        is_fragile = "midnight" in dialect.operations
        midnight = dialect.call("midnight", day=day) if is_fragile else dialect.cast(day, found)
        return only_if(fill(":x = :midnight", x=value, midnight=midnight), day)
    return dialect.cast(value, target) if found.kind is Kind.DATE and target.kind in INSTANTS else value


def _resized(value: Sql, found: DataType, target: DataType, dialect: Dialect) -> Sql:
    result = dialect.cast(value, target)
    if standard_rule(found.kind, target.kind) is Conversion.ALLOW or always_fits(found, target):
        # A cast would hide the column's index and statistics from a database.
        is_same = target.kind in INTEGERS or (target.kind is Kind.DECIMAL and found == target)
        return value if is_same and dialect.verbatim else result
    if target.kind in FLOATS:
        if found.kind is Kind.DOUBLE:
            return _narrowed(value, dialect)
        if found.kind is Kind.DECIMAL:
            # From its digits, since an engine's own arithmetic may miss the nearest float.
            result = dialect.cast(dialect.cast(dialect.text_of(value, found.kind), DOUBLE), target)
        exact = found if found.kind is Kind.DECIMAL else WIDE_INTEGER
        return only_if(_keeps_digits(result, target, value, exact, dialect), result)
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


def _as_float(double: Sql, dialect: Dialect) -> Sql:
    """Rounded, and null beyond the range of a float."""
    fits = fill(
        ":x = 0 OR ABS(:x) BETWEEN :low AND :high OR NOT :finite",
        x=double,
        low=SMALLEST_FLOAT,
        high=LARGEST_FLOAT,
        finite=dialect.call("is_finite", x=double),
    )
    return only_if(fits, dialect.cast(double, DataType(Kind.FLOAT)))


def _narrowed(double: Sql, dialect: Dialect) -> Sql:
    """The double as a float, if that has the same value or prints the same, as 0.1 does. Else null."""
    rounded = _as_float(double, dialect)
    survives = fill(
        "CASE WHEN :widened = :x THEN TRUE ELSE :printed = :x END",
        x=double,
        widened=dialect.cast(rounded, DOUBLE),
        printed=dialect.call("meant_by_float", x=rounded),
    )
    return only_if(survives, rounded)


def _keeps_digits(rounded: Sql, held: DataType, number: Sql, exact: DataType, dialect: Dialect) -> Sql:
    """Whether a float prints as the exact number that it was made of, or is that very whole number."""
    double = dialect.cast(rounded, DOUBLE)
    return fill(
        "CASE WHEN ABS(:x) >= :room THEN FALSE WHEN :printed = :number THEN TRUE "
        "WHEN ABS(:x) < 1e30 AND :x = FLOOR(:x) THEN :whole = :number END",
        x=double,
        # A number that was rounded up to the next power of ten would overflow its own type.
        room=dialect.cast(dialect.cast(f"1e{exact.digits[0]}", held), DOUBLE),
        number=number,
        printed=dialect.cast(_printed(rounded, held.kind, dialect), exact),
        whole=dialect.cast(dialect.call("whole_of_float", x=double), exact),
    )


def _parsed(text: Sql, target: DataType, dialect: Dialect) -> Sql:
    if target.kind is Kind.VARCHAR:
        length = dialect.call("characters", x=text)
        return only_if(fill(":length <= :room", length=length, room=target.length or 0), text)
    if target.kind in _KEPT_AS_TEXT:
        return text
    if target.kind is Kind.BINARY:
        return fill(
            "CASE WHEN :is_hex THEN :decoded ELSE :encoded END",
            is_hex=dialect.call("matches", x=text, pattern=grammar.HEX),
            decoded=dialect.call("binary_of_hex", x=fill("SUBSTRING(:x, 3)", x=text)),
            encoded=dialect.call("binary_of_text", x=text),
        )
    if target == ANY_NUMBER:
        return fill(
            "CASE WHEN :is_plain THEN :digits WHEN :is_word THEN :x END",
            is_plain=dialect.call("matches", x=text, pattern=grammar.PLAIN_NUMBER),
            digits=dialect.call("fewest_digits", x=text),
            is_word=dialect.call("matches", x=text, pattern=grammar.NOT_FINITE),
            x=text,
        )
    if target.kind is Kind.BOOLEAN:
        word = dialect.call("exact", x=fill("LOWER(:x)", x=text))
        is_true, is_false = word.isin(*grammar.TRUE_WORDS), word.isin(*grammar.FALSE_WORDS)
        return fill("CASE WHEN :yes THEN TRUE WHEN :no THEN FALSE END", yes=is_true, no=is_false)
    well_spelled = dialect.call("matches", x=text, pattern=grammar.pattern_of(target))
    value = only_if(well_spelled, _value_of(text, target, dialect))
    if isinstance(target, Endless) and dialect.reads_infinity:
        words = grammar.NOT_FINITE if target.kind in FLOATS else "-?infinity"
        is_word = dialect.call("matches", x=text, pattern=words)
        return fill("COALESCE(:x, :word)", x=value, word=only_if(is_word, dialect.cast(text, target)))
    return value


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
    """The typed value of text that is known to match the type's pattern."""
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
        rounded = double if target.kind is Kind.DOUBLE else _as_float(double, dialect)
        whole = dialect.cast(text, WIDE_INTEGER)
        # A fraction is rounded to the nearest, since its writer may have printed more digits than it had.
        # A whole number may be an identifier.
        is_long = f"[+-]?[0-9]{{{16 if target.kind is Kind.DOUBLE else 8},37}}(?:[.]0*)?"
        return fill(
            "CASE WHEN :is_long THEN CASE WHEN :survives THEN :x END WHEN :kept THEN :x END",
            is_long=dialect.call("matches", x=text, pattern=is_long),
            survives=_keeps_digits(
                dialect.cast(dialect.cast(text, DOUBLE), target), target, whole, WIDE_INTEGER, dialect
            ),
            kept=kept,
            x=rounded,
        )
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
