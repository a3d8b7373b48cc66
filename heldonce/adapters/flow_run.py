"""Which Prefect flow run, if any, the current work belongs to."""

from contextvars import ContextVar

flow_run: ContextVar[str | None] = ContextVar("flow_run", default=None)
