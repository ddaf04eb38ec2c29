//! One dispatch as it was about to start, with all the memory that it can reach.

use serde::{Deserialize, Serialize};

use crate::{Address, CodeObject, HostStack, Tensors};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Capture {
    /// Mangled. Its code is that of the first region.
    pub kernel: String,
    /// The chip with its settings, such as `gfx906:sramecc-:xnack-`. Empty in the first captures that were made.
    pub target_id: String,
    /// In work-items.
    pub grid_size: [u32; 3],
    pub group_size: [u32; 3],
    pub dimensions: u16,
    /// For each work-group, beyond the kernel's own.
    pub dynamic_lds_bytes: u32,
    /// For each work-item, beyond the kernel's own.
    pub dynamic_stack_bytes: u32,
    /// The hidden ones that point to the runtime's queue and buffers are zero.
    #[serde(with = "serde_bytes")]
    pub arguments: Vec<u8>,
    pub regions: Vec<CapturedRegion>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tensors: Option<Tensors>,
}

/// An allocation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CapturedRegion {
    pub address: Address,
    pub size: u64,
    pub kind: RegionKind,
    pub name: Option<String>,
    /// The kernel's argument that points into it.
    pub argument: Option<u32>,
    pub read_only_bytes: u64,
    pub is_freed: bool,
    /// The rest is zeros.
    pub content: Vec<Piece>,
    /// From which offset to which nothing had written it.
    pub unwritten: Vec<[u64; 2]>,
    /// What is loaded there.
    pub code: Option<CodeObject>,
    pub host_stacks: Vec<HostStack>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RegionKind {
    #[default]
    Device,
    HostVisible,
    Runtime,
    Code,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Piece {
    pub offset: u64,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

impl Capture {
    /// The code object that has the kernel.
    pub fn code(&self) -> Option<&CodeObject> {
        self.regions.first()?.code.as_ref()
    }

    pub(crate) fn contradiction(&self) -> Option<&'static str> {
        if self.code().is_none() {
            Some("it has no code")
        } else if !self.regions.iter().all(CapturedRegion::is_consistent) {
            Some("a range lies outside its allocation")
        } else {
            None
        }
    }
}

impl CapturedRegion {
    fn is_consistent(&self) -> bool {
        let bounds = self.unwritten.as_flattened().iter().chain([&self.size]);
        let fits = |piece: &Piece| piece.offset.saturating_add(piece.bytes.len() as u64) <= self.size;
        bounds.is_sorted() && self.content.iter().all(fits) && self.read_only_bytes <= self.size
    }
}
