"""
Makes a savepoint wait for SQLite's write lock, as other writes do.

Otherwise a backfill fails whenever another process writes. Airflow then leaves a query open on a pooled
connection, which gives old rows and refuses writes until the garbage collector comes.
"""

from sqlalchemy import event
from sqlalchemy.engine import Engine


@event.listens_for(Engine, "savepoint")
def take_write_lock(connection, name):
    if not connection.connection.driver_connection.in_transaction:
        connection.exec_driver_sql("BEGIN IMMEDIATE")
