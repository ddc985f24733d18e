"""Drives psqlODBC, through pyodbc, as ../program.ts describes."""

import datetime
import itertools
import os
import sys

import pyodbc

ADDRESS = "Driver={ODBC_DRIVER};Server={PGHOST};Port={PGPORT};Database={PGDATABASE};Uid={PGUSER};Pwd={PGPASSWORD}"


def show(rows):
    for row in rows:
        print(*(instant(value) if isinstance(value, datetime.datetime) else value for value in row), sep="\t")


def instant(value):
    return value.isoformat(timespec="milliseconds") + "Z"


method, *args = sys.argv[1:]
options = ";UseDeclareFetch=1;Fetch=100" if method == "stream" else ""
cursor = pyodbc.connect(ADDRESS.format(**os.environ) + options).cursor()

match method, args:
    case "tables", []:
        show([f"{row.table_schem}.{row.table_name}"] for row in cursor.tables(schema="%"))
    case "columns", [schema, table]:
        show([row.column_name] for row in cursor.columns(table, schema=schema))
    case "primaryKey", [schema, table]:
        show([row.column_name] for row in cursor.primaryKeys(table, schema=schema))
    case "references", [schema, table]:
        show([".".join(row[1:4])] for row in cursor.foreignKeys(foreignTable=table, foreignSchema=schema))
    case "query", [sql, *values]:
        show(cursor.execute(sql, [int(value) if value.isdigit() else value for value in values]))
    case "stream", [sql, limit]:
        show(itertools.islice(cursor.execute(sql), int(limit)))
    case "recover", [failing, following]:
        try:
            cursor.execute(failing)
        except pyodbc.Error as error:
            print(error.args[0])
        # The driver itself rolls back to a savepoint of its own.
        show(cursor.execute(following))
    case _:
        sys.exit(f"unknown method {method}")
