//! The snapshot file: a signature, a version, and the [`Snapshot`] as MessagePack maps in a zlib stream.
//!
//! Fields go by name, so a reader skips those that it does not know and defaults those that it misses.
//! The version changes only when that is not enough.

use std::fmt;
use std::io::{self, BufWriter, Read, Write};

use flate2::Compression;
use flate2::read::ZlibDecoder;
use flate2::write::ZlibEncoder;
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};

use crate::Snapshot;

/// As in PNG, the first byte and the line endings show a transfer that treated the file as text.
const SIGNATURE: &[u8] = b"\x89wavetrap\r\n\x1a\n";
pub const SNAPSHOT_VERSION: u32 = 1;
/// The most that a snapshot may unpack to. All registers of eight full MI300X cards take about 1.3 GB.
pub const MAX_SNAPSHOT_BYTES: u64 = 2 << 30;
/// The most lists and records in a snapshot, where ten other values count as one.
const MAX_RECORDS: u64 = 10_000_000;
const MAX_DEPTH: usize = 32;

#[derive(Debug, thiserror::Error)]
pub enum SnapshotError {
    #[error("this is not a wavetrap snapshot; `--snapshot FILE` writes one")]
    NotASnapshot,
    #[error("this snapshot has version {0}, and this wavetrap reads version {SNAPSHOT_VERSION}; update wavetrap")]
    UnknownVersion(u32),
    #[error("the snapshot is cut short or damaged ({0}); copy it again, as a binary file")]
    Damaged(String),
    #[error("the snapshot unpacks to more than the limit of 2 GiB; take it again without vector registers")]
    TooLarge,
}

impl Snapshot {
    /// Whether a file that starts so is meant to be a snapshot, whole or not.
    pub fn is_snapshot_file(start: &[u8]) -> bool {
        start.starts_with(&SIGNATURE[..9])
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(SIGNATURE)?;
        out.write_all(&SNAPSHOT_VERSION.to_le_bytes())?;
        let mut body = BufWriter::new(ZlibEncoder::new(out, Compression::fast()));
        rmp_serde::encode::write_named(&mut body, self).map_err(|error| match error {
            rmp_serde::encode::Error::InvalidValueWrite(cause) => io::Error::from(cause),
            other => io::Error::other(other),
        })?;
        body.into_inner().map_err(io::IntoInnerError::into_error)?.finish().map(drop)
    }

    pub fn read(file: &[u8]) -> Result<Snapshot, SnapshotError> {
        if !Snapshot::is_snapshot_file(file) {
            return Err(SnapshotError::NotASnapshot);
        }
        let header = file.strip_prefix(SIGNATURE).and_then(<[u8]>::split_first_chunk);
        let (&version, packed) = header.ok_or_else(|| damaged("its header is broken"))?;
        match u32::from_le_bytes(version) {
            SNAPSHOT_VERSION => {}
            other => return Err(SnapshotError::UnknownVersion(other)),
        }
        let mut body = Vec::new();
        ZlibDecoder::new(packed).take(MAX_SNAPSHOT_BYTES + 1).read_to_end(&mut body).map_err(damaged)?;
        if body.len() as u64 > MAX_SNAPSHOT_BYTES {
            return Err(SnapshotError::TooLarge);
        }
        let reader = || {
            let mut reader = rmp_serde::Deserializer::from_read_ref(&body);
            reader.set_max_depth(MAX_DEPTH);
            reader
        };
        Census(&mut (MAX_RECORDS * Census::RECORD)).deserialize(&mut reader()).map_err(damaged)?;
        Snapshot::deserialize(&mut reader()).map_err(damaged)
    }
}

fn damaged(cause: impl fmt::Display) -> SnapshotError {
    SnapshotError::Damaged(cause.to_string())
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
