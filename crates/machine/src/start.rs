//! The state in which work-groups and waves begin, as the AMDHSA ABI lays it down.
//!
//! Registers and LDS that a card leaves as it finds them are zero here, so that a result does not depend on
//! which worker ran what before. Only vector registers that nothing will read may stay as they are.

use wavetrap_isa::{Sreg, Swizzle};
use wavetrap_semantics::places::{SHARED_PRIVATE_MEMORY, hidden};

use crate::chunk::Chunk;
use crate::cluster::Clusters;
use crate::dispatch::Dispatch;
use crate::group::{Barrier, Group};
use crate::hardware_registers::initial_mode;
use crate::memory::Memory;
use crate::named_barriers::{Membership, NamedBarrier};
use crate::wave::{Announced, Polls, Wave, WaveId, WaveState};

/// LDS is allocated in blocks, and a card lets a kernel use all of the last one.
const LDS_BLOCK: u32 = 512;
const TTMP7: usize = Sreg::TTMP.0 as usize + 7;

/// All that is the same for every wave of a dispatch, worked out once.
pub(crate) struct Starter {
    scalars: [u32; 128],
    scratch_descriptor_at: Option<usize>,
    flat_scratch_at: Option<usize>,
    group_id_at: [usize; 3],
    group_info_at: Option<usize>,
    has_ids_in_ttmps: bool,
    pub clusters: Option<Clusters>,
    named_barriers: usize,
    mode: u32,
    entry: u64,
    lds_bytes: usize,
    group_counts: [u32; 3],
    /// The first VGPRs of each wave, for groups of `ids_size`.
    item_ids: Vec<Chunk>,
    ids_size: [u32; 3],
    id_chunks: usize,
}

impl Starter {
    pub fn new(dispatch: &Dispatch, memory: &Memory, exact_bounds: bool) -> Starter {
        let target = dispatch.kernel.target();
        let descriptor = dispatch.kernel.descriptor();
        let user = descriptor.user_sgprs;
        let mut words: Vec<u32> = Vec::new();
        let mut add = |enabled: bool, values: &[u32]| {
            enabled.then(|| {
                words.extend(values);
                words.len() - values.len()
            })
        };
        let pair = |value: u64| [value as u32, (value >> 32) as u32];
        let scratch_descriptor_at = add(user.private_segment_buffer, &scratch_descriptor(dispatch));
        add(user.dispatch_pointer, &pair(dispatch.packet));
        add(user.queue_pointer, &pair(dispatch.queue));
        add(user.kernarg_pointer, &pair(dispatch.arguments));
        add(user.dispatch_id, &pair(dispatch.id));
        // gfx8 gets an offset and a size; later targets get the address.
        let flat_scratch_at = add(user.flat_scratch_init, &[0, dispatch.scratch_bytes]);
        add(user.private_segment_size, &[dispatch.scratch_bytes.next_multiple_of(4)]);
        for index in 0..descriptor.preload_dwords {
            let mut word = [0; 4];
            let offset = 4 * (descriptor.preload_offset_dwords + index);
            memory.read(dispatch.arguments.wrapping_add(offset.into()), &mut word);
            add(true, &[u32::from_le_bytes(word)]);
        }
        words.resize(descriptor.user_sgpr_count as usize, 0);
        let mut scalars = [0; 128];
        scalars[..words.len()].copy_from_slice(&words);

        let mut system = words.len()..;
        let group_id_at = descriptor.system_sgprs.group_id.map(|enabled| enabled.then(|| system.next()).flatten());
        let lds_bytes = if exact_bounds { dispatch.lds_bytes } else { dispatch.lds_bytes.next_multiple_of(LDS_BLOCK) };
        let id_rows = if target.has_packed_item_ids() { 1 } else { descriptor.item_id_count as usize };
        Starter {
            scalars,
            scratch_descriptor_at,
            flat_scratch_at: flat_scratch_at.filter(|_| target.has_flat_scratch_address()),
            group_id_at: group_id_at.map(|at| at.unwrap_or(hidden::SINK.into())),
            group_info_at: descriptor.system_sgprs.group_info.then_some(system.start),
            has_ids_in_ttmps: target.has_group_ids_in_ttmps(),
            clusters: dispatch.clusters(),
            named_barriers: descriptor.named_barriers as usize,
            mode: initial_mode(descriptor, target),
            entry: dispatch.kernel.entry(),
            lds_bytes: lds_bytes as usize,
            group_counts: dispatch.group_counts(),
            item_ids: Vec::new(),
            ids_size: [0; 3],
            id_chunks: id_rows * dispatch.lanes() / 32,
        }
    }

    /// Makes `group` the dispatch's group number `index`. Waves that a partial group does not need stay ended.
    /// Whole waves need only `rows_read` of their vector registers set.
    pub fn start(&mut self, dispatch: &Dispatch, index: u64, group: &mut Group, waves: &mut [Wave], rows_read: u16) {
        let [columns, rows, _] = self.group_counts.map(u64::from);
        group.index = index;
        group.id = if index < columns {
            [index as u32, 0, 0]
        } else {
            [index % columns, index / columns % rows, index / columns / rows].map(|id| id as u32)
        };
        let size_along = |axis: usize| {
            let whole = dispatch.group_size[axis];
            whole.min(dispatch.grid_size[axis] - group.id[axis] * whole)
        };
        let size = [size_along(0), size_along(1), size_along(2)];
        group.size = size;
        let items = size.iter().product::<u32>();
        let lanes = waves[0].lanes() as u32;
        group.wave_count = items.div_ceil(lanes);
        group.barrier = Barrier { live: group.wave_count, ..Barrier::default() };
        group.named_barriers.clear();
        if group.wave_count > 1 {
            group.named_barriers.resize(self.named_barriers, NamedBarrier::default());
        }
        group.lds.clear();
        group.lds.resize(self.lds_bytes, 0);
        if (0..3).any(|axis| self.ids_size[axis] != size[axis]) {
            self.lay_out_item_ids(dispatch, size);
        }
        let rows = if items.is_multiple_of(lanes) { waves[0].file.rows.min(rows_read) } else { waves[0].file.rows };
        let chunks = (usize::from(rows) * waves[0].halves()).max(self.id_chunks);
        for (wave, number) in waves.iter_mut().zip(0..group.wave_count) {
            wave.id = WaveId { group: index, index: number };
            wave.launched = u64::MAX >> (64 - (items - number * lanes).min(lanes));
            wave.state = WaveState::Ready;
            wave.pc = self.entry;
            wave.bookmark = 0;
            wave.mode = self.mode;
            wave.awaited_barrier = 0;
            wave.announced = Announced::Nothing;
            wave.polls = Polls::default();
            wave.grid_barrier_round = None;
            wave.membership = Membership::default();
            wave.is_waiting = false;
            wave.waiting_for = 0;
            wave.is_mid_block = false;
            wave.last_jump = None;
            wave.calls.clear();
            self.set_scalars(wave, group);
            let (ids, rest) = wave.vectors[..chunks].split_at_mut(self.id_chunks);
            ids.copy_from_slice(&self.item_ids[number as usize * self.id_chunks..][..self.id_chunks]);
            if !rest.is_empty() {
                Chunk::words_mut(rest).fill(0);
            }
        }
    }

    fn set_scalars(&self, wave: &mut Wave, group: &Group) {
        wave.scalars[..128].copy_from_slice(&self.scalars);
        wave.set_scc(false);
        wave.set_mask(Sreg::EXEC.0, wave.launched);
        for (at, id) in self.group_id_at.into_iter().zip(group.id) {
            wave.scalars[at] = id;
        }
        // Each wave has its own scratch base, so its offset, the last system SGPR, stays zero.
        if let Some(base) = wave.scratch.as_ref().map(|scratch| scratch.address) {
            if let Some(at) = self.scratch_descriptor_at {
                wave.scalars[at] = base as u32;
                wave.scalars[at + 1] |= (base >> 32) as u32;
            }
            if let Some(at) = self.flat_scratch_at {
                wave.set_scalar_pair(at as u8, base);
            }
        }
        if let Some(at) = self.group_info_at {
            wave.scalars[at] = u32::from(wave.id.index == 0) << 31 | wave.id.index << 20 | group.wave_count;
        }
        if self.has_ids_in_ttmps {
            let ([x, y, z], within) = self.clusters.map_or((group.id, [0; 3]), |clusters| clusters.place_of(group.id));
            wave.scalars[TTMP7 - 1] = self.clusters.map_or(0, |clusters| clusters.description(within));
            wave.scalars[usize::from(hidden::IN_CLUSTER)] = self.clusters.is_some().into();
            wave.scalars[usize::from(hidden::FLAT_SCRATCH) + 1] = SHARED_PRIVATE_MEMORY | wave.id.index;
            wave.scalars[TTMP7..][..3].copy_from_slice(&[z << 16 | y & 0xffff, 1 << 30 | wave.id.index << 25, x]);
        }
    }

    fn lay_out_item_ids(&mut self, dispatch: &Dispatch, size: [u32; 3]) {
        let lanes = dispatch.lanes();
        let kernel = &dispatch.kernel;
        self.ids_size = size;
        self.item_ids = vec![Chunk::ZERO; dispatch.waves_per_group() * self.id_chunks];
        for item in 0..size.iter().product::<u32>() {
            let wave = item as usize / lanes;
            let lane = item as usize % lanes;
            let words = Chunk::words_mut(&mut self.item_ids[wave * self.id_chunks..][..self.id_chunks]);
            let ids = [item % size[0], item / size[0] % size[1], item / size[0] / size[1]];
            for (axis, id) in ids.into_iter().enumerate().take(kernel.descriptor().item_id_count as usize) {
                if kernel.target().has_packed_item_ids() {
                    words[lane] |= id << (10 * axis);
                } else {
                    words[axis * lanes + lane] = id;
                }
            }
        }
    }
}

/// A buffer with no base yet that interleaves the lanes by dword.
fn scratch_descriptor(dispatch: &Dispatch) -> [u32; 4] {
    let swizzle = dispatch.kernel.target().buffer_swizzle();
    let swizzled = if swizzle == Swizzle::TwoBits { 1 << 30 } else { 1 << 31 };
    let index_stride = if dispatch.lanes() == 64 { 3 } else { 2 };
    let adds_lane = 1 << 23;
    let dword_elements = 1 << 19;
    let element_size = if swizzle == Swizzle::InFormat { dword_elements } else { 0 };
    [0, swizzled, u32::MAX, adds_lane | index_stride << 21 | element_size]
}
