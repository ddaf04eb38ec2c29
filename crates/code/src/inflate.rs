//! Decompression, for offload bundles and debug sections.

use std::io::Read;

use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};
use wavetrap_files::Packed;

use crate::Error;

/// The most that one bundle or section may unpack to.
pub(crate) const MAX_BYTES: u64 = 4 << 30;

/// Takes `size` from the allowance that all streams of a file share. One that is too large by itself fails later.
pub(crate) fn charge(what: &'static str, allowance: &mut u64, size: u64) -> Result<(), Error> {
    if size <= MAX_BYTES {
        *allowance = allowance.checked_sub(size).ok_or(Error::Bomb { what, size })?;
    }
    Ok(())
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
    } else if size > Packed::Code.allowance(packed.len() as u64) {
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

/// Unpacks at least the first `size` bytes of a stream, or all of a shorter one, and reads little more than that.
pub(crate) fn inflate_start(method: Method, packed: &[u8], size: usize) -> Option<Vec<u8>> {
    match method {
        Method::Zlib => {
            let mut bytes = Vec::new();
            flate2::bufread::ZlibDecoder::new(packed).take(size as u64).read_to_end(&mut bytes).ok()?;
            Some(bytes)
        }
        Method::Zstd => zstd_start(packed, size),
    }
}

/// The decoder holds back a whole window, which is 128 MiB in clang's bundles, until it has seen the last block. So it
/// is told that an early block is the last.
fn zstd_start(mut packed: &[u8], size: usize) -> Option<Vec<u8>> {
    /// In the first byte of a block's header.
    const IS_LAST: u8 = 1;
    let mut decoder = FrameDecoder::new();
    decoder.init(&mut packed).ok()?;
    let has_ended = decoder.decode_blocks(&mut packed, BlockDecodingStrategy::UptoBytes(size)).ok()?;
    if !has_ended {
        let (first, rest) = packed.split_first()?;
        let marked = [first | IS_LAST];
        decoder.decode_blocks(marked.chain(rest), BlockDecodingStrategy::All).ok()?;
    }
    decoder.collect()
}
