//! CSV files, as tools write them and as spreadsheets and editors save them again.
//!
//! The header is the first row that has the wanted columns, whatever stands above it, and it decides the separator.
//! Columns are found by name. A number is taken in any spelling that has one meaning, and refused otherwise.

use std::borrow::Cow;

use wavetrap_report::clean;

const MAX_BYTES: usize = 2 << 30;
const NO_BREAK_SPACES: [char; 2] = ['\u{a0}', '\u{202f}'];
const MAX_ROWS_ABOVE_HEADER: usize = 200;

/// Names under which a column may appear, in lower case and without punctuation.
pub(crate) type Column = &'static [&'static str];

pub(crate) struct Table<'a> {
    reader: csv::Reader<&'a [u8]>,
    header: csv::StringRecord,
    pub above_header: Vec<String>,
}

pub(crate) struct Row<'a> {
    header: &'a csv::StringRecord,
    cells: &'a csv::StringRecord,
}

pub(crate) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, String> {
    if bytes.len() > MAX_BYTES {
        return Err("a table may have up to 2 GiB; split it into several files".into());
    }
    if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0") {
        return Err("this is a workbook or an archive; save the sheet as CSV".into());
    }
    // Text that was copied from a web page has no-break spaces, in numbers and names alike.
    let text = encoding_rs::UTF_8.decode(bytes).0;
    Ok(if text.contains(NO_BREAK_SPACES) { text.replace(NO_BREAK_SPACES, " ").into() } else { text })
}

fn plain(title: &str) -> String {
    title.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}

fn position(header: &csv::StringRecord, column: Column) -> Option<usize> {
    column.iter().find_map(|name| header.iter().position(|title| plain(title) == *name))
}

impl<'a> Table<'a> {
    pub fn find(text: &'a str, key: Column) -> Option<Table<'a>> {
        let candidates = [b',', b';', b'\t', b'|'].into_iter().filter_map(|separator| {
            let mut options = csv::ReaderBuilder::new();
            options.has_headers(false).flexible(true).trim(csv::Trim::All).delimiter(separator);
            let mut reader = options.from_reader(text.as_bytes());
            let mut above_header = Vec::new();
            let mut header = csv::StringRecord::new();
            while above_header.len() < MAX_ROWS_ABOVE_HEADER && reader.read_record(&mut header).ok()? {
                if position(&header, key).is_some() && header.iter().filter(|title| !title.is_empty()).count() > 2 {
                    return Some(Table { reader, header, above_header });
                }
                above_header.push(header.iter().collect::<Vec<_>>().join(" "));
            }
            None
        });
        candidates.max_by_key(|table| table.header.len())
    }

    pub fn column(&self, column: Column) -> Option<usize> {
        position(&self.header, column)
    }

    /// Passes over empty rows, comments, Markdown's fences and repeats of the header. An error gets its line number.
    pub fn for_each_row(&mut self, mut take: impl FnMut(Row) -> Result<(), String>) -> Result<(), String> {
        let mut cells = csv::StringRecord::new();
        while self.reader.read_record(&mut cells).map_err(|cause| cause.to_string())? {
            let is_header = cells.len() == self.header.len()
                && cells.iter().zip(&self.header).all(|(cell, title)| cell.trim_start_matches('\u{feff}') == title);
            if is_header
                || cells.iter().all(|cell| cell.trim_matches('\x1a').is_empty())
                || cells[0].starts_with(['#', '`'])
            {
                continue;
            }
            let outcome = if cells.iter().skip(self.header.len()).any(|cell| !cell.is_empty()) {
                Err("there are more cells than columns; put quotes round cells that hold the separator".into())
            } else {
                take(Row { header: &self.header, cells: &cells })
            };
            outcome.map_err(|cause| format!("line {}: {cause}", cells.position().map_or(0, csv::Position::line)))?;
        }
        Ok(())
    }
}

impl Row<'_> {
    pub fn text(&self, column: usize) -> &str {
        let cell = self.cells.get(column).unwrap_or("");
        cell.strip_prefix('\'').unwrap_or(cell)
    }

    /// `None` for an empty cell, or a column that the file does not have.
    pub fn whole<T: TryFrom<u64>>(&self, column: Option<usize>) -> Result<Option<T>, String> {
        self.parsed(column, |text| T::try_from(whole_number(text)?).map_err(|_| "is too large"))
    }

    /// For values below 1000, in which a comma can only be a decimal one.
    pub fn small_decimal(&self, column: Option<usize>) -> Result<Option<f64>, String> {
        let parse = |text: &str| text.replace(',', ".").parse().ok().filter(|value| (0.0..1000.0).contains(value));
        self.parsed(column, |text| parse(text).ok_or("is not a number from 0 to 999"))
    }

    fn parsed<T>(
        &self,
        column: Option<usize>,
        parse: impl Fn(&str) -> Result<T, &'static str>,
    ) -> Result<Option<T>, String> {
        let Some(column) = column else { return Ok(None) };
        if self.cells.len() <= column {
            return Err(format!("the row ends before its {}; is the file cut short?", &self.header[column]));
        }
        let text = self.text(column);
        if matches!(text, "" | "-" | "NA" | "N/A" | "n/a" | "null") {
            return Ok(None);
        }
        let shown = || text.chars().take(40).collect::<String>();
        parse(text).map(Some).map_err(|cause| format!("{} `{}` {cause}", &self.header[column], shown()))
    }
}

fn whole_number(text: &str) -> Result<u64, &'static str> {
    const NOT_WHOLE: &str = "is not a whole number";
    if let Ok(number) = text.parse() {
        return Ok(number);
    }
    if let Some((mantissa, exponent)) = text.split_once(['e', 'E']) {
        let (units, fraction) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, ""));
        let exponent: usize = exponent.parse().map_err(|_| NOT_WHOLE)?;
        if exponent > fraction.len() {
            return Err("has lost digits in a spreadsheet; use the original file, or import that column as text");
        }
        let (kept, rest) = fraction.split_at_checked(exponent).ok_or(NOT_WHOLE)?;
        return if rest.bytes().all(|digit| digit == b'0') {
            [units, kept].concat().parse().map_err(|_| NOT_WHOLE)
        } else {
            Err(NOT_WHOLE)
        };
    }
    let mut digits = text;
    if let Some((before, zeros)) = text.rsplit_once(['.', ','])
        && !zeros.is_empty()
        && zeros.bytes().all(|digit| digit == b'0')
    {
        let mark = char::from(text.as_bytes()[before.len()]);
        if zeros.len() == 3 && before.len() <= 3 && before != "0" {
            return Err("could have decimals or thousands; save the file without number formats");
        } else if !before.contains(mark) {
            digits = before;
        }
    }
    let groups: Vec<_> = digits.split(['.', ',', ' ', '\'', '\u{2019}']).collect();
    let is_grouped = (1..=3).contains(&groups[0].len())
        && !groups[0].starts_with('0')
        && groups[1..].iter().all(|group| group.len() == 3);
    if groups.len() == 1 || is_grouped { groups.concat().parse().map_err(|_| NOT_WHOLE) } else { Err(NOT_WHOLE) }
}

/// A cell that no spreadsheet takes for a formula. [`Row::text`] removes the guard again.
pub(crate) fn guarded(text: &str) -> Cow<'_, str> {
    let text = clean(text);
    if text.trim_start().starts_with(['=', '+', '-', '@', '\'', '#', '`']) { format!("'{text}").into() } else { text }
}

pub(crate) fn optional(value: Option<impl ToString>) -> String {
    value.map_or_else(String::new, |value| value.to_string())
}

/// Writes one row and keeps the kind of an I/O error, so that a closed pipe is still known as one.
pub(crate) fn write_row<T: AsRef<str>>(
    out: &mut dyn std::io::Write,
    cells: impl IntoIterator<Item = T>,
) -> std::io::Result<()> {
    for (index, cell) in cells.into_iter().enumerate() {
        let cell = cell.as_ref();
        let separator = if index == 0 { "" } else { "," };
        // A spreadsheet in another locale splits at semicolons, and would find a new cell's start inside a name.
        if cell.contains([',', ';', '"']) {
            write!(out, "{separator}\"{}\"", cell.replace('"', "\"\""))?;
        } else {
            write!(out, "{separator}{cell}")?;
        }
    }
    writeln!(out)
}

#[cfg(test)]
mod tests {
    use super::whole_number;

    #[test]
    fn a_number_is_read_only_if_it_has_one_meaning() {
        for text in ["1048576", "1,048,576", "1.048.576", "1 048 576", "1048576,00", "1,048,576.0", "1.048576E+06"] {
            assert_eq!(whole_number(text), Ok(1_048_576), "{text}");
        }
        assert_eq!(
            [whole_number("1.024"), whole_number("2,000,000"), whole_number("0.000")],
            [Ok(1024), Ok(2_000_000), Ok(0)]
        );
        for text in ["256.000", "1.5", "0.125", "1.55015E+15", "-3", "12,34", "é.é", "1.éE1", "99999999999999999999"]
        {
            assert!(whole_number(text).is_err(), "{text}");
        }
    }
}
