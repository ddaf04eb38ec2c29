//! Host code for a run.
//!
//! A segment becomes: a prelude on the scalar unit, with the scalar guards; a loop for the other guards; the offer;
//! a loop that computes the vector registers; the stores; and the scalar results. A [`Selector`] chooses the instructions, with
//! `scalar`, `vector` and `memory` for the three kinds of node.

mod allocate;
mod assembler;
mod codes;
mod constants;
mod listing;
mod memo;
mod memory;
mod offer;
mod scalar;
mod vector;

use std::mem::offset_of;

use assembler::Assembler;
use codes::Level;
use constants::Constants;
use iced_x86::{Code, Register};
use listing::{Address, CONSTANTS, Class, Departure, Entry, FRAME, LANE, Listing, MASK_BYTE, SCALARS, Target, VECTORS};
use listing::{Operand, View, Virtual, signed, word};
use rustc_hash::FxHashMap;
use wavetrap_machine::Chunk;

use crate::code::Frame;
use crate::graph::{Graph, Id, Op, Table};
use crate::image::{Image, Link, Needs};
use crate::pattern::Pattern;
use crate::request::{Assumption, Request, Successor};
use crate::segment::{Guard, Segment};
use crate::trace::trace;

/// A run with fewer instructions that do anything gains less than the call costs, unless it leads to another.
const FEWEST_INSTRUCTIONS: usize = 2;

struct Selector<'a> {
    request: &'a Request<'a>,
    graph: &'a Graph,
    patterns: &'a [Pattern],
    segment: &'a Segment,
    level: Level,
    constants: &'a mut Constants,
    needs: &'a mut Needs,
    listing: Listing,
    scalars: FxHashMap<Id, Virtual>,
    /// Scalars that loops read, and the words of masks, in memory.
    stored_scalars: FxHashMap<([Id; 2], usize), Address>,
    /// Where the main loop collects the mask of a flag.
    masks: FxHashMap<Id, Address>,
    /// In the current loop. Only a double has a second register of its own.
    vectors: FxHashMap<Id, [Virtual; 2]>,
    /// In the current loop, the registers as the segment found them.
    rows: FxHashMap<u16, Virtual>,
    /// In the current loop, by region and by the table of its strips.
    strip_pointers: FxHashMap<(usize, i32), Virtual>,
    /// In the current loop, the even and the odd words of wide loads.
    unzipped: FxHashMap<usize, [[Virtual; 2]; 2]>,
    loads: Vec<memory::LoadForm>,
    /// By line.
    extents: FxHashMap<usize, Address>,
}

/// Has the encoder build its tables, which the first run of a process would otherwise wait for.
pub fn prepare() {
    Assembler::new();
}

/// `None` if the first lines are not worth compiling, or the host cannot run compiled code.
pub(crate) fn compile(request: &Request) -> Option<Image> {
    let level = Level::of(request.simd).filter(|_| cfg!(target_arch = "x86_64"))?;
    let run = trace(request);
    let last = run.segments.last()?;
    let lines = last.lines.end;
    let effective = request.lines[..lines].iter().filter(|line| !line.site.effects.reads.is_empty());
    let leads_on = request.lines[..lines].iter().any(|line| line.successor.is_some());
    (leads_on || effective.count() >= FEWEST_INSTRUCTIONS).then_some(())?;

    let mut constants = Constants::default();
    let mut needs = Needs::default();
    let mut assembler = Assembler::new();
    let body = assembler.start;
    for segment in &run.segments {
        let mut selector = Selector {
            request,
            graph: &run.graph,
            patterns: &run.patterns,
            segment,
            level,
            constants: &mut constants,
            needs: &mut needs,
            listing: Listing { frame_bytes: offset_of!(Frame, slots), ..Listing::default() },
            scalars: FxHashMap::default(),
            stored_scalars: FxHashMap::default(),
            masks: FxHashMap::default(),
            vectors: FxHashMap::default(),
            rows: FxHashMap::default(),
            strip_pointers: FxHashMap::default(),
            unzipped: FxHashMap::default(),
            loads: Vec::new(),
            extents: FxHashMap::default(),
        };
        selector.select();
        let frame_bytes = allocate::allocate(selector.listing, level, &mut assembler);
        (frame_bytes <= size_of::<Frame>()).then_some(())?;
    }
    let exit = Departure::after(lines, last.offered.lines.end > lines);
    let code = assembler.finish(exit, request.following.filter(|_| lines == request.lines.len()))?;
    Some(Image { code, holes: assembler.holes, body, constants: constants.into_chunks().into(), lines, needs })
}

impl Selector<'_> {
    fn select(&mut self) {
        let segment = self.segment;
        let graph = self.graph;
        self.loads = segment.loads.iter().map(|load| self.form_of(load)).collect();
        self.listing.is_in_prelude = true;
        let (scalar_guards, vector_guards): (Vec<_>, _) =
            segment.guards.iter().partition(|it| graph[it.holds].is_uniform);
        for guard in scalar_guards {
            let exit = self.failure(guard.assumption, guard.line);
            self.leave_if(guard.holds, false, exit);
        }
        let regions = segment.regions.iter().map(|region| region.node);
        regions.chain(segment.early_scalars.iter().copied()).for_each(|id| _ = self.scalar(id));
        let masks = self.prepare_results();

        self.listing.is_in_prelude = false;
        let staged: Vec<_> = segment.stores.iter().map(|(store, _)| self.rows_for(store)).collect();
        let offsets = self.computed_offsets(&staged);
        if !(vector_guards.is_empty() && offsets.is_empty()) {
            self.for_each_strip(|this| {
                vector_guards.iter().for_each(|guard| this.vector_guard(guard));
                for &(id, address) in &offsets {
                    let value = this.vector(id);
                    this.store_strip(address, value);
                }
            });
        }
        self.offer();
        self.stage_loads();
        if !(segment.rows.is_empty() && masks.is_empty() && staged.is_empty()) {
            self.for_each_strip(|this| this.main_loop(&masks, &staged));
        }
        segment.stores.iter().zip(staged).for_each(|((store, _), rows)| self.store(store, rows));
        self.write_scalars();
    }

    /// Does in the prelude what the scalar results need from there. Gives the flags whose masks they need.
    fn prepare_results(&mut self) -> Vec<Id> {
        let graph = self.graph;
        let mut flags = Vec::new();
        for result in self.segment.scalars.iter().map(|&(_, id)| id).chain(self.segment.branch) {
            for id in graph.slice(result, |id| graph[id].is_uniform) {
                let flag = graph[id].sources[0];
                match graph[id].op {
                    Op::ScalarLoad(_) if !self.segment.stores.is_empty() => _ = self.scalar(id),
                    Op::OneLane(_) | Op::Remembered(_) => _ = self.scalar(id),
                    Op::Mask { .. } if !flags.contains(&flag) => {
                        let slot = self.listing.slot(8);
                        self.listing.execute(Code::Mov_rm64_imm32, &[slot.into(), signed(0)]);
                        self.masks.insert(flag, slot);
                        flags.push(flag);
                    }
                    _ => {}
                }
            }
        }
        flags
    }

    fn lanes(&self) -> usize {
        32 * usize::from(self.request.file.halves)
    }

    fn row_bytes(&self) -> usize {
        4 * self.lanes()
    }

    fn table(&mut self, table: Table) -> Address {
        match table {
            Table::Row(chunk) => Address::at(VECTORS, usize::from(chunk) * size_of::<Chunk>()),
            Table::Pattern(number) => self.constants.words(&self.patterns[usize::from(number)].0[..self.lanes()]),
        }
    }

    /// The exit to the start of the segment.
    fn failure(&self, failure: Assumption, line: usize) -> Target {
        Target::Exit(Departure {
            failure,
            failed_line: line as u16,
            ..Departure::after(self.segment.lines.start, false)
        })
    }

    /// Calls a function of the host, after `set_arguments`. Its result is in RAX.
    fn call(&mut self, function: Operand, set_arguments: impl FnOnce(&mut Self)) {
        const KEPT: [Register; 4] = [SCALARS, VECTORS, FRAME, CONSTANTS];
        self.listing.push(Entry::Flush);
        KEPT.into_iter().for_each(|register| self.listing.execute(Code::Push_r64, &[register.into()]));
        set_arguments(self);
        self.listing.execute(Code::Mov_r64_imm64, &[Register::RAX.into(), function]);
        self.listing.execute(Code::Call_rm64, &[Register::RAX.into()]);
        KEPT.into_iter().rev().for_each(|register| self.listing.execute(Code::Pop_r64, &[register.into()]));
        self.listing.push(Entry::Flush);
    }

    fn for_each_strip(&mut self, body: impl FnOnce(&mut Self)) {
        let strip = self.level.lanes() as i32;
        self.listing.execute(Code::Xor_r32_rm32, &[Register::R8D.into(), Register::R8D.into()]);
        self.listing.execute(Code::Xor_r32_rm32, &[Register::R9D.into(), Register::R9D.into()]);
        self.listing.push(Entry::LoopStart);
        body(self);
        self.listing.execute(Code::Add_rm64_imm32, &[LANE.into(), signed(strip)]);
        self.listing.execute(Code::Add_rm64_imm32, &[MASK_BYTE.into(), signed(strip / 8)]);
        self.listing.execute(Code::Cmp_rm64_imm32, &[LANE.into(), signed(self.lanes() as i32)]);
        self.listing.push(Entry::Repeat(Code::Jne_rel32_64));
        self.vectors.clear();
        self.rows.clear();
        self.unzipped.clear();
        self.strip_pointers.clear();
    }

    fn vector_guard(&mut self, guard: &Guard) {
        let holds = self.vector(guard.holds);
        let exit = self.failure(guard.assumption, guard.line);
        if self.level == Level::Avx512 {
            self.listing.execute(Code::VEX_Kortestw_kr_kr, &[holds.into(), holds.into()]);
        } else {
            let ones = self.splat(!0);
            self.listing.execute(Code::VEX_Vtestps_ymm_ymmm256, &[holds.into(), ones.into()]);
            self.listing.may_fold();
        }
        // Both set the carry if all lanes are set.
        self.listing.push(Entry::Leave(Code::Jae_rel32_64, exit));
    }

    /// Results are written in the order in which the code computed them, which keeps few values alive.
    fn main_loop(&mut self, masks: &[Id], staged: &[Address]) {
        enum Into {
            Row(u16),
            Slot(Address),
            Mask,
        }
        let mut results: Vec<_> = self.segment.rows.iter().map(|&(chunk, id)| (id, Into::Row(chunk))).collect();
        results.extend(masks.iter().map(|&flag| (flag, Into::Mask)));
        for ((_, words), rows) in self.segment.stores.iter().zip(staged) {
            results
                .extend(words.iter().enumerate().map(|(row, &id)| (id, Into::Slot(rows.plus(row * self.row_bytes())))));
        }
        results.sort_by_key(|&(id, _)| id);
        for (id, into) in results {
            let value = self.vector(id);
            let address = match into {
                Into::Slot(address) => address,
                Into::Row(chunk) => {
                    let old = self.row(chunk);
                    self.listing.push(Entry::Evict(old));
                    self.table(Table::Row(chunk))
                }
                Into::Mask => {
                    let code = self.level.pick([Code::VEX_Vmovmskps_r32_ymm, Code::VEX_Kmovw_r32_kr]);
                    let bits = self.listing.compute(Class::General, View::Usual, code, &[value.into()]);
                    let operands = [bits.wide().into(), LANE.into()];
                    let placed =
                        self.listing.compute(Class::General, View::Wide, Code::VEX_Shlx_r64_rm64_r64, &operands);
                    self.listing.execute(Code::Or_rm64_r64, &[self.masks[&id].into(), placed.wide().into()]);
                    continue;
                }
            };
            self.store_strip(address, value);
        }
    }

    fn store_strip(&mut self, row: Address, value: Virtual) {
        self.listing.execute(self.level.pick(codes::STORE), &[row.indexed(LANE, 4).into(), value.into()]);
    }

    fn write_scalars(&mut self) {
        for &(at, id) in &self.segment.scalars {
            let address = Address::at(SCALARS, 4 * usize::from(at));
            let (code, value) = match self.graph.constant(id) {
                Some(bits) => (Code::Mov_rm32_imm32, word(bits as u32)),
                None => (Code::Mov_rm32_r32, self.scalar(id).into()),
            };
            if let Some(old) = self.old_scalar(at) {
                self.listing.push(Entry::Evict(old));
            }
            self.listing.execute(code, &[address.into(), value]);
        }
        if let Some(is_taken) = self.segment.branch {
            let exit = Departure::after(self.segment.lines.end, true);
            let door = Link::SuccessorDoor(self.segment.lines.end);
            let target = match self.request.lines[self.segment.lines.end].successor {
                _ if self.segment.loops => Target::Loop(exit),
                Some(Successor { instructions, .. }) => Target::Successor { door, instructions, exit },
                None => Target::Exit(exit),
            };
            self.leave_if(is_taken, true, target);
        }
    }
}
