//! Reads the rows of an SQLite file's tables, as <https://www.sqlite.org/fileformat2.html> lays them out.
//!
//! This is our own code since the kept crates need SQLite's C source, which takes longer to compile than any of our
//! crates, or its library on the user's machine. It also runs no SQL, so a view in a stranger's file cannot hang it.
//!
//! A table is a tree of pages whose leaves hold the rows. A row too long for its page goes on in a chain of others.

use std::borrow::Cow;
use std::cell::Cell;

pub(super) const MAGIC: &[u8] = b"SQLite format 3\0";
const HEADER_BYTES: usize = 100;
const BRANCH_PAGE: u8 = 5;
const LEAF_PAGE: u8 = 13;
const DAMAGED: &str = "the database is cut short or damaged; copy it again once the profiler has ended";

pub(super) struct Database<'a> {
    bytes: &'a [u8],
    page_bytes: usize,
    /// Of each page.
    usable_bytes: usize,
    /// How many more bytes may be read. A damaged file can lead to the same page again and again.
    allowance: Cell<usize>,
}

pub(super) struct Table {
    pub name: String,
    root: u32,
    columns: Vec<String>,
}

pub(super) struct Row<'a> {
    /// The value of a column that is an `INTEGER PRIMARY KEY`.
    pub id: i64,
    columns: &'a [String],
    /// Each with its serial type.
    values: &'a [(u64, &'a [u8])],
}

fn big_endian(bytes: &[u8], at: usize, size: usize) -> Option<usize> {
    Some(bytes.get(at..)?.get(..size)?.iter().fold(0, |value, &byte| value << 8 | usize::from(byte)))
}

/// Seven bits from each of up to eight bytes, and all of a ninth.
fn take_number(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for _ in 0..8 {
        let byte = *bytes.split_off_first()?;
        value = value << 7 | u64::from(byte & 0x7f);
        if byte < 0x80 {
            return Some(value);
        }
    }
    Some(value << 8 | u64::from(*bytes.split_off_first()?))
}

fn values_of(record: &[u8]) -> Option<Vec<(u64, &[u8])>> {
    let (mut header, mut body) = record.split_at_checked(take_number(&mut { record })? as usize)?;
    take_number(&mut header)?;
    let mut values = Vec::new();
    while !header.is_empty() {
        let kind = take_number(&mut header)?;
        let size = if kind < 12 { [0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0][kind as usize] } else { (kind - 12) / 2 };
        values.push((kind, body.split_off(..size as usize)?));
    }
    Some(values)
}

/// The first word of each part of a `CREATE TABLE`. Those of constraints come last, and match no value.
fn columns_of(statement: &str) -> Vec<String> {
    let code = bare_code(statement);
    let mut depth = 0;
    let is_separator = |letter| {
        depth += i64::from(letter == '(') - i64::from(letter == ')');
        letter == ',' && depth == 0
    };
    let parts = code.split_once('(').map_or("", |(_, list)| list).split(is_separator);
    let first_word = |part: &str| part.split_whitespace().next().unwrap_or_default().to_ascii_lowercase();
    parts.map(|part| first_word(part).trim_end_matches(')').into()).collect()
}

/// Without comments and quotes. Of quoted text only what can be part of a plain name is kept.
fn bare_code(mut statement: &str) -> String {
    const ENCLOSURES: [(&str, &str); 6] =
        [("--", "\n"), ("/*", "*/"), ("\"", "\""), ("'", "'"), ("`", "`"), ("[", "]")];
    let mut code = String::new();
    while let Some(letter) = statement.chars().next() {
        let Some((open, close)) = ENCLOSURES.into_iter().find(|(open, _)| statement.starts_with(open)) else {
            code.push(letter);
            statement = &statement[letter.len_utf8()..];
            continue;
        };
        let (inside, rest) = statement[open.len()..].split_once(close).unwrap_or_default();
        let is_comment = open.len() == 2;
        code.extend(inside.chars().filter(|&c| !is_comment && (c.is_alphanumeric() || c == '_')));
        code.push(' ');
        statement = rest;
    }
    code
}

impl<'a> Database<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Database<'a>, String> {
        const UTF_8: usize = 1;
        let field = |at, size| big_endian(bytes, at, size).ok_or(DAMAGED);
        let page_bytes = Some(field(16, 2)?).filter(|&size| size != 1).unwrap_or(1 << 16);
        if page_bytes < 512 || !page_bytes.is_power_of_two() {
            return Err(DAMAGED.into());
        }
        if field(56, 4)? > UTF_8 {
            return Err("its text is not UTF-8, as that of rocprofv3's databases is; convert it with \
                        `sqlite3 FILE .dump | sqlite3 NEW_FILE`"
                .into());
        }
        let usable_bytes = page_bytes - field(20, 1)?;
        Ok(Database { bytes, page_bytes, usable_bytes, allowance: Cell::new(4 * bytes.len()) })
    }

    pub fn tables(&self) -> Result<Vec<Table>, String> {
        let columns = ["type", "name", "tbl_name", "rootpage", "sql"].map(String::from).into();
        let mut tables = Vec::new();
        self.for_each_row(&Table { name: String::new(), root: 1, columns }, |row| {
            if let (Some("table"), Some(name), Some(root @ 1..)) =
                (row.text("type"), row.text("name"), row.number("rootpage"))
            {
                tables.push(Table {
                    name: name.into(),
                    root,
                    columns: columns_of(row.text("sql").unwrap_or_default()),
                });
            }
            Ok(())
        })?;
        Ok(tables)
    }

    pub fn for_each_row(&self, table: &Table, mut take: impl FnMut(Row) -> Result<(), String>) -> Result<(), String> {
        let mut waiting = vec![table.root as usize];
        while let Some(number) = waiting.pop() {
            let page = self.page(number).ok_or(DAMAGED)?;
            let start = if number == 1 { HEADER_BYTES } else { 0 };
            let field = |at, size| big_endian(page, start + at, size).ok_or(DAMAGED);
            let cell = |header: usize, index: usize| page.get(field(header + 2 * index, 2)?..).ok_or(DAMAGED);
            let cells = 0..field(3, 2)?;
            match page[start] {
                BRANCH_PAGE => {
                    waiting.push(field(8, 4)?);
                    for index in cells.rev() {
                        waiting.push(big_endian(cell(12, index)?, 0, 4).ok_or(DAMAGED)?);
                    }
                }
                LEAF_PAGE => {
                    for index in cells {
                        let (id, record) = self.record(cell(8, index)?).ok_or(DAMAGED)?;
                        take(Row { id, columns: &table.columns, values: &values_of(&record).ok_or(DAMAGED)? })?;
                    }
                }
                _ => return Err(DAMAGED.into()),
            }
        }
        Ok(())
    }

    fn spend(&self, bytes: usize) -> Option<()> {
        self.allowance.get().checked_sub(bytes).map(|left| self.allowance.set(left))
    }

    /// From 1.
    fn page(&self, number: usize) -> Option<&'a [u8]> {
        self.spend(self.page_bytes)?;
        self.bytes.get(number.checked_sub(1)? * self.page_bytes..)?.get(..self.usable_bytes)
    }

    fn record(&self, mut cell: &'a [u8]) -> Option<(i64, Cow<'a, [u8]>)> {
        let size = take_number(&mut cell)? as usize;
        let id = take_number(&mut cell)? as i64;
        self.spend(size)?;
        let most_on_page = self.usable_bytes - 35;
        if size <= most_on_page {
            return Some((id, cell.get(..size)?.into()));
        }
        let least_on_page = (self.usable_bytes - 12) * 32 / 255 - 23;
        let remainder = least_on_page + (size - least_on_page) % (self.usable_bytes - 4);
        let on_page = if remainder <= most_on_page { remainder } else { least_on_page };
        let mut record = cell.get(..on_page)?.to_vec();
        let mut next = big_endian(cell, on_page, 4)?;
        while record.len() < size {
            let page = self.page(next)?;
            next = big_endian(page, 0, 4)?;
            record.extend(page[4..].iter().take(size - record.len()));
        }
        Some((id, record.into()))
    }
}

impl Table {
    pub fn has(&self, column: &str) -> bool {
        self.columns.iter().any(|own| own == column)
    }
}

impl<'a> Row<'a> {
    fn value(&self, column: &str) -> Option<(u64, &'a [u8])> {
        self.columns.iter().zip(self.values).find(|(own, _)| *own == column).map(|(_, value)| *value)
    }

    /// `None` unless it is an integer that fits.
    pub fn number<T: TryFrom<i64>>(&self, column: &str) -> Option<T> {
        let value = match self.value(column)? {
            (1..=6, [first, rest @ ..]) => {
                rest.iter().fold(i64::from(*first as i8), |high, &low| high << 8 | i64::from(low))
            }
            (8, _) => 0,
            (9, _) => 1,
            _ => return None,
        };
        value.try_into().ok()
    }

    pub fn text(&self, column: &str) -> Option<&'a str> {
        let (_, bytes) = self.value(column).filter(|(kind, _)| *kind >= 13 && kind % 2 == 1)?;
        str::from_utf8(bytes).ok()
    }
}
