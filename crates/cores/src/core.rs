//! Opens core files, and puts each GPU core together with its host core.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use wavetrap_files::{Content, start_of};
use wavetrap_model::{CodeBytes, Snapshot};

use crate::elf::{self, CoreFile};
use crate::error::Error;
use crate::memory::Memory;
use crate::{code, read};

/// Files are mapped, and only the pages that matter are read.
const MOST_FILE_BYTES: u64 = 16 << 40;
/// Of global memory that goes into a snapshot.
const MOST_KEPT_BYTES: u64 = 256 << 20;

/// One process.
pub struct Core {
    memory: Memory,
}

pub fn is_core_file(path: &Path) -> bool {
    elf::is_core(&start_of(path))
}

fn open_file(path: &Path) -> Result<Arc<CoreFile>, Error> {
    let content = Content::up_to(MOST_FILE_BYTES, path).map_err(|cause| Error::Io { path: path.into(), cause })?;
    Ok(Arc::new(CoreFile::parse(path, content)?))
}

/// The other half of a core, under the names that ROCm and Linux give the two.
fn neighbours(path: &Path) -> Vec<Arc<CoreFile>> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let bare = name.strip_suffix(".gpu").unwrap_or(&name);
    let names = match bare.strip_prefix("gpu") {
        Some(rest) => [bare.into(), rest.into(), "core".into()],
        None => [bare.into(), format!("gpu{bare}"), format!("{bare}.gpu")],
    };
    let paths = names.into_iter().map(|name: String| path.with_file_name(OsString::from(name)));
    paths.filter(|other| other != path && is_core_file(other)).filter_map(|other| open_file(&other).ok()).collect()
}

/// The runtime's record of code objects is in the host's memory, at an address that the GPU's note gives.
fn are_halves(gpu: &Arc<CoreFile>, host: &Arc<CoreFile>) -> bool {
    let has_record = |record| code::debug_version(&Memory::new(vec![host.clone()]), record).is_some();
    gpu.note.as_ref().is_some_and(|note| has_record(note.debug_record))
}

impl Core {
    /// Gives a core for each GPU core among the files. A half that is not given is looked for beside the other.
    pub fn open(paths: &[PathBuf]) -> Result<Vec<Core>, Error> {
        let files = paths.iter().map(|path| open_file(path)).collect::<Result<Vec<_>, _>>()?;
        let (mut gpus, hosts): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| file.note.is_some());
        for host in &hosts {
            if !gpus.iter().any(|gpu| are_halves(gpu, host)) {
                let found = neighbours(&host.path).into_iter().find(|gpu| are_halves(gpu, host));
                gpus.push(found.ok_or_else(|| Error::HostAlone(host.path.clone()))?);
            }
        }
        let whole = |gpu: Arc<CoreFile>| {
            let is_its_host = |host: &Arc<CoreFile>| host.note.is_none() && are_halves(&gpu, host);
            let beside = || neighbours(&gpu.path).into_iter().filter(|_| !are_halves(&gpu, &gpu)).find(is_its_host);
            let host = hosts.iter().find(|host| is_its_host(host)).cloned().or_else(beside);
            Core { memory: Memory::new([gpu].into_iter().chain(host).collect()) }
        };
        Ok(gpus.into_iter().map(whole).collect())
    }

    /// Of one file that is in memory already.
    pub fn of_bytes(bytes: Vec<u8>) -> Result<Core, Error> {
        let file = CoreFile::parse(Path::new("core"), Content::Read(bytes))?;
        match file.note {
            Some(_) => Ok(Core { memory: Memory::new(vec![Arc::new(file)]) }),
            None => Err(Error::HostAlone(file.path)),
        }
    }

    pub fn name(&self) -> String {
        self.memory.files[0].path.display().to_string()
    }

    /// It has no global memory but the kernels' arguments, and the waves' private memory only on request.
    pub fn snapshot(&self, with_private_memory: bool) -> Snapshot {
        let note = self.memory.files[0].note.as_ref().expect("the first file is the GPU's");
        read::snapshot(&self.memory, note, with_private_memory)
    }

    pub fn read(&self, address: u64, out: &mut [u8]) -> Option<()> {
        self.memory.read(address, out.len()).map(|bytes| out.copy_from_slice(&bytes))
    }

    /// Copies into the snapshot the mappings that its kernels' arguments point into, the smallest first.
    pub fn keep_memory(&self, snapshot: &mut Snapshot) {
        let segments = snapshot.dispatch_arguments.iter().filter_map(|arguments| arguments.segment.as_ref());
        let words = segments.flat_map(|segment| segment.bytes.as_chunks().0).map(|&word| u64::from_le_bytes(word));
        let words: std::collections::BTreeSet<u64> = words.collect();
        let mut wanted = self.memory.mappings();
        wanted.retain(|mapping| words.range(mapping.address.0..mapping.address.0 + mapping.size).next().is_some());
        wanted.sort_by_key(|mapping| mapping.size);
        let mut left = MOST_KEPT_BYTES;
        for mapping in wanted {
            let Some(rest) = left.checked_sub(mapping.size) else { break };
            left = rest;
            let bytes = self.memory.read(mapping.address.0, mapping.size as usize);
            snapshot.memory.extend(bytes.map(|bytes| CodeBytes {
                address: mapping.address,
                bytes: bytes.into(),
                ..CodeBytes::default()
            }));
        }
    }
}
