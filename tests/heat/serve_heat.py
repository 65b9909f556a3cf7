"""Run by Heat's own Python: makes the database, and serves Heat's API and engine from one process."""

import pickle
import sqlite3
import sys
import threading
import time
from contextlib import closing
from functools import cache

from oslo_service import backend

backend.init_backend(backend.BackendType.THREADING)


def make_database(path):
    from heat.db import migration

    migration.db_sync()
    # SQLite would use a deleted row's id again, which Heat takes for the old row.
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        for name, text in database.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'").fetchall():
            if "\tid INTEGER NOT NULL" in text:
                text = text.replace("\tid INTEGER NOT NULL", "\tid INTEGER PRIMARY KEY AUTOINCREMENT")
                text = text.replace("PRIMARY KEY (id), ", "").replace(", \n\tPRIMARY KEY (id)", "")
                database.executescript(f"DROP TABLE {name}; {text}")
        database.execute("PRAGMA journal_mode=WAL")


def serve(port, database):
    import waitress
    from heat.api.openstack import wsgi
    from heat.common import template_format
    from heat.engine import scheduler, service
    from sqlalchemy import Engine, Pool, event

    # It parses each nested template again for every resource that it loads.
    parse = cache(lambda *arguments, real=template_format.simple_parse: pickle.dumps(real(*arguments)))
    template_format.simple_parse = lambda *arguments: pickle.loads(parse(*arguments))
    application = wsgi.init_application()
    make_database(database)

    # SQLite takes one writer at a time, and its own waiting is by sleeps that leave the database idle.
    turn = threading.Lock()

    @event.listens_for(Engine, "before_cursor_execute", retval=True)
    def lock_at_once(connection, _cursor, statement, parameters, *_):
        if statement != "BEGIN":
            return statement, parameters
        connection.info["has_turn"] = connection.info.get("has_turn") or turn.acquire()
        return "BEGIN IMMEDIATE", parameters

    @event.listens_for(Pool, "checkin")
    def unlock(_connection, record):
        if record.info.pop("has_turn", False):
            turn.release()

    sys.setswitchinterval(0.001)
    # Heat looks at each resource once a second, and a stack is a chain of them.
    scheduler.TaskRunner._sleep = lambda _, seconds: seconds and time.sleep(0.4 * seconds)
    service.EngineService("tests", "engine").start()
    waitress.serve(application, host="127.0.0.1", port=port, threads=8)


if __name__ == "__main__":
    arguments, sys.argv = sys.argv[1:3], [sys.argv[0], *sys.argv[3:]]
    serve(*arguments)
