"""What messages call the sources of one gate, so that no two of them read alike."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from airflow_provider_drift.model.phrases import short_name, stem
from airflow_provider_drift.model.sources import Source
from airflow_provider_drift.sources.base import Opened


def labels_of(sources: Iterable[Opened]) -> dict[Opened, str]:
    """For those whose stem another source has too. Two declarations of the same data are one source."""
    by_stem = defaultdict(list)
    for opened in dict.fromkeys(sources):
        by_stem[stem(opened.source.name)].append(opened)
    labels: dict[Opened, str] = {}
    for alike in (group for group in by_stem.values() if len(group) > 1):
        places = {one: (one.source.name, one.source.conn_id, *one.pinned()["location"]) for one in alike}
        distinct = {place: opened.source for opened, place in places.items()}
        if len(distinct) > 1:
            telling = next(one for one in _spellings([*distinct.values()]) if len(set(one)) == len(distinct))
            by_place = dict(zip(distinct, telling, strict=True))
            labels |= {opened: by_place[place] for opened, place in places.items()}
    return labels


def _spellings(sources: Sequence[Source]) -> Iterator[list[str]]:
    """A label for each source, from the shortest kind to one that always differs."""
    names = [source.name.rstrip("/") for source in sources]
    folders = [name.removesuffix(short_name(name)).split("/")[:-1] for name in names]
    for depth in range(1, max(map(len, folders)) + 1):
        yield ["/".join([*steps[-depth:], stem(name)]) for steps, name in zip(folders, names, strict=True)]
    yield list(map(short_name, names))
    for spelled in (list(map(stem, names)), names):
        yield [f"{s.conn_id}:{name}" if s.conn_id else name for s, name in zip(sources, spelled, strict=True)]
    # As in the manifest.
    yield [stem(name) + (f"#{number}" if number > 1 else "") for number, name in enumerate(names, 1)]
