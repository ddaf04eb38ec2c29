//! Appending text and numbers to a buffer, several times as fast as `write!`.

pub trait Text {
    fn text(&mut self, text: &str);
    fn decimal(&mut self, number: u32);
    /// With `0x`, in lower case.
    fn hex(&mut self, number: u64);
}

impl Text for Vec<u8> {
    #[inline]
    fn text(&mut self, text: &str) {
        if !text.is_empty() {
            self.extend_from_slice(text.as_bytes());
        }
    }

    #[inline]
    fn decimal(&mut self, number: u32) {
        match SMALL_NUMBERS.get(number as usize) {
            Some(digits) => append_start(self, digits, usize::from(digits[3])),
            None => self.text(&number.to_string()),
        }
    }

    #[inline]
    fn hex(&mut self, number: u64) {
        let Ok(number) = u32::try_from(number) else { return self.text(&format!("{number:#x}")) };
        let places = (number | 1).ilog2() / 4 + 1;
        // Gives each of the eight digits a byte, the leading one first, and makes them all characters at once.
        let mut digits = u64::from(number << (32 - 4 * places));
        digits = (digits | digits << 16) & 0x0000_ffff_0000_ffff;
        digits = (digits | digits << 8) & 0x00ff_00ff_00ff_00ff;
        digits = (digits | digits << 4) & 0x0f0f_0f0f_0f0f_0f0f;
        let letters = (digits + 0x0606_0606_0606_0606) >> 4 & 0x0101_0101_0101_0101;
        let characters = digits + 0x3030_3030_3030_3030 + letters * u64::from(b'a' - b'0' - 10);
        self.extend_from_slice(b"0x");
        append_start(self, &characters.to_be_bytes(), places as usize);
    }
}

/// Copying a fixed size and taking some back needs neither a call nor a branch.
#[inline]
fn append_start<const N: usize>(out: &mut Vec<u8>, bytes: &[u8; N], count: usize) {
    let end = out.len() + count;
    out.extend_from_slice(bytes);
    out.truncate(end);
}

/// The digits of each number, and in the last byte how many they are.
static SMALL_NUMBERS: [[u8; 4]; 1000] = {
    let mut table = [[b'0', 0, 0, 1]; 1000];
    let mut number = 1;
    while number < table.len() {
        let mut digits = if number < 10 { [0; 4] } else { table[number / 10] };
        digits[digits[3] as usize] = b'0' + (number % 10) as u8;
        digits[3] += 1;
        table[number] = digits;
        number += 1;
    }
    table
};
