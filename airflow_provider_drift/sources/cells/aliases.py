"""Records under the contract's names, where the source has an alias."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from airflow_provider_drift.sources.cells.base import AliasUse, Structs


def with_own_names(records: Structs, own_names: Mapping[str, str]) -> Structs:
    """:param own_names: from each alias to the name of its field."""
    used = {alias: name for alias, name in own_names.items() if alias in records.names}
    if not used:
        return records
    spellings = defaultdict(list)
    for found in (*(name for name in dict.fromkeys(used.values()) if name in records.names), *used):
        spellings[used.get(found, found)].append(found)
    uses = []
    for name, alike in spellings.items():
        holders = records.holders(alike)
        for place, found in enumerate(alike):
            uses += [AliasUse(name, (found,), holders[found])] if found != name else []
            for rival in alike[:place]:
                # JSON records may differ in their keys, and only one that has both is in doubt.
                some = [held for held in (holders[rival], holders[found]) if held is not None]
                both = np.intersect1d(some[0], some[-1]) if some else None
                uses += [AliasUse(name, (rival, found), both)] if both is None or len(both) else []
    renamed = records.renamed(used)
    renamed.alias_uses = uses
    return renamed
