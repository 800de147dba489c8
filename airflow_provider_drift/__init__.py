"""An Airflow gate for schema drift, bad values, orphans and conflicts.

``__init__.pyi`` lists the public names. Each loads on first use, so that a DAG file imports no engine.
"""

import ast
from importlib import import_module, resources
from typing import Any

__version__ = "0.2.0"

_MODULES = {
    alias.name: statement.module
    for statement in ast.parse(resources.files(__name__).joinpath("__init__.pyi").read_text()).body
    if isinstance(statement, ast.ImportFrom)
    for alias in statement.names
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return sorted(__all__)
