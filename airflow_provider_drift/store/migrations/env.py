"""Run by Alembic, on the locked connection that ``store.database`` hands it."""

from alembic import context

context.configure(**context.config.attributes)
with context.begin_transaction():
    context.run_migrations()
