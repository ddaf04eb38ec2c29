//! The rows of an SQLite file's tables. Its views are never run, since one in a stranger's file could hang.

use std::io::Read;

use rusqlite::{Connection, MAIN_DB, Params};

pub(super) const MAGIC: &[u8] = b"SQLite format 3\0";
/// Two bytes of the header say whether the file is used with a `-wal` file, which one in memory cannot be.
const JOURNAL_KIND_AT: usize = 18;
const NO_WAL: [u8; 2] = [1, 1];
const DAMAGED: &str = "the database is cut short or damaged; copy it again once the profiler has ended";

pub(super) struct Database {
    connection: Connection,
    /// A damaged file can lead to the same page again and again.
    most_rows: usize,
}

pub(super) struct Table {
    pub name: String,
    columns: Vec<String>,
}

pub(super) struct Row<'a> {
    table: &'a Table,
    values: &'a rusqlite::Row<'a>,
}

fn damaged(_: rusqlite::Error) -> String {
    DAMAGED.into()
}

impl Database {
    pub fn open(bytes: &[u8]) -> Result<Database, String> {
        let (start, rest) = bytes.split_at_checked(JOURNAL_KIND_AT + NO_WAL.len()).ok_or(DAMAGED)?;
        let content = start[..JOURNAL_KIND_AT].chain(&NO_WAL[..]).chain(rest);
        let mut connection = Connection::open_in_memory().map_err(damaged)?;
        connection.deserialize_read_exact(MAIN_DB, content, bytes.len(), true).map_err(damaged)?;
        Ok(Database { connection, most_rows: bytes.len() })
    }

    pub fn tables(&self) -> Result<Vec<Table>, String> {
        let table = |name: String| {
            let columns = self.texts("SELECT lower(name) FROM pragma_table_xinfo(?1)", [&name])?;
            Ok(Table { name, columns })
        };
        let names = self.texts("SELECT name FROM sqlite_schema WHERE type = 'table' AND rootpage > 0", [])?;
        names.into_iter().map(table).collect()
    }

    fn texts(&self, query: &str, parameters: impl Params) -> Result<Vec<String>, String> {
        let mut statement = self.connection.prepare(query).map_err(damaged)?;
        statement.query_map(parameters, |row| row.get(0)).and_then(Iterator::collect).map_err(damaged)
    }

    pub fn for_each_row(&self, table: &Table, mut take: impl FnMut(Row) -> Result<(), String>) -> Result<(), String> {
        let query = format!("SELECT * FROM \"{}\"", table.name.replace('"', "\"\""));
        let mut statement = self.connection.prepare(&query).map_err(damaged)?;
        let mut rows = statement.raw_query();
        for _ in 0..self.most_rows {
            let Some(values) = rows.next().map_err(damaged)? else { return Ok(()) };
            take(Row { table, values })?;
        }
        Err(DAMAGED.into())
    }
}

impl Table {
    pub fn has(&self, column: &str) -> bool {
        self.columns.iter().any(|own| own == column)
    }
}

impl<'a> Row<'a> {
    fn value(&self, column: &str) -> Option<rusqlite::types::ValueRef<'a>> {
        self.values.get_ref(self.table.columns.iter().position(|own| own == column)?).ok()
    }

    /// `None` unless it is an integer that fits.
    pub fn number<T: TryFrom<i64>>(&self, column: &str) -> Option<T> {
        self.value(column)?.as_i64().ok()?.try_into().ok()
    }

    pub fn text(&self, column: &str) -> Option<&'a str> {
        self.value(column)?.as_str().ok()
    }
}
