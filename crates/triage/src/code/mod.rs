//! What is at an address: symbol, source line and instructions.
//!
//! A snapshot can know its code in four ways. The best one that covers a PC is used: a whole code object, another
//! tool's listing, bytes read from the GPU, or the two words in the wave's own instruction registers.

mod decode;
mod object;
mod placing;

use std::collections::{BTreeMap, HashMap};

use wavetrap_code::CodeObject;
use wavetrap_isa::{Instruction, Listed, Target, WaveSize};
use wavetrap_model::{
    Address, CodeBytes, Family, ListedInstruction, Location, Register, Shader, Snapshot, Wave, may_match,
};

use decode::Decoder;
pub use object::{attach_source_lines, locate};
pub use placing::add_code;
pub(crate) use placing::kernel_named;

/// One instruction, or one word that is none.
#[derive(Clone, Debug, Default)]
pub struct CodeLine {
    pub address: Address,
    /// Empty where a listing gave only text.
    pub words: Vec<u32>,
    /// `None` for a word that was not decoded.
    pub text: Option<String>,
    pub instruction: Option<Instruction>,
    /// The file and line.
    pub source: Option<(String, u32)>,
}

impl CodeLine {
    /// `None` if there is no text, or no target has its mnemonic.
    pub(crate) fn listed(&self) -> Option<Listed<'_>> {
        Listed::of(self.text.as_deref()?)
    }

    /// The text, or else the raw word as an assembler would take it.
    pub fn display_text(&self) -> String {
        self.text.clone().unwrap_or_else(|| format!(".long {:#010x}", self.words.first().copied().unwrap_or(0)))
    }
}

/// How many instructions to give on each side of the one at the PC.
#[derive(Clone, Copy, Debug)]
pub struct Reach {
    pub before: usize,
    pub after: usize,
}

impl Reach {
    pub const PC_ONLY: Reach = Reach::of(0);
    /// The whole function or shader, as far as the snapshot holds it.
    pub const WHOLE: Reach = Reach::of(1 << 20);

    pub const fn of(each_side: usize) -> Reach {
        Reach { before: each_side, after: each_side }
    }
}

pub struct CodeMap<'a> {
    snapshot: &'a Snapshot,
    objects: Vec<(Address, CodeObject)>,
    /// Sorted by address, each with the furthest end of any up to it: runs can overlap.
    runs: Vec<(&'a CodeBytes, u64)>,
    listing: BTreeMap<(u32, Address), &'a ListedInstruction>,
    shaders: BTreeMap<Address, Vec<&'a Shader>>,
    source_lines: HashMap<(&'a str, u32), &'a str>,
}

impl<'a> CodeMap<'a> {
    /// The longest instruction, in bytes.
    const LONGEST: u64 = 20;

    pub fn new(snapshot: &'a Snapshot) -> CodeMap<'a> {
        let objects = snapshot.code_objects.iter().filter(|object| !object.bytes.is_empty());
        let objects = objects.filter_map(|object| Some((object.load_base, CodeObject::parse(&*object.bytes).ok()?)));
        let mut runs: Vec<_> = snapshot.code.iter().map(|run| (run, 0)).collect();
        runs.sort_by_key(|(run, _)| run.address);
        let mut furthest = 0;
        for (run, end) in &mut runs {
            furthest = run.address.0.saturating_add(run.bytes.len() as u64).max(furthest);
            *end = furthest;
        }
        let mut shaders: BTreeMap<Address, Vec<&Shader>> = BTreeMap::new();
        snapshot.shaders.iter().for_each(|shader| shaders.entry(shader.address).or_default().push(shader));
        CodeMap {
            snapshot,
            objects: objects.collect(),
            runs,
            listing: snapshot.listing.iter().map(|entry| ((entry.part, entry.address), entry)).collect(),
            shaders,
            source_lines: snapshot.source_lines.iter().map(|line| ((&*line.file, line.line), &*line.text)).collect(),
        }
    }

    /// Where a wave is. Of a torn wave, only the PC is given.
    pub fn locate(&self, wave: &Wave) -> Location {
        let mut location = Location { pc: wave.pc, ..Location::default() };
        if wave.torn {
            return location;
        }
        if let Some(pc) = wave.pc {
            location = self.locate_address(wave, pc);
            location.instruction = self.around(wave, Reach::PC_ONLY).pop().and_then(|line| line.text);
        }
        if let (None, Some(top)) = (location.line, wave.stack.first()) {
            location.file = top.file.clone();
            location.line = top.line;
            location.column = top.column;
            location.function = top.function.clone().or(location.function);
        }
        for caller in wave.stack.iter().skip(1) {
            match caller.pc.filter(|_| caller.line.is_none()).and_then(|pc| self.object_at(pc).zip(Some(pc))) {
                Some(((base, object), pc)) => location.frames.extend(object::callers(object, base, pc)),
                None if caller.inlined && location.frames.iter().any(|known| known.function == caller.function) => {}
                None => location.frames.push(caller.clone()),
            }
        }
        location.function = location.function.or(location.symbol.clone()).or(wave.kernel.clone());
        let source = location.file.as_deref().zip(location.line).and_then(|(file, line)| self.source_text(file, line));
        Location { source: source.map(String::from), ..location }
    }

    fn locate_address(&self, wave: &Wave, pc: Address) -> Location {
        let own = self.object_at(pc).map(|(base, object)| locate(object, base, pc, self.wave_size(wave)));
        let mut location = own.unwrap_or(Location { pc: Some(pc), ..Location::default() });
        if let (None, Some(entry)) = (location.line, self.listing.get(&(wave.part, pc))) {
            location.file = entry.file.clone();
            location.line = entry.line;
            if location.symbol.is_none() {
                location.symbol = entry.symbol.as_deref().map(|name| wavetrap_code::demangle(name).into_owned());
                location.offset = entry.offset;
            }
        }
        location
    }

    pub fn source_text(&self, file: &str, line: u32) -> Option<&'a str> {
        self.source_lines.get(&(file, line)).copied()
    }

    /// The program of the command stream that holds the wave's PC.
    pub fn shader_of(&self, wave: &Wave) -> Option<&'a Shader> {
        let pc = wave.pc?;
        let nearest = self.shaders.range(..=pc).rev().take(16).flat_map(|(_, shaders)| shaders);
        // Shaders of user queues are listed under VMID 0, whatever their waves say.
        let mut holders = nearest.filter(|shader| pc.offset_in(shader.address, shader.size).is_some());
        holders.find(|shader| shader.vmid == Some(0) || may_match(shader.vmid, wave.vmid)).copied()
    }

    /// The code round a wave's PC, from a true instruction boundary. Empty if the snapshot has none.
    pub fn around(&self, wave: &Wave, reach: Reach) -> Vec<CodeLine> {
        let Some(pc) = wave.pc.filter(|_| !wave.torn) else { return Vec::new() };
        let decoder = Decoder { target: self.target(wave), wave_size: self.wave_size(wave) };
        if let Some((base, object)) = self.object_at(pc) {
            return object::around(object, base, pc, decoder.wave_size, reach);
        }
        if self.listing.get(&(wave.part, pc)).is_some_and(|entry| !entry.text.is_empty()) {
            return self.listed_around(wave, pc, decoder, reach);
        }
        if let Some(run) = self.run_at(wave, pc) {
            let shader = self.shader_of(wave);
            let start = shader.map(|shader| shader.address).filter(|&start| start >= run.address);
            let end = shader.map_or(u64::MAX, |shader| shader.address.plus(shader.size).0.wrapping_sub(run.address.0));
            let bytes = &run.bytes[..end.min(run.bytes.len() as u64) as usize];
            return decoder.around(bytes, run.address, start, pc, reach);
        }
        let words = [Register::InstDw0, Register::InstDw1].into_iter().map_while(|name| wave.registers.get(name));
        let bytes: Vec<u8> = words.flat_map(u32::to_le_bytes).collect();
        // The registers read as zero while the instruction buffer is empty.
        if bytes.iter().all(|&byte| byte == 0) {
            return Vec::new();
        }
        decoder.line(&bytes, pc).into_iter().collect()
    }

    fn listed_around(&self, wave: &Wave, pc: Address, decoder: Decoder, reach: Reach) -> Vec<CodeLine> {
        let adjacent = || {
            let mut last = pc;
            move |entry: &&ListedInstruction| {
                let gap = std::mem::replace(&mut last, entry.address).0.abs_diff(entry.address.0);
                entry.part == wave.part && !entry.text.is_empty() && gap <= Self::LONGEST
            }
        };
        let earlier = self.listing.range(..(wave.part, pc)).rev().map(|(_, &entry)| entry);
        let mut entries: Vec<_> = earlier.take_while(adjacent()).take(reach.before).collect();
        entries.reverse();
        let shown = entries.len() + reach.after + 1;
        // One more than is shown, since its address gives the size of the last.
        let later = self.listing.range((wave.part, pc)..).map(|(_, &entry)| entry);
        entries.extend(later.take_while(adjacent()).take(reach.after + 2));
        let line = |(index, entry): (usize, &&ListedInstruction)| {
            let rest =
                self.run_at(wave, entry.address).map(|run| &run.bytes[(entry.address.0 - run.address.0) as usize..]);
            let rest = rest.unwrap_or_default();
            let mut line = decoder.line(rest, entry.address).unwrap_or_default();
            let listed_size = entries.get(index + 1).map(|next| (next.address.0 - entry.address.0) as usize);
            // The other tool knew the chip, which we may have had to guess.
            if listed_size.is_some_and(|size| size != 4 * line.words.len()) {
                line.words = decode::words(rest, listed_size.unwrap_or(4));
                line.instruction = None;
            }
            let source = entry.file.clone().zip(entry.line);
            CodeLine { address: entry.address, text: Some(entry.text.clone()), source, ..line }
        };
        entries.iter().enumerate().take(shown).map(line).collect()
    }

    pub(crate) fn objects(&self) -> impl Iterator<Item = &CodeObject> {
        self.objects.iter().map(|(_, object)| object)
    }

    fn object_at(&self, pc: Address) -> Option<(Address, &CodeObject)> {
        let holds = |(base, object): &&(Address, CodeObject)| {
            object.section_at(pc.0.wrapping_sub(base.0)).is_some_and(|section| section.is_executable)
        };
        self.objects.iter().find(holds).map(|(base, object)| (*base, object))
    }

    /// Of the runs that hold `address`, the one that reaches furthest on its shorter side.
    fn run_at(&self, wave: &Wave, address: Address) -> Option<&'a CodeBytes> {
        let earlier = &self.runs[..self.runs.partition_point(|(run, _)| run.address <= address)];
        let reaching = earlier.iter().rev().take_while(|&&(_, furthest)| furthest > address.0).map(|&(run, _)| run);
        let own = reaching.filter(|run| run.part == wave.part && may_match(run.vmid, wave.vmid));
        let sized = own.filter_map(|run| Some((run, address.offset_in(run.address, run.bytes.len() as u64)?)));
        sized
            .max_by_key(|&(run, offset)| (offset.min(run.bytes.len() as u64 - offset), run.bytes.len()))
            .map(|(run, _)| run)
    }

    /// One paste can hold the waves of two machines.
    fn target(&self, wave: &Wave) -> Option<Target> {
        let own = Some(wave.registers.family)
            .filter(|&own| !wave.registers.is_empty() && Some(own) != self.snapshot.family());
        own.map_or_else(|| self.snapshot.decoding_target(), Family::typical_target)
    }

    fn wave_size(&self, wave: &Wave) -> WaveSize {
        match wave.wave_size {
            Some(32) => WaveSize::Wave32,
            Some(_) => WaveSize::Wave64,
            None => self.snapshot.decoding_target().map_or(WaveSize::Wave64, |target| target.default_wave_size()),
        }
    }
}
