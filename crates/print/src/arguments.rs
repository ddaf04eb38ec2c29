//! The arguments of one `printf`, as the device laid them out.

/// Fills the printf buffer where nothing is written yet. It is an unlikely value, and its bytes end no string.
pub(crate) const BLANK: [u8; 4] = [0xd3, 0x9b, 0xa5, 0x7f];

pub(crate) fn before_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

pub(crate) struct Arguments<'a> {
    rest: &'a [u8],
    /// OpenCL lists each argument's size. In HIP each takes 8 bytes, and a string as many 8s as it needs.
    sizes: Option<&'a [u32]>,
    /// Some value that was taken is still [`BLANK`].
    pub has_blanks: bool,
}

impl<'a> Arguments<'a> {
    pub fn opencl(bytes: &'a [u8], sizes: &'a [u32]) -> Arguments<'a> {
        Arguments { rest: bytes, sizes: Some(sizes), has_blanks: false }
    }

    pub fn hip(bytes: &'a [u8]) -> Arguments<'a> {
        Arguments { rest: bytes, sizes: None, has_blanks: false }
    }

    /// The bytes of each of the next argument's `count` elements.
    pub fn elements(&mut self, count: usize) -> Option<std::slice::Chunks<'a, u8>> {
        let bytes = self.take(8)?;
        let size = bytes.len() / count.next_power_of_two();
        let used = &bytes[..size * count];
        self.look_for_blanks(used);
        matches!(size, 1 | 2 | 4 | 8).then(|| used.chunks(size))
    }

    pub fn string(&mut self) -> Option<&'a [u8]> {
        let inline = (before_nul(self.rest).len() + 1).next_multiple_of(8).min(self.rest.len());
        let text = before_nul(self.take(inline).filter(|bytes| !bytes.is_empty())?);
        self.look_for_blanks(text);
        Some(text)
    }

    fn take(&mut self, unlisted_size: usize) -> Option<&'a [u8]> {
        let size = match &mut self.sizes {
            Some(sizes) => *sizes.split_off_first()? as usize,
            None => unlisted_size,
        };
        self.rest.split_off(..size)
    }

    fn look_for_blanks(&mut self, bytes: &[u8]) {
        self.has_blanks |= bytes.as_chunks().0.contains(&BLANK);
    }
}
