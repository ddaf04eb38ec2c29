//! Finds an instruction's form among the opcodes of one chip and wave size.
//!
//! Opcodes are generated as text, which costs nothing to compile, and indexed when a table is first used. An opcode's
//! line is read when that opcode is first met.
//! A table's lines replace those of the table that it extends, and a line with only a key removes one:
//!
//! ```text
//! LAYOUT OPCODE MNEMONIC [SECOND-MNEMONIC] FORM... [MNEMONIC FORM...]
//! hwreg NUMBER NAME
//! message NUMBER TEXT
//! ```

use std::collections::BTreeMap;
use std::sync::OnceLock;

use crate::encoding::{Encoding, Layout, Source, WaveSize};
use crate::form::{Bits, Form};
use crate::generated::{FORMS, SOURCES};

/// One form of one opcode.
pub struct Row {
    pub mnemonic: &'static str,
    /// Empty unless this is a VOPD pair.
    pub second_mnemonic: &'static str,
    pub encoding: Encoding,
    pub form: &'static Form,
    pub sample: u128,
}

/// The top nine bits of the first word narrow the layouts down to a few.
const PREFIX_SHIFT: u8 = 23;
const PREFIXES: usize = 1 << 9;

#[derive(Default)]
struct OpcodeLine {
    /// From the mnemonic on.
    text: &'static str,
    rows: OnceLock<Box<[Row]>>,
}

pub struct Table {
    pub wave_size: WaveSize,
    layouts: &'static [Layout],
    /// By prefix, a bit for each layout that may match.
    candidates: [u64; PREFIXES],
    /// By layout and opcode, an index of `lines`. Zero stands for an empty line.
    opcodes: Vec<Vec<u16>>,
    lines: Vec<OpcodeLine>,
    pub hardware_registers: BTreeMap<u32, &'static str>,
    pub messages: BTreeMap<u32, &'static str>,
}

impl Table {
    /// `first` comes from [`first_table`]. A chip that has only wave64 gets that table, whatever `wave_size` is.
    #[inline]
    pub fn of(first: usize, wave_size: WaveSize) -> &'static Table {
        static TABLES: [OnceLock<Table>; SOURCES.len()] = [const { OnceLock::new() }; SOURCES.len()];
        let index = first + usize::from(SOURCES[first].wave_size == WaveSize::Wave32 && wave_size == WaveSize::Wave64);
        TABLES[index].get_or_init(|| Table::new(&SOURCES[index]))
    }

    fn new(source: &Source) -> Table {
        let mut table = Table {
            wave_size: source.wave_size,
            layouts: source.layouts,
            candidates: [0; PREFIXES],
            opcodes: vec![Vec::new(); source.layouts.len()],
            lines: vec![OpcodeLine::default()],
            hardware_registers: BTreeMap::new(),
            messages: BTreeMap::new(),
        };
        for (index, layout) in source.layouts.iter().enumerate() {
            let mask = layout.mask as u32 >> PREFIX_SHIFT;
            let pattern = layout.pattern as u32 >> PREFIX_SHIFT;
            for prefix in (0..PREFIXES).filter(|&prefix| prefix as u32 & mask == pattern) {
                table.candidates[prefix] |= 1 << index;
            }
        }
        table.add_lines(source);
        table.hardware_registers.retain(|_, text| !text.is_empty());
        table.messages.retain(|_, text| !text.is_empty());
        table
    }

    fn add_lines(&mut self, source: &Source) {
        source.extends.inspect(|&base| self.add_lines(&SOURCES[base]));
        for line in source.text.lines().filter(|line| !line.starts_with('#')) {
            let (kind, rest) = first_word(line);
            let (number, text) = first_word(rest);
            let number = number.parse().expect("a generated number");
            match kind {
                "hwreg" => _ = self.hardware_registers.insert(number, text),
                "message" => _ = self.messages.insert(number, text),
                layout => self.add_opcode(layout.parse().expect("a generated layout number"), number as usize, text),
            }
        }
    }

    fn add_opcode(&mut self, layout: usize, opcode: usize, text: &'static str) {
        // The table that this one extends may have more layouts.
        let Some(indices) = self.opcodes.get_mut(layout) else { return };
        indices.resize(indices.len().max(opcode + 1), 0);
        indices[opcode] = self.lines.len() as u16;
        self.lines.push(OpcodeLine { text, rows: OnceLock::new() });
    }

    /// Every form of every opcode.
    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        let of_layout = |layout: usize| (0..self.opcodes[layout].len()).map(move |opcode| (layout, opcode));
        (0..self.layouts.len()).flat_map(of_layout).flat_map(|(layout, opcode)| self.rows_of(layout, opcode))
    }

    #[inline(always)]
    fn rows_of(&self, layout: usize, opcode: usize) -> &[Row] {
        let line = &self.lines[self.opcodes[layout].get(opcode).map_or(0, |&index| index.into())];
        line.rows.get_or_init(|| self.read_rows(layout, opcode, line.text))
    }

    fn read_rows(&self, layout: usize, opcode: usize, text: &'static str) -> Box<[Row]> {
        let Layout { encoding, opcode: field, .. } = self.layouts[layout];
        let mut rows = Vec::new();
        let mut mnemonic = "";
        let mut second_mnemonic = "";
        let mut follows_mnemonic = false;
        for word in text.split(' ') {
            let form = word.parse().map(|index: usize| &FORMS[index]);
            match form {
                Ok(form) => {
                    let sample = form.sample | field.place(opcode as u128);
                    rows.push(Row { mnemonic, second_mnemonic, encoding, form, sample });
                }
                Err(_) if follows_mnemonic => second_mnemonic = word,
                Err(_) => mnemonic = word,
            }
            follows_mnemonic = form.is_err();
        }
        rows.into()
    }

    /// The row and size of the instruction in `bits`.
    #[inline]
    pub fn find(&self, bits: &Bits) -> Option<(&Row, u8)> {
        self.find_by(bits, |row| row.form.measure(bits))
    }

    /// As [`Self::find`], whatever the fields hold that the opcode does not use.
    pub fn find_ignoring_unused_fields(&self, bits: &Bits) -> Option<(&Row, u8)> {
        self.find_by(bits, |row| {
            let ignored = row.form.fixed & optional_fields(row);
            let mut cleaned = *bits;
            cleaned.0[..16].copy_from_slice(&(bits.start() & !ignored | row.sample & ignored).to_le_bytes());
            row.form.measure(&cleaned)
        })
    }

    /// The first row of the opcode in `bits` for which `measure` gives a size.
    #[inline(always)]
    fn find_by(&self, bits: &Bits, measure: impl Fn(&Row) -> Option<u8>) -> Option<(&Row, u8)> {
        let mut candidates = self.candidates[bits.get(PREFIX_SHIFT, 9) as usize];
        while candidates != 0 {
            let index = candidates.trailing_zeros() as usize;
            candidates &= candidates - 1;
            let layout = &self.layouts[index];
            if bits.start() & layout.mask != layout.pattern {
                continue;
            }
            for row in self.rows_of(index, layout.opcode.get(bits) as usize) {
                if let Some(size) = measure(row) {
                    return Some((row, size));
                }
            }
        }
        None
    }
}

/// The fields that a card ignores in an opcode that has no use for them. Most name registers.
fn optional_fields(row: &Row) -> u128 {
    match row.encoding {
        // `op_sel` and `op_sel_hi`.
        Encoding::Vop3p if row.mnemonic.contains("wmma") => 0xf << 11 | 3 << 59,
        Encoding::Ds => 0xffff_ffff << 32,
        // The second source of each half.
        Encoding::Vopd => 0xff << 9 | 0xff << 41,
        // The second and third sources.
        Encoding::Vop3 | Encoding::Vop3p => 0x3_ffff << 41,
        _ => 0,
    }
}

/// And what follows the space after it. For words this short, `split_once` takes several times as long.
fn first_word(text: &str) -> (&str, &str) {
    text.bytes().position(|byte| byte == b' ').map_or((text, ""), |end| (&text[..end], &text[end + 1..]))
}

/// The index in `SOURCES` of a chip's first table. If that is for wave32, the one for wave64 follows it.
pub const fn first_table(chip: &str) -> usize {
    let mut index = 0;
    while !SOURCES[index].chip.eq_ignore_ascii_case(chip) {
        index += 1;
    }
    index
}
