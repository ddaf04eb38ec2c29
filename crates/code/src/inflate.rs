//! Decompression, for offload bundles and debug sections.

use std::io::Read;

use crate::Error;

/// The most that one bundle or section may unpack to.
pub(crate) const MAX_BYTES: u64 = 4 << 30;
/// Any stream may unpack to this much, since an array that is mostly zeros packs to nearly nothing.
const FREE_BYTES: u64 = 256 << 20;
/// Beyond that, it may unpack to this many times its size.
const MAX_RATIO: u64 = 250;

/// How much may come out of `packed` bytes.
pub(crate) fn allowance(packed: usize) -> u64 {
    FREE_BYTES + MAX_RATIO * packed as u64
}

#[derive(Clone, Copy)]
pub(crate) enum Method {
    Zlib,
    Zstd,
}

/// Unpacks the stream at the start of `packed`. Gives its `size` bytes, and how much of `packed` it took.
pub(crate) fn inflate(what: &'static str, method: Method, packed: &[u8], size: u64) -> Result<(Vec<u8>, usize), Error> {
    if size > MAX_BYTES {
        return Err(Error::TooLarge { what, size, limit: MAX_BYTES });
    } else if size > allowance(packed.len()) {
        return Err(Error::Bomb { what, size });
    }
    let mut rest = packed;
    // The buffer grows with the real data, since a damaged header may claim any size.
    let mut bytes = Vec::new();
    match method {
        Method::Zlib => flate2::bufread::ZlibDecoder::new(&mut rest).take(size + 1).read_to_end(&mut bytes),
        Method::Zstd => ruzstd::decoding::StreamingDecoder::new(&mut rest)
            .map_err(|cause| Error::damaged(what, cause))?
            .take(size + 1)
            .read_to_end(&mut bytes),
    }
    .map_err(|cause| Error::damaged(what, cause))?;
    if bytes.len() as u64 != size {
        return Err(Error::damaged(what, format!("it does not unpack to the {size} bytes that it declares")));
    }
    Ok((bytes, packed.len() - rest.len()))
}
