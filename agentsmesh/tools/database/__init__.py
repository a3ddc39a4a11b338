"""The `query_database` tool."""

import csv
import io
import re
from pathlib import Path

import anyio

from agentsmesh.core.errors import ConfigError, ToolError, nearest
from agentsmesh.core.settings import Settings
from agentsmesh.core.text import clip, count
from agentsmesh.core.tooling import ToolResult
from agentsmesh.tools.context import ToolContext
from agentsmesh.tools.database.source import ROWS, Answer, Masks, Source, Table, WrongQuery, written
from agentsmesh.tools.database.spreadsheets import CsvFiles
from agentsmesh.tools.database.sqlite import SqliteFile
from agentsmesh.tools.function import tool

__all__ = ["describe_databases", "query_database"]

TIMEOUT_S = 30
CELL_CHARS = 2000
SCHEMA_CHARS = 12_000


@tool(risk="low", reach="reads")
async def query_database(context: ToolContext, sql: str, database: str | None = None) -> ToolResult:
    """Run one SELECT statement on the user's database or CSV files, and get the rows as CSV.

    Count, sum and filter in the query, since only 500 rows come back. It cannot change data.
    Give `database` only if there are several.
    """
    if re.search(r"[\0\ud800-\udfff]", sql):
        raise ToolError("The query holds a NUL, or half of a character.")
    timeout_s = min(TIMEOUT_S, context.timeout_s)
    try:
        source = _pick(_sources(context.settings), database)
        try:
            with anyio.fail_after(timeout_s):
                return _result(await source.query(sql, timeout_s))
        except WrongQuery as error:
            raise ToolError(f"{error}\n\n{await _describe(source)}") from error
    except TimeoutError as error:
        raise ToolError(f"The query was stopped after {timeout_s:g} s. Make it narrower.") from error
    except ConfigError as error:
        raise ToolError(f"{error} Only the user can fix this.") from error


async def describe_databases(settings: Settings) -> str:
    """Return the tables and columns, for a model to read; "" with no database. Raises ConfigError for a faulty one."""
    return "\n\n".join([await _describe(source) for source in _sources(settings).values()])


def _sources(settings: Settings) -> dict[str, Source]:
    masks = Masks(settings.masked_columns)
    found: list[Source] = []
    sheets = []
    for place in dict.fromkeys(settings.databases):
        if "://" in place:
            found.append(_server(place, masks))
        elif (path := Path(place).expanduser().absolute()).suffix.lower() in (".csv", ".tsv"):
            sheets.append(path)
        else:
            found.append(SqliteFile(path, masks))
    if sheets:
        found.append(CsvFiles(sheets, masks))
    sources: dict[str, Source] = {}
    for number, source in enumerate(found, 1):
        if source.name in sources:
            source.name += f"_{number}"
        sources[source.name] = source
    return sources


def _server(url: str, masks: Masks) -> Source:
    if not url.startswith(("postgres://", "postgresql://")):
        raise ConfigError("A database URL must start with postgresql://. Give a SQLite or CSV file by its path.")
    try:
        from agentsmesh.tools.database.postgres import Postgres
    except ImportError as error:
        raise ConfigError('PostgreSQL needs an extra. In the agentsmesh checkout: pip install ".[postgres]"') from error
    return Postgres(url, masks)


def _pick(sources: dict[str, Source], name: str | None) -> Source:
    if not sources:
        raise ConfigError("No database is set. It is given with --database.")
    if len(sources) == 1:
        return next(iter(sources.values()))
    if name not in sources:
        raise ToolError(f"Say which `database` to query. {nearest(name or '', sources)}")
    return sources[name]


async def _describe(source: Source) -> str:
    tables = await source.tables()
    text = "\n".join(map(_table_text, tables)) or "It has no tables."
    if len(text) > SCHEMA_CHARS:
        names = clip(", ".join(table.name for table in tables), SCHEMA_CHARS)
        text = f"{names}\nTo see the columns of a table: SELECT * FROM name LIMIT 1"
    return f"The database {source.name} ({source.dialect} syntax) has these tables:\n{text}"


def _table_text(table: Table) -> str:
    columns = (f"{written(one.name)} {'[masked]' if one.masked else one.type}".rstrip() for one in table.columns)
    return "\n  ".join([f"- {table.name}({', '.join(columns)})", *table.notes])


def _result(answer: Answer) -> ToolResult:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(answer.columns)
    writer.writerows(map(_cell, row) for row in answer.rows[:ROWS])
    rows = len(answer.rows)
    summary = count(rows, "row") if rows <= ROWS else f"only the first {ROWS} rows; there are more"
    return ToolResult("\n".join([f"{text.getvalue()}({summary})", *answer.notes]), summary)


def _cell(value: object) -> str:
    match value:
        case None:
            return "NULL"
        case bytes():
            return f"[{len(value)} bytes]"
        case float():
            return repr(float(f"{value:.15g}"))  # Past 15 digits is the noise of binary fractions.
    return clip(str(value), CELL_CHARS)
