//! The guard against compression bombs.

use std::io::{self, Read};

use flate2::read::MultiGzDecoder;

const MAX_RATIO: u64 = 250;

/// What a compressed stream holds.
#[derive(Clone, Copy)]
pub enum Packed {
    /// A log, a dump or a waveform.
    Text,
    /// A code object or a part of one. An array in it that is mostly zeros packs to nearly nothing.
    Code,
}

impl Packed {
    /// The most that may come out of `packed_bytes`.
    pub fn allowance(self, packed_bytes: u64) -> u64 {
        let free_bytes = match self {
            Packed::Text => 16 << 20,
            Packed::Code => 256 << 20,
        };
        free_bytes + MAX_RATIO * packed_bytes
    }
}

/// Unpacks gzip. Fails with [`io::ErrorKind::FileTooLarge`] as soon as more has come out than its allowance.
pub struct Gunzip<R> {
    /// The limit is never reached. It counts down the bytes that have been read.
    decoder: MultiGzDecoder<io::Take<R>>,
    unpacked_bytes: u64,
    advice: &'static str,
}

impl<R: Read> Gunzip<R> {
    /// `advice` says how to get round the limit.
    pub fn new(packed: R, advice: &'static str) -> Gunzip<R> {
        Gunzip { decoder: MultiGzDecoder::new(packed.take(u64::MAX)), unpacked_bytes: 0, advice }
    }
}

impl<R: Read> Read for Gunzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let packed_bytes = u64::MAX - self.decoder.get_ref().limit();
        if self.unpacked_bytes > Packed::Text.allowance(packed_bytes) {
            let problem = format!("it unpacks to over {MAX_RATIO} times its size; if that is right, {}", self.advice);
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, problem));
        }
        self.decoder.read(buffer).inspect(|&count| self.unpacked_bytes += count as u64)
    }
}
