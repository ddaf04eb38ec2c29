//! A snapshot as an inferior. What it does not hold cannot be read, and nothing can be changed.

use std::collections::BTreeMap;
use std::sync::Arc;

use wavetrap_code::CodeObject;
use wavetrap_cores::Core;
use wavetrap_isa::Sreg;
use wavetrap_isa::op::Register;
use wavetrap_model::{Dispatch, Snapshot, Source, State, StopReason, Wave};
use wavetrap_triage::Triage;

use crate::inferior::{Inferior, Launch, Thread, blamed_lanes};
use crate::space::Space;
use crate::symbols::Module;

#[derive(Default)]
pub struct Saved {
    pub snapshot: Snapshot,
    /// Has the global memory of a snapshot that was read from it.
    pub core: Option<Core>,
    modules: Vec<Arc<Module>>,
    /// For each thread's number, the index of its wave.
    indices: BTreeMap<u64, usize>,
}

/// The index of the wave that stopped the others, or else of the worst off among those that the verdict is about.
pub fn culprit(triage: &Triage) -> Option<usize> {
    let groups = triage.groups.iter().filter(|group| triage.verdict.groups.contains(&group.number));
    let waves = groups.flat_map(|group| group.waves.iter().copied());
    let worst = || waves.filter(|&at| triage.snapshot.waves[at].pc.is_some()).min_by_key(|&at| triage.states[at]);
    triage.snapshot.stop.as_ref().and_then(|stop| stop.wave).or_else(worst)
}

/// The emulator's waves have the numbers that they have when they run. Others are counted.
fn numbered(snapshot: &Snapshot) -> BTreeMap<u64, usize> {
    let in_grid = |(index, wave): (usize, &Wave)| {
        let dispatch = snapshot.dispatches.last().filter(|_| snapshot.source == Source::Emulator)?;
        let [x, y, z] = wave.workgroup?.map(u128::from);
        let [width, height, _] = dispatch.grid.map(u128::from);
        let items = dispatch.block.map(|size| u128::from(size.min(1024))).iter().product::<u128>();
        let earlier = ((z * height + y) * width + x) * items.div_ceil(wave.wave_size?.max(1).into());
        Some((u64::try_from(earlier + u128::from(wave.index?) + 1).ok()?, index))
    };
    let all: BTreeMap<_, _> = snapshot.waves.iter().enumerate().filter_map(in_grid).collect();
    if all.len() == snapshot.waves.len() { all } else { (1..).zip(0..snapshot.waves.len()).collect() }
}

impl Saved {
    pub fn new(snapshot: Snapshot) -> Saved {
        let module = |object: &wavetrap_model::CodeObject| {
            Some(Module::new(Arc::new(CodeObject::parse(&object.bytes[..]).ok()?), object.load_base.0))
        };
        Saved {
            modules: snapshot.code_objects.iter().filter_map(module).collect(),
            indices: numbered(&snapshot),
            snapshot,
            core: None,
        }
    }

    /// Only code, for listings and breakpoints before a program runs.
    pub fn of_code(objects: Vec<CodeObject>) -> Saved {
        let module = |(index, code)| Module::new(Arc::new(code), (index as u64) << 32);
        Saved::of_modules(objects.into_iter().enumerate().map(module).collect())
    }

    pub fn of_modules(modules: Vec<Arc<Module>>) -> Saved {
        Saved { modules, ..Saved::default() }
    }

    /// The number of the wave at `index`, and those of its lanes that the stop is about.
    pub fn focus_at(&self, index: usize) -> Option<(u64, u64)> {
        let thread = self.thread(*self.indices.iter().find(|(_, own)| **own == index)?.0)?;
        let stop = self.snapshot.stop.clone().unwrap_or_default();
        let chosen = stop.lane.filter(|&lane| usize::from(lane) < thread.lanes).map(|lane| 1 << lane);
        let blamed = || blamed_lanes(&self.snapshot.findings, &thread, stop.reason != StopReason::Breakpoint);
        Some((thread.number, chosen.unwrap_or_else(blamed)))
    }

    /// With its index. That of a wave which does not say is the last.
    fn dispatch_of(&self, wave: Option<&Wave>) -> Option<(usize, &Dispatch)> {
        let last = self.snapshot.dispatches.len().checked_sub(1);
        let index = wave.and_then(|wave| wave.dispatch).map(|index| index as usize).or(last)?;
        Some((index, self.snapshot.dispatches.get(index)?))
    }

    fn wave(&self, number: u64) -> Option<&Wave> {
        self.snapshot.waves.get(*self.indices.get(&number)?)
    }
}

fn copy_words(words: &[u32], address: u64, out: &mut [u8]) -> Option<()> {
    for (byte, at) in out.iter_mut().zip(address as usize..usize::MAX) {
        *byte = words.get(at / 4)?.to_le_bytes()[at % 4];
    }
    (address < u64::MAX / 2).then_some(())
}

impl Inferior for Saved {
    fn modules(&self) -> &[Arc<Module>] {
        &self.modules
    }

    fn launch(&self) -> Option<Launch> {
        self.launch_of(None)
    }

    fn launch_of(&self, thread: Option<u64>) -> Option<Launch> {
        let stopped = || self.snapshot.waves.get(self.snapshot.stop.as_ref()?.wave?);
        let wave = thread.and_then(|number| self.wave(number)).or_else(stopped);
        let (index, dispatch) = self.dispatch_of(wave)?;
        let own = self.snapshot.dispatch_arguments.iter().find(|arguments| arguments.dispatch as usize == index);
        let segment = own.and_then(|own| own.segment.as_ref()).or(self.snapshot.arguments.as_ref());
        // A core has no call stacks, so the name is all that leads from a device function to its kernel.
        let by_name = self.modules.iter().find_map(|module| {
            let kernel = module.code.kernels().iter().find(|kernel| own.is_some() && kernel.name == dispatch.kernel)?;
            Some(module.base.wrapping_add(kernel.entry_address))
        });
        let mut threads = thread.into_iter().chain(self.indices.keys().copied());
        Some(Launch {
            record: Dispatch { kernel: wavetrap_code::demangle(&dispatch.kernel).into_owned(), ..dispatch.clone() },
            number: index as u64 + 1,
            entry: by_name.or_else(|| threads.find_map(|number| self.kernel_of(&self.thread(number)?))),
            arguments: segment.map(|arguments| arguments.address.0),
            groups_not_started: 0,
            tensors: None,
        })
    }

    fn threads(&self) -> Vec<Thread> {
        self.indices.keys().filter_map(|&number| self.thread(number)).collect()
    }

    fn thread(&self, number: u64) -> Option<Thread> {
        let wave = self.wave(number)?;
        let lanes = if wave.wave_size == Some(32) { 32 } else { 64 };
        let block = self.dispatch_of(Some(wave)).map(|(_, dispatch)| dispatch.block.map(|size| size.min(1024)));
        let group_size = block.filter(|block| !block.contains(&0)).unwrap_or([1024, 1, 1]);
        let index = wave.index.unwrap_or(0).min(1024);
        let items = group_size.iter().product::<u32>().saturating_sub(index * lanes).clamp(1, lanes);
        let callers = wave.stack.iter().skip(1).filter(|frame| !frame.inlined).filter_map(|frame| frame.pc);
        let kept = wave.gprs.as_ref().map_or(&[][..], |gprs| &gprs.call_frames);
        let mut calls: Vec<_> = callers.enumerate().map(|(depth, pc)| (pc.0, kept.get(depth).copied())).collect();
        calls.reverse();
        Some(Thread {
            number,
            group: wave.workgroup.unwrap_or_default(),
            group_size,
            index,
            lanes: lanes as usize,
            pc: wave.pc?.0,
            exec: wave.exec.map_or(0, |exec| exec.0),
            launched: u64::MAX >> (64 - items),
            state: wave.state.unwrap_or(State::Unknown),
            calls,
            barriers_passed: None,
        })
    }

    fn register(&self, thread: u64, register: Register, lane: usize) -> Option<u32> {
        let wave = self.wave(thread)?;
        let half = |mask: u64, number: u8| (mask >> (32 * (number & 1))) as u32;
        match register {
            Register::Scalar(Sreg(number)) if number & !1 == Sreg::EXEC.0 => Some(half(wave.exec?.0, number)),
            Register::Scalar(Sreg(number)) if number & !1 == Sreg::VCC.0 => Some(half(wave.vcc()?.0, number)),
            Register::Scalar(Sreg(number)) => wave.sgpr(number.into()),
            Register::Vector(register) => match register.as_agpr() {
                Some(number) => wave.gprs.as_ref()?.agprs.lane(number.into(), lane),
                None => wave.gprs.as_ref()?.vgprs.lane(register.0.into(), lane),
            },
            Register::Scc => None,
        }
    }

    fn read(&self, thread: Option<u64>, space: Space, address: u64, out: &mut [u8]) -> Option<()> {
        if space == Space::Global {
            if self.core.as_ref().and_then(|core| core.read(address, out)).is_some() {
                return Some(());
            }
            let arguments = self.snapshot.dispatch_arguments.iter().filter_map(|arguments| arguments.segment.as_ref());
            let regions =
                self.snapshot.memory.iter().chain(&self.snapshot.arguments).chain(arguments).chain(&self.snapshot.code);
            let kept = regions.filter_map(|region| region.bytes.get(address.checked_sub(region.address.0)? as usize..));
            let code = self.module_at(address).and_then(|module| {
                let is_constant = !module.code.section_at(address - module.base)?.is_writable;
                is_constant.then(|| module.code.bytes_from(address - module.base))
            });
            out.copy_from_slice(kept.chain(code).find_map(|bytes| bytes.get(..out.len()))?);
            return Some(());
        }
        let wave = self.wave(thread?)?;
        if space == Space::Local {
            let is_of_group = |other: &&Wave| {
                wave.workgroup.is_some() && (other.workgroup, other.dispatch) == (wave.workgroup, wave.dispatch)
            };
            let group = [wave].into_iter().chain(self.snapshot.waves.iter().filter(is_of_group));
            let mut held = group.filter_map(|other| other.gprs.as_ref()).map(|gprs| &gprs.lds);
            return copy_words(held.find(|lds| !lds.is_empty())?, address, out);
        }
        copy_words(&wave.gprs.as_ref()?.scratch, address, out)
    }

    fn snapshot(&self, thread: Option<u64>) -> Snapshot {
        let mut snapshot = self.snapshot.clone();
        self.core.iter().for_each(|core| core.keep_memory(&mut snapshot));
        if let Some((stop, number)) = snapshot.stop.as_mut().zip(thread) {
            stop.wave = self.indices.get(&number).copied();
        }
        snapshot
    }
}
