//! One launch of a kernel: what an AQL packet says, and whether the target can run it.

use std::sync::Arc;

use wavetrap_model::Tensors;

use crate::cluster::Clusters;
use crate::kernel::Kernel;
use crate::memory::MemoryError;

const MAX_GROUP_ITEMS: u64 = 1024;
/// The limit of ROCm's runtimes.
const MAX_SCRATCH_BYTES: u32 = 256 << 10;
/// The two ids share one register.
const MAX_GFX12_GROUPS_ON_Y_AND_Z: u32 = 1 << 16;

#[derive(Clone)]
pub struct Dispatch {
    pub kernel: Arc<Kernel>,
    /// In work-items. Where it is no multiple of `group_size`, the last work-groups are partial.
    pub grid_size: [u32; 3],
    pub group_size: [u32; 3],
    /// For each work-group, static and dynamic together.
    pub lds_bytes: u32,
    /// For each work-item.
    pub scratch_bytes: u32,
    /// The addresses that the kernel may ask for.
    pub arguments: u64,
    pub packet: u64,
    pub queue: u64,
    /// The packet's number in its queue.
    pub id: u64,
    /// If it was launched from Python, on the host's own memory.
    pub tensors: Option<Arc<Tensors>>,
}

#[derive(Debug, thiserror::Error)]
pub enum DispatchError {
    #[error("a work-group of {0:?} has {n} work-items; use 1 to {MAX_GROUP_ITEMS}", n = items(.0))]
    GroupSize([u32; 3]),
    #[error("the launch needs {needed} bytes of LDS, and a work-group on {target} can have {most}; ask for less")]
    Lds { needed: u32, most: u32, target: &'static str },
    #[error("the launch needs {0} bytes of stack for each work-item, and the limit is {MAX_SCRATCH_BYTES}")]
    Scratch(u32),
    #[error("a grid of {0:?} work-items is too large to count; use a smaller one")]
    GridSize([u32; 3]),
    #[error("{0} counts at most {MAX_GFX12_GROUPS_ON_Y_AND_Z} work-groups on y and on z; put the long axis on x")]
    GridHeight(&'static str),
    #[error("the kernel has clusters of {size:?} work-groups, and {target} allows {most} work-groups in one")]
    ClusterSize { size: [u32; 3], most: u32, target: &'static str },
    #[error(
        "the kernel has clusters of {size:?} work-groups, and the grid has {groups:?}; use a multiple on each axis"
    )]
    PartialCluster { size: [u32; 3], groups: [u32; 3] },
    #[error(transparent)]
    Memory(#[from] MemoryError),
}

/// How many work-groups the target holds at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Residency {
    pub groups: u64,
    /// `waves`, `VGPRs` or `LDS`.
    pub limited_by: &'static str,
}

fn items(size: &[u32; 3]) -> u128 {
    size.iter().map(|&extent| u128::from(extent)).product()
}

impl Dispatch {
    /// The GPU that runs it, if the machine has several. Each has its own copy of the code.
    pub fn gpu(&self) -> Option<u8> {
        self.kernel.program.image.purpose.gpu
    }

    pub fn group_counts(&self) -> [u32; 3] {
        std::array::from_fn(|axis| self.grid_size[axis].div_ceil(self.group_size[axis].max(1)))
    }

    pub fn group_count(&self) -> u64 {
        items(&self.group_counts()).try_into().unwrap_or(u64::MAX)
    }

    /// If the kernel asks for them.
    pub fn clusters(&self) -> Option<Clusters> {
        let size = self.kernel.info().metadata.as_ref()?.cluster_size.filter(|size| items(size) > 1)?;
        Some(Clusters { size, counts: std::array::from_fn(|axis| self.group_counts()[axis] / size[axis]) })
    }

    pub fn lanes(&self) -> usize {
        self.kernel.descriptor().wave_size.lanes()
    }

    /// In a work-group that is not partial.
    pub fn waves_per_group(&self) -> usize {
        (items(&self.group_size) as usize).div_ceil(self.lanes())
    }

    pub fn validate(&self) -> Result<(), DispatchError> {
        let target = self.kernel.target();
        if !(1..=u128::from(MAX_GROUP_ITEMS)).contains(&items(&self.group_size)) {
            Err(DispatchError::GroupSize(self.group_size))
        } else if self.lds_bytes > target.max_lds_bytes() {
            Err(DispatchError::Lds { needed: self.lds_bytes, most: target.max_lds_bytes(), target: target.name() })
        } else if self.scratch_bytes > MAX_SCRATCH_BYTES {
            Err(DispatchError::Scratch(self.scratch_bytes))
        } else if items(&self.grid_size) >= 1 << 63 {
            Err(DispatchError::GridSize(self.grid_size))
        } else if target.has_group_ids_in_ttmps()
            && self.group_counts()[1..].iter().any(|&groups| groups > MAX_GFX12_GROUPS_ON_Y_AND_Z)
        {
            Err(DispatchError::GridHeight(target.name()))
        } else if let Some(clusters) = self.clusters() {
            let size = clusters.size;
            let most = target.max_cluster_groups();
            if items(&size) > most.into() {
                Err(DispatchError::ClusterSize { size, most, target: target.name() })
            } else if clusters.count() * u64::from(clusters.members()) != self.group_count() {
                Err(DispatchError::PartialCluster { size, groups: self.group_counts() })
            } else {
                Ok(())
            }
        } else {
            Ok(())
        }
    }

    /// On a typical product of the target. From gfx10 a unit here is a work-group processor.
    pub fn residency(&self) -> Residency {
        let target = self.kernel.target();
        let descriptor = self.kernel.descriptor();
        let slots = target.waves_per_simd();
        let (vgprs, _) = target.vgpr_file(descriptor.wave_size);
        let paired = 1 + u32::from(target.pairs_compute_units());
        let waves = self.waves_per_group().max(1) as u32;
        let limits = [
            (4 * slots / waves, "waves"),
            (4 * (vgprs / descriptor.vgpr_count) / waves, "VGPRs"),
            (paired * target.max_lds_bytes() / self.lds_bytes.max(1), "LDS"),
        ];
        let (each, limited_by) = limits.into_iter().min_by_key(|(groups, _)| *groups).unwrap_or(limits[0]);
        Residency { groups: u64::from(each.max(1) * (target.compute_units() / paired).max(1)), limited_by }
    }
}
