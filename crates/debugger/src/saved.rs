//! A snapshot as an inferior. What it does not hold cannot be read, and nothing can be changed.

use std::sync::Arc;

use wavetrap_code::CodeObject;
use wavetrap_isa::op::Register;
use wavetrap_isa::{Sreg, Vreg};
use wavetrap_model::{Snapshot, State, Wave};

use crate::inferior::{Inferior, Launch, Space, Thread};
use crate::symbols::Module;

#[derive(Default)]
pub struct Saved {
    pub snapshot: Snapshot,
    modules: Vec<Arc<Module>>,
}

impl Saved {
    pub fn new(snapshot: Snapshot) -> Saved {
        let module = |object: &wavetrap_model::CodeObject| {
            Some(Module::new(Arc::new(CodeObject::parse(&object.bytes[..]).ok()?), object.load_base.0))
        };
        Saved { modules: snapshot.code_objects.iter().filter_map(module).collect(), snapshot }
    }

    /// Only code, for listings and breakpoints before a program runs.
    pub fn of_code(objects: Vec<CodeObject>) -> Saved {
        let module = |(index, code)| Module::new(Arc::new(code), (index as u64) << 32);
        Saved::of_modules(objects.into_iter().enumerate().map(module).collect())
    }

    pub fn of_modules(modules: Vec<Arc<Module>>) -> Saved {
        Saved { snapshot: Snapshot::default(), modules }
    }

    fn wave(&self, number: u64) -> Option<&Wave> {
        self.snapshot.waves.get(number.checked_sub(1)? as usize)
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
        Some(Launch { record: self.snapshot.dispatches.last()?.clone(), number: 1, ..Launch::default() })
    }

    fn threads(&self) -> Vec<Thread> {
        (1..=self.snapshot.waves.len() as u64).filter_map(|number| self.thread(number)).collect()
    }

    fn thread(&self, number: u64) -> Option<Thread> {
        let wave = self.wave(number)?;
        let lanes = if wave.wave_size == Some(32) { 32 } else { 64 };
        let block = self.snapshot.dispatches.last().map(|dispatch| dispatch.block.map(|size| size.min(1024)));
        let (group_size, index) = (block.unwrap_or([1024, 1, 1]), wave.index.unwrap_or(0).min(1024));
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
            Register::Vector(Vreg(number)) => match number.checked_sub(Vreg::FIRST_AGPR.0) {
                Some(number) => wave.gprs.as_ref()?.agprs.lane(number.into(), lane),
                None => wave.gprs.as_ref()?.vgprs.lane(number.into(), lane),
            },
            Register::Scc => None,
        }
    }

    fn read(&self, thread: Option<u64>, space: Space, address: u64, out: &mut [u8]) -> Option<()> {
        if space == Space::Global {
            let regions = self.snapshot.memory.iter().chain(&self.snapshot.code);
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
            let is_of_group = |other: &&Wave| wave.workgroup.is_some() && other.workgroup == wave.workgroup;
            let group = [wave].into_iter().chain(self.snapshot.waves.iter().filter(is_of_group));
            let mut held = group.filter_map(|other| other.gprs.as_ref()).map(|gprs| &gprs.lds);
            return copy_words(held.find(|lds| !lds.is_empty())?, address, out);
        }
        copy_words(&wave.gprs.as_ref()?.scratch, address, out)
    }

    fn snapshot(&self, _: Option<u64>) -> Snapshot {
        self.snapshot.clone()
    }
}
