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
        let digit = |value: u32| b'0' + (value % 10) as u8;
        match number {
            0..10 => self.push(digit(number)),
            10..100 => self.extend_from_slice(&[digit(number / 10), digit(number)]),
            _ => (0..=number.ilog10()).rev().for_each(|place| self.push(digit(number / 10u32.pow(place)))),
        }
    }

    #[inline]
    fn hex(&mut self, number: u64) {
        self.extend_from_slice(b"0x");
        let places = (0..=(number | 1).ilog2() / 4).rev();
        self.extend(places.map(|place| b"0123456789abcdef"[(number >> (4 * place) & 15) as usize]));
    }
}
