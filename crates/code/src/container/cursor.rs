//! Reading the little-endian headers of containers, where every offset may be wrong.

use std::ops::Range;

use crate::Error;

pub(super) struct Cursor<'a> {
    /// The kind of container, for errors.
    what: &'static str,
    bytes: &'a [u8],
    pub position: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(what: &'static str, bytes: &'a [u8]) -> Cursor<'a> {
        Cursor { what, bytes, position: 0 }
    }

    pub fn take(&mut self, length: usize) -> Result<&'a [u8], Error> {
        let range = within(self.what, self.bytes, self.position as u64, length as u64)?;
        self.position = range.end;
        Ok(&self.bytes[range])
    }

    pub fn number(&mut self, width: usize) -> Result<u64, Error> {
        Ok(self.take(width)?.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }
}

pub(super) fn within(what: &'static str, bytes: &[u8], offset: u64, size: u64) -> Result<Range<usize>, Error> {
    let has = bytes.len() as u64;
    let needs = offset.saturating_add(size);
    if needs > has { Err(Error::Truncated { what, has, needs }) } else { Ok(offset as usize..needs as usize) }
}
