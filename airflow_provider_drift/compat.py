"""Every use of Airflow's internals. If one is missing from this Airflow, using it raises an error.

Airflow is imported only when one of them is used.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable
from functools import reduce
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

_RUNNER = "airflow.sdk.execution_time.task_runner"
_COMMS = "airflow.sdk.execution_time.comms"


class UnsupportedAirflowError(RuntimeError):
    """This Airflow lacks something that the provider relies on."""

    def __init__(self, lack: str) -> None:
        super().__init__(
            f"Airflow {metadata.version('apache-airflow-task-sdk')} (task SDK) lacks {lack}, which "
            "airflow-provider-drift needs. Install a release of the provider that supports this Airflow."
        )


def _internal(module: str, name: str) -> Any:
    try:
        return reduce(getattr, name.split("."), import_module(module))
    except (ImportError, AttributeError) as error:
        raise UnsupportedAirflowError(f"{module}.{name}") from error


# Operators


class OperatorHooks:
    """Two moments for which an operator has no public hook. It comes before ``BaseOperator``."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # An override of a method that is gone would never be called.
        for name in ("_set_xcomargs_dependencies", "_do_render_template_fields", "prepare_template"):
            _internal("airflow.sdk", f"BaseOperator.{name}")
        _internal("airflow.sdk", "DAG.resolve_template_files")

    def _on_built(self) -> None:
        """Called after the last constructor, and not when Airflow builds one index of a mapped task."""
        raise NotImplementedError

    def _render_arguments(
        self, parent: Any, names: Iterable[str], context: Any, jinja_env: Any, done: set[int]
    ) -> None:
        """Render these attributes of ``parent``, but no value whose ``id`` is in ``done``."""
        raise NotImplementedError

    def _set_xcomargs_dependencies(self) -> None:
        self._on_built()

    def _do_render_template_fields(
        self, parent: Any, template_fields: Iterable[str], context: Any, jinja_env: Any, seen_oids: set[int]
    ) -> None:
        self._render_arguments(parent, template_fields, context, jinja_env, seen_oids)


def task_decorator(on_expanded: Callable[[Any], None]) -> Any:
    """A class like that of ``@task``, which otherwise calls no code of an operator when it expands it."""
    base = _internal("airflow.sdk.bases.decorator", "_TaskDecorator")
    expand = _internal("airflow.sdk.bases.decorator", "_TaskDecorator._expand")

    def expand_and_tell(self: Any, *args: Any, **kwargs: Any) -> Any:
        output = expand(self, *args, **kwargs)
        on_expanded(output.operator)
        return output

    return type("GateDecorator", (base,), {"_expand": expand_and_tell})


def argument_name(pending: Any) -> str | None:
    """The name of a DAG's param, or of a mapped task group's argument."""
    attribute = {"DagParam": "_name", "MappedArgument": "_key"}.get(type(pending).__name__)
    if attribute and not hasattr(pending, attribute):
        raise UnsupportedAirflowError(f"{type(pending).__name__}.{attribute}")
    return attribute and getattr(pending, attribute)


def bundle_of(dag: Any, ti: Any) -> tuple[str | None, str | None, bool]:
    """The name of a DAG's bundle, its folder if there is one, and whether each version has its own."""
    bundle = getattr(ti, "bundle_instance", None)
    name = getattr(bundle, "name", None) or getattr(dag, "bundle_name", None)
    file, within = str(getattr(dag, "fileloc", "")), getattr(dag, "relative_fileloc", None)
    if not file.endswith(f"/{within}"):
        return name, None, False
    folder = file.removesuffix(f"/{within}")
    # A tool such as git-sync keeps its versions behind a link.
    is_linked = Path(getattr(bundle, "path", folder)).is_symlink() or Path(folder).resolve() != Path(folder)
    return (
        name,
        folder,
        is_linked or bool(getattr(bundle, "supports_versioning", False) or getattr(bundle, "version", None)),
    )


def without_retry(error: type[Exception]) -> Any:
    """The class, made one that ends a task for good if this process has loaded Airflow."""
    if (exceptions := sys.modules.get("airflow.sdk.exceptions")) is None:
        return error
    return type(error.__name__, (error, exceptions.AirflowFailException), {"__module__": error.__module__})


def is_loop(group: Any) -> bool:
    """Task groups can loop from Airflow 3.4 on."""
    return hasattr(group, "max_iterations")


def turned_away(ti: Any, parent: Any, task_id: str) -> bool:
    """Whether this parent is a branch or a short circuit that chose to skip the task."""
    key, skipped, followed = (
        _internal("airflow.sdk.bases.skipmixin", f"XCOM_SKIPMIXIN_{word}")
        for word in ("KEY", "SKIPPED", "FOLLOWED")
    )
    pulled = ti.xcom_pull(task_ids=parent.task_id, key=key) if parent.inherits_from_skipmixin else None
    choices = [pulled] if isinstance(pulled, dict) else filter(None, pulled or ())
    return any(
        task_id in one.get(skipped, ()) or task_id not in one.get(followed, [task_id]) for one in choices
    )


# The channel through which a task, a trigger or a DAG file reaches Airflow


def _supervisor() -> Any | None:
    if (runner := sys.modules.get(_RUNNER)) is None:
        return None
    # Outside a task it is only declared.
    if not hasattr(runner, "SUPERVISOR_COMMS") and "SUPERVISOR_COMMS" not in runner.__annotations__:
        raise UnsupportedAirflowError(f"{_RUNNER}.SUPERVISOR_COMMS")
    return getattr(runner, "SUPERVISOR_COMMS", None)


def is_supervised() -> bool:
    return _supervisor() is not None


def runs_on_a_worker() -> bool:
    """Unlike ``dag.test()``, a worker gets its DAG from a file, as the scheduler does."""
    return is_supervised() and type(_supervisor()) is _internal(_COMMS, "CommsDecoder")


def skip(instances: Iterable[tuple[str, int]]) -> None:
    """``SkipMixin.skip`` sends the same message, but ends the caller as a success."""
    if (supervisor := _supervisor()) is not None and (tasks := list(instances)):
        supervisor.send(_internal(_COMMS, "SkipDownstreamTasks")(tasks=tasks))


def masked_secrets() -> list[str]:
    """What Airflow masks in a task's log: the secrets of the connections and variables read so far."""
    if not is_supervised():
        return []
    masker = _internal("airflow.sdk._shared.secrets_masker", "_secrets_masker")()
    if not hasattr(masker, "patterns"):
        raise UnsupportedAirflowError("SecretsMasker.patterns")
    return [re.sub(r"(?s)\\(.)", r"\1", escaped) for escaped in list(masker.patterns)]


# Connections


def some_backend_has(conn_id: str) -> bool:
    """Look again and let errors through, for Airflow also says "isn't defined" when a backend fails."""
    through_api = _internal("airflow.sdk.execution_time.secrets.execution_api", "ExecutionAPISecretsBackend")
    backends = _internal("airflow.sdk.execution_time.supervisor", "ensure_secrets_backend_loaded")()
    return any(
        _api_server_has(conn_id) if isinstance(backend, through_api) else backend.get_connection(conn_id)
        for backend in backends
    )


def _api_server_has(conn_id: str) -> bool:
    if (supervisor := _supervisor()) is None:
        return False
    failure = _internal("airflow.sdk.exceptions", "AirflowRuntimeError")
    try:
        answer = supervisor.send(_internal(_COMMS, "GetConnection")(conn_id=conn_id))
    except failure as error:
        answer = error.error
    if not isinstance(answer, _internal(_COMMS, "ErrorResponse")):
        return True
    if answer.error is not _internal("airflow.sdk.exceptions", "ErrorType.CONNECTION_NOT_FOUND"):
        raise failure(answer)
    return False


def connection_in_metadata_database(conn_id: str) -> Any | None:
    import sqlalchemy

    if (engine := _internal("airflow.settings", "engine")) is None:
        return None
    # Connecting would create the file.
    if engine.dialect.name == "sqlite" and not Path(engine.url.database or "").is_file():
        return None
    if not sqlalchemy.inspect(engine).has_table("connection"):
        return None
    return _internal("airflow.secrets.metastore", "MetastoreBackend")().get_connection(conn_id)


# In the API server


def auth_manager() -> Any:
    return _internal("airflow.api_fastapi.app", "get_auth_manager")()


def api_base_url() -> str:
    return str(_internal("airflow.api_fastapi.app", "API_BASE_URL"))


def dag_details(dag_id: str) -> Any:
    return _internal("airflow.api_fastapi.auth.managers.models.resource_details", "DagDetails")(id=dag_id)


async def user_of(request: Any) -> Any:
    """Who is logged in. Raises what Airflow's own routes answer to anyone else."""
    get_user, oauth2, bearer = (
        _internal("airflow.api_fastapi.core_api.security", name)
        for name in ("get_user", "oauth2_scheme", "bearer_scheme")
    )
    return await get_user(request, await oauth2(request), await bearer(request))


def all_dag_ids() -> set[str]:
    import sqlalchemy

    with _internal("airflow.utils.session", "create_session")() as session:
        return set(session.scalars(sqlalchemy.select(_internal("airflow.models.dag", "DagModel.dag_id"))))
