"""Runs inside the caller's transaction, so a failed upgrade leaves the database as it was."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
with context.begin_transaction():
    context.run_migrations()
