//! The binary files, snapshots and captures: a signature, a version, and MessagePack maps in a zlib stream.
//!
//! Fields go by name, so a reader skips those that it does not know and defaults those that it misses.
//! A version changes only when that is not enough.

use std::fmt;
use std::io::{self, BufWriter, Read, Write};

use flate2::Compression;
use flate2::read::ZlibDecoder;
use flate2::write::ZlibEncoder;
use rmp_serde::decode::{Error, ReadRefReader};
use serde::Serialize;
use serde::de::{self, DeserializeOwned, DeserializeSeed, MapAccess, SeqAccess, Visitor};

use crate::{Capture, Snapshot};

/// Follows a format's own first bytes. As in PNG, the line endings show a transfer that treated the file as text.
const SIGNATURE_END: &[u8] = b"\r\n\x1a\n";
/// The most that a file may unpack to. All registers of eight full MI300X cards take about 1.3 GB.
pub const MAX_SNAPSHOT_BYTES: u64 = 2 << 30;
/// This much is parsed before the rest is unpacked.
const FIRST_BYTES: u64 = 250 << 20;
/// The most lists and records in a file, where ten other values count as one.
const MAX_RECORDS: u64 = 10_000_000;
const MAX_DEPTH: usize = 32;

const SNAPSHOT: Format = Format { name: "snapshot", mark: b"\x89wavetrap", version: 1 };
const CAPTURE: Format = Format { name: "capture", mark: b"\x89wavecapt", version: 1 };

/// Each has the name of the format, which is also that of the option that writes it.
#[derive(Debug, thiserror::Error)]
pub enum PackedError {
    #[error("this is not a wavetrap {0}; `--{0} FILE` writes one")]
    OtherFormat(&'static str),
    #[error("this {0} has version {1}, which this wavetrap does not read; update wavetrap")]
    UnknownVersion(&'static str, u32),
    #[error("the {0} is cut short or damaged ({1}); copy it again, as a binary file")]
    Damaged(&'static str, String),
    #[error("the {0} unpacks to more than the limit of 2 GiB; take a smaller one")]
    TooLarge(&'static str),
    #[error("the {0} unpacks to more than the memory that is left; raise `ulimit -v`, or take a smaller one")]
    NoMemory(&'static str),
}

impl Snapshot {
    /// Whether a file that starts so is meant to be a snapshot, whole or not.
    pub fn is_snapshot_file(start: &[u8]) -> bool {
        start.starts_with(SNAPSHOT.mark)
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        SNAPSHOT.write(out, self)
    }

    pub fn read(file: &[u8]) -> Result<Snapshot, PackedError> {
        SNAPSHOT.read(file)
    }
}

impl Capture {
    /// Whether a file that starts so is meant to be a capture, whole or not.
    pub fn is_capture_file(start: &[u8]) -> bool {
        start.starts_with(CAPTURE.mark)
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        CAPTURE.write(out, self)
    }

    /// What this gives is consistent: it has its code, and every range lies in its region.
    pub fn read(file: &[u8]) -> Result<Capture, PackedError> {
        let capture: Capture = CAPTURE.read(file)?;
        capture.contradiction().map_or(Ok(capture), |problem| Err(CAPTURE.damaged(problem)))
    }
}

struct Format {
    name: &'static str,
    mark: &'static [u8],
    version: u32,
}

impl Format {
    fn write(&self, out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
        out.write_all(&[self.mark, SIGNATURE_END, &self.version.to_le_bytes()].concat())?;
        let mut body = BufWriter::new(ZlibEncoder::new(out, Compression::fast()));
        rmp_serde::encode::write_named(&mut body, value).map_err(|error| match error {
            rmp_serde::encode::Error::InvalidValueWrite(cause) => io::Error::from(cause),
            other => io::Error::other(other),
        })?;
        body.into_inner().map_err(io::IntoInnerError::into_error)?.finish().map(drop)
    }

    fn read<T: DeserializeOwned>(&self, file: &[u8]) -> Result<T, PackedError> {
        let rest = file.strip_prefix(self.mark).ok_or(PackedError::OtherFormat(self.name))?;
        let header = rest.strip_prefix(SIGNATURE_END).and_then(<[u8]>::split_first_chunk);
        let (&version, packed) = header.ok_or_else(|| self.damaged("its header is broken"))?;
        if u32::from_le_bytes(version) != self.version {
            return Err(PackedError::UnknownVersion(self.name, u32::from_le_bytes(version)));
        }
        let mut stream = ZlibDecoder::new(packed);
        let mut body = Vec::new();
        let mut unpack_up_to = |most: u64, body: &mut Vec<u8>| {
            let unpacked = stream.by_ref().take(most - body.len() as u64).read_to_end(body);
            unpacked.map(|_| body.len() as u64 == most).map_err(|error| match error.kind() {
                io::ErrorKind::OutOfMemory => PackedError::NoMemory(self.name),
                _ => self.damaged(error),
            })
        };
        if unpack_up_to(FIRST_BYTES, &mut body)? {
            // Parse this much before unpacking more. A sound file only ends early here, and a bomb fails otherwise.
            match census(&body) {
                Ok(()) => return Err(self.damaged("there is more after its end")),
                Err(error @ (Error::Syntax(_) | Error::DepthLimitExceeded)) => return Err(self.damaged(error)),
                Err(_) if unpack_up_to(MAX_SNAPSHOT_BYTES + 1, &mut body)? => {
                    return Err(PackedError::TooLarge(self.name));
                }
                Err(_) => {}
            }
        }
        census(&body).and_then(|()| T::deserialize(&mut reader(&body))).map_err(|error| self.damaged(error))
    }

    fn damaged(&self, cause: impl fmt::Display) -> PackedError {
        PackedError::Damaged(self.name, cause.to_string())
    }
}

fn reader(body: &[u8]) -> rmp_serde::Deserializer<ReadRefReader<'_, [u8]>> {
    let mut reader = rmp_serde::Deserializer::from_read_ref(body);
    reader.set_max_depth(MAX_DEPTH);
    reader
}

fn census(body: &[u8]) -> Result<(), Error> {
    Census(&mut (MAX_RECORDS * Census::RECORD)).deserialize(&mut reader(body))
}

/// Counts a file's values against a budget before any is built: one byte can stand for a whole empty wave.
struct Census<'a>(&'a mut u64);

impl Census<'_> {
    const RECORD: u64 = 10;

    fn spend<E: de::Error>(&mut self, cost: u64) -> Result<(), E> {
        let rest = self.0.checked_sub(cost);
        *self.0 = rest.ok_or_else(|| E::custom(format_args!("it has more than {MAX_RECORDS} records")))?;
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Census<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! count_values {
    ($($method:ident($($kind:ty)?))*) => {
        $(fn $method<E: de::Error>(mut self $(, _: $kind)?) -> Result<(), E> {
            self.spend(1)
        })*
    };
}

impl<'de> Visitor<'de> for Census<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    count_values! {
        visit_unit() visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_f64(f64) visit_str(&str) visit_bytes(&[u8])
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        self.spend(Census::RECORD)?;
        while items.next_element_seed(Census(self.0))?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<(), A::Error> {
        self.spend(Census::RECORD)?;
        while entries.next_key::<de::IgnoredAny>()?.is_some() {
            entries.next_value_seed(Census(self.0))?;
        }
        Ok(())
    }
}
