//! A code object's `co_linetable`. Its entries each cover some instructions, and change the line.
//!
//! Both functions take the index of an instruction, and give how far its line is from the code object's first.

/// For Python 3.10. An entry is a number of bytes of code, two for an instruction, and a change of line.
pub fn in_pairs(table: &[u8], index: u64) -> Option<i64> {
    const NO_LINE: i8 = -128;
    let mut end = 0;
    let mut line = 0;
    for &[bytes, change] in table.as_chunks().0 {
        let change = Some(change as i8).filter(|&change| change != NO_LINE);
        end += u64::from(bytes);
        line += i64::from(change.unwrap_or(0));
        if index < end / 2 {
            return change.map(|_| line);
        }
    }
    None
}

/// For Python 3.11 and later. Only an entry's first byte has its top bit set. Below that it has four bits for the
/// entry's form, and three for the number of instructions less one.
pub fn in_locations(table: &[u8], index: u64) -> Option<i64> {
    const NO_LINE: u8 = 15;
    let mut end = 0;
    let mut line = 0;
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        let form = entry[0] >> 3 & 15;
        end += u64::from(entry[0] & 7) + 1;
        line += match form {
            10..=12 => i64::from(form - 10),
            13 | 14 => signed_number(&entry[1..])?,
            _ => 0,
        };
        if index < end {
            return (form != NO_LINE).then_some(line);
        }
    }
    None
}

/// Six bits a byte, the lowest first, and bit 6 says that more follow. The number's lowest bit is its sign.
fn signed_number(bytes: &[u8]) -> Option<i64> {
    let last = bytes.iter().take(6).position(|byte| byte & 0x40 == 0)?;
    let number = bytes[..=last].iter().rev().fold(0, |number, byte| number << 6 | i64::from(byte & 0x3f));
    Some(if number & 1 == 0 { number >> 1 } else { -(number >> 1) })
}
