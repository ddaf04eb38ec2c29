//! Finds code objects in a file.
//!
//! Toolchains wrap device code in many ways: clang's bundles in `.hip_fatbin`, LLVM's offload binaries in
//! `.llvm.offloading`, GCC's plain arrays in `.rodata`, and archives of any of those. In all of them the code is either
//! a whole ELF file or part of a bundle. So we search for those signatures and skip over what we find, and need not
//! understand the host's format. Damage in one place then costs only the object that is there. A kpack archive is the
//! exception: only its table tells where its objects are.

mod bundle;
mod cursor;
mod host;
pub mod kpack;
mod targets;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use memchr::memmem;
use wavetrap_isa::{Target, TargetId};

pub use targets::target_ids;

use wavetrap_files::Packed;

use crate::elf::{self, Elf, metadata};
use crate::inflate::{Method, charge, inflate};
use crate::{CodeObject, Error, Kernel, kernel};

/// The search looks this far at a time, so that it never touches the pages of an object that it will skip.
const WINDOW: usize = 4096;

/// A code object that has been located, but not yet parsed or copied.
#[derive(Clone)]
pub struct Image<'a> {
    /// `None` for a processor that we do not know.
    pub target: Option<Target>,
    /// The processor with its features, such as `gfx90a:xnack-`.
    pub target_id: String,
    /// Where in the file the object starts, or the compressed bundle that holds it.
    pub offset: usize,
    bytes: Bytes<'a>,
}

#[derive(Clone)]
enum Bytes<'a> {
    InFile(&'a [u8]),
    Unpacked(Arc<Vec<u8>>, Range<usize>),
}

impl Bytes<'_> {
    fn get(&self) -> &[u8] {
        match self {
            Bytes::InFile(bytes) => bytes,
            Bytes::Unpacked(bundle, range) => &bundle[range.clone()],
        }
    }
}

impl<'a> Image<'a> {
    fn new(bytes: Bytes<'a>, offset: usize) -> Result<Self, Error> {
        let identity = elf::identify(bytes.get())?;
        let target_id = match identity.target {
            Some(target) => format!("{target}{}", identity.features),
            None => metadata::declared_target(bytes.get()).unwrap_or_else(|| identity.machine_name()),
        };
        Ok(Image { target: identity.target, target_id, offset, bytes })
    }

    /// `None` for a processor that we do not know.
    pub fn id(&self) -> Option<TargetId> {
        let target = self.target?;
        Some(self.target_id.parse().unwrap_or(target.into()))
    }

    pub fn bytes(&self) -> &[u8] {
        self.bytes.get()
    }

    pub fn parse(&self) -> Result<CodeObject, Error> {
        CodeObject::parse(self.bytes())
    }

    /// The kernels alone, without a copy of the code.
    pub fn kernels(&self) -> Result<Vec<Kernel>, Error> {
        let elf = Elf::parse(self.bytes())?;
        kernel::read_all(&elf, &elf.symbols()?, metadata::read(&elf)?.kernels)
    }
}

/// Lists the code objects in `file`, in file order. A damaged one is an `Err`, and the list goes on after it.
pub fn find_images(file: &[u8]) -> Images<'_> {
    let mut images = Images {
        file,
        position: 0,
        found: VecDeque::new(),
        listed: VecDeque::new(),
        allowance: Packed::Code.allowance(file.len() as u64),
    };
    if kpack::is_archive(file) {
        images.position = file.len();
        match kpack::Archive::parse(file).and_then(|archive| archive.entries()) {
            Ok(entries) => images.listed = entries.into(),
            Err(error) => images.found.push_back(Err(error)),
        }
    }
    images
}

/// Compressed bundles are unpacked one at a time, as the iteration reaches them.
pub struct Images<'a> {
    file: &'a [u8],
    position: usize,
    found: VecDeque<Result<Image<'a>, Error>>,
    /// The objects of an archive that are still to come.
    listed: VecDeque<kpack::Entry<'a>>,
    /// How many more bytes its compressed bundles may unpack to.
    allowance: u64,
}

#[derive(Clone, Copy)]
enum Signature {
    Elf,
    Bundle,
    CompressedBundle,
}

const SIGNATURES: [(Signature, &[u8]); 3] = [
    (Signature::Elf, b"\x7fELF\x02\x01"),
    (Signature::Bundle, bundle::MAGIC),
    (Signature::CompressedBundle, bundle::COMPRESSED_MAGIC),
];

impl<'a> Iterator for Images<'a> {
    type Item = Result<Image<'a>, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Some(entry) = self.listed.pop_front() {
            return Some(self.unpack(&entry));
        }
        while self.found.is_empty() {
            let (start, signature) = self.next_signature()?;
            let taken = match signature {
                Signature::Elf => self.take_elf(start),
                Signature::Bundle => self.take_bundle(start),
                Signature::CompressedBundle => self.take_compressed_bundle(start),
            };
            let length = taken.unwrap_or_else(|error| {
                self.found.push_back(Err(error));
                0
            });
            self.position = start + length.max(1);
        }
        self.found.pop_front()
    }
}

impl<'a> Images<'a> {
    fn unpack(&mut self, entry: &kpack::Entry<'a>) -> Result<Image<'a>, Error> {
        let Some(size) = entry.unpacked_size else { return Image::new(Bytes::InFile(entry.stored), entry.offset) };
        charge(kpack::WHAT, &mut self.allowance, size)?;
        let (unpacked, _) = inflate(kpack::WHAT, Method::Zstd, entry.stored, size)?;
        let whole = 0..unpacked.len();
        Image::new(Bytes::Unpacked(Arc::new(unpacked), whole), entry.offset)
    }
}

/// Each `take_` function queues what it finds at `start` and gives the length to skip: 0 if the signature was chance.
impl<'a> Images<'a> {
    fn next_signature(&mut self) -> Option<(usize, Signature)> {
        while self.position < self.file.len() {
            let rest = &self.file[self.position..];
            let hits = SIGNATURES.iter().filter_map(|&(signature, magic)| {
                let window = &rest[..rest.len().min(WINDOW + magic.len() - 1)];
                Some((self.position + memmem::find(window, magic)?, signature))
            });
            if let Some(first) = hits.min_by_key(|&(start, _)| start) {
                return Some(first);
            }
            self.position += WINDOW;
        }
        None
    }

    fn take_elf(&mut self, start: usize) -> Result<usize, Error> {
        let rest = &self.file[start..];
        if !elf::is_amdgpu(rest) {
            return Ok(0);
        }
        let length = elf::extent(rest)?;
        self.found.push_back(Image::new(Bytes::InFile(&rest[..length]), start));
        Ok(length)
    }

    fn take_bundle(&mut self, start: usize) -> Result<usize, Error> {
        let rest = &self.file[start..];
        // Runtimes and compilers carry the signature as a plain string.
        if start > 0 && !bundle::is_plausible(rest) {
            return Ok(0);
        }
        let entries = bundle::device_entries(rest)?;
        let mut end = 0;
        for entry in entries {
            self.found.push_back(entry.and_then(|range| {
                // A damaged size must not make the search skip the bundles that follow.
                let length = elf::extent(&rest[range.clone()]);
                end = end.max(range.start + length.as_ref().map_or(1, |&length| length));
                Image::new(Bytes::InFile(&rest[range.start..][..length?]), start + range.start)
            }));
        }
        Ok(end)
    }

    fn take_compressed_bundle(&mut self, start: usize) -> Result<usize, Error> {
        let rest = &self.file[start..];
        if start > 0 && !bundle::is_plausibly_compressed(rest) {
            return Ok(0);
        }
        let (unpacked, length) = bundle::decompress(rest, &mut self.allowance)?;
        let unpacked = Arc::new(unpacked);
        for entry in bundle::device_entries(&unpacked)? {
            self.found.push_back(entry.and_then(|range| {
                let length = elf::extent(&unpacked[range.clone()])?;
                Image::new(Bytes::Unpacked(unpacked.clone(), range.start..range.start + length), start)
            }));
        }
        Ok(length)
    }
}
