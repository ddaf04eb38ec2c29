//! Verdicts on snapshots that are built here, round code that clang compiled or assembled.

mod code;
mod verdicts;

use wavetrap_isa::Target;
use wavetrap_model::*;
use wavetrap_testkit::Build;
use wavetrap_triage::{CodeLine, CodeMap, Reach};

const BASE: Address = Address(0x7f00_1234_0000);

/// A kernel in a live card's memory, to put waves in.
struct Scene {
    snapshot: Snapshot,
    family: Family,
    lines: Vec<CodeLine>,
    object: Vec<u8>,
}

impl Scene {
    fn new(source: &str, target: &str) -> Scene {
        let object = Build::opencl(source).bytes(target);
        let entry = wavetrap_code::load(&object, None).unwrap().kernels()[0].entry_address;
        let snapshot = Snapshot {
            source: Source::Live,
            target: Some(target.into()),
            code_objects: vec![CodeObject { name: "kernel".into(), load_base: BASE, bytes: object.clone() }],
            ..Snapshot::default()
        };
        let lines =
            CodeMap::new(&snapshot).around(&Wave { pc: Some(BASE.plus(entry)), ..Wave::default() }, Reach::WHOLE);
        Scene { snapshot, family: Family::of(Target::from_name(target).unwrap()), lines, object }
    }

    /// The last instruction that starts so.
    fn pc(&self, start: &str) -> Address {
        let line = self.lines.iter().rfind(|line| line.display_text().starts_with(start));
        line.unwrap_or_else(|| {
            panic!("no {start} in {:?}", Vec::from_iter(self.lines.iter().map(CodeLine::display_text)))
        })
        .address
    }

    /// Adds a halted wave of one work-group, with every lane active.
    fn wave(&mut self, pc: Address, change: impl FnOnce(&mut WaveFacts)) {
        let wave_size = if self.family.is_rdna() { 32 } else { 64 };
        let lanes = LaneMask::first(wave_size.into());
        let slot = Slot::modelled(self.family, 0, self.snapshot.waves.len());
        let mut facts =
            WaveFacts { slot, pc, wave_size, exec: lanes, vcc: lanes, halted: true, ..WaveFacts::default() };
        change(&mut facts);
        self.snapshot.waves.push(Wave::from_registers(Registers::modelled(self.family, &facts)));
    }
}
