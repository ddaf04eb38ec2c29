//! Copies the code that the waves are in: the whole shader where a packet gave its start, else the PC's surroundings.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use wavetrap_isa::Generation;
use wavetrap_model::{Address, CodeBytes, Shader, Snapshot, Wave};

use crate::memory::{ReadWords, Unreadable};
use crate::{Awake, Commands, Error, Memory, ShaderSearch};

/// Shaders start at multiples of this, and no such block crosses a page.
const BLOCK: u64 = 256;
/// How much is read on each side of a PC outside any known shader.
const SURROUNDINGS: u64 = 2 << 10;
const LONGEST_SHADER: u64 = 1 << 20;
const MOST_BLOCKS: usize = (16 << 20) / BLOCK as usize;
/// `s_code_end`. Mesa pads with this word before gfx10 too.
const CODE_END: u32 = 0xbf9f_0000;

type Block = Result<Vec<u32>, Unreadable>;

/// Adds the code of the snapshot's waves to it, with the shaders that hold that code and notes on what is missing.
pub(crate) fn read(awake: &Awake, commands: &Commands, snapshot: &mut Snapshot) -> Result<(), Error> {
    // Each XCC has page-table registers of its own, which differ when a card is split into partitions.
    for &xcc in &awake.xccs {
        let is_read = |&(vmid, pc): &(u32, u64)| {
            let holds_pc = |run: &CodeBytes| Address(pc).offset_in(run.address, run.bytes.len() as u64).is_some();
            snapshot.code.iter().any(|run| run.vmid == Some(vmid as u8) && holds_pc(run))
        };
        let is_here = |wave: &&Wave| wave.slot.is_some_and(|slot| u32::from(slot.xcc.unwrap_or(0)) == xcc);
        let place = |wave: &Wave| Some((u32::from(wave.vmid?), wave.pc?.0));
        let mut pcs: BTreeSet<(u32, u64)> = snapshot.waves.iter().filter(is_here).filter_map(place).collect();
        pcs.retain(|place| !is_read(place));
        // The commands are searched once even without waves: a loop in them may be the hang.
        if pcs.is_empty() && xcc != awake.xccs[0] {
            continue;
        }
        let has_registers = awake.card.chip.register_address(xcc, 0).is_some();
        let mut memory = Memory::new(awake, if has_registers { xcc } else { 0 });
        let search = commands.search(awake.card, &mut memory, &Vec::from_iter(pcs.iter().map(|place| place.0)))?;
        CodeReader::new(&mut memory, awake.card.chip.generation).read(&pcs, &search, snapshot);
    }
    let mut seen = BTreeSet::new();
    snapshot.notes.retain(|note| seen.insert(note.clone()));
    Ok(())
}

struct CodeReader<'a, M> {
    memory: &'a mut M,
    end_program: u32,
    blocks: BTreeMap<(u32, u64), Block>,
    sizes: BTreeMap<(u32, u64), u64>,
}

impl<'a, M: ReadWords> CodeReader<'a, M> {
    fn new(memory: &'a mut M, generation: Generation) -> Self {
        let end_program = if generation >= Generation::Gfx11 { 0xbfb0_0000 } else { 0xbf81_0000 };
        CodeReader { memory, end_program, blocks: BTreeMap::new(), sizes: BTreeMap::new() }
    }

    fn read(mut self, pcs: &BTreeSet<(u32, u64)>, search: &ShaderSearch, snapshot: &mut Snapshot) {
        let mut shaders = BTreeMap::new();
        let (mut unreadable, mut homeless) = (Vec::new(), false);
        for &(vmid, pc) in pcs {
            match self.block(vmid, pc) {
                Some(Ok(_)) => {}
                Some(Err(cause)) => unreadable.push(format!("{pc:#x} in VMID {vmid} cannot be read: {cause}")),
                None => unreadable.push(format!("{pc:#x} in VMID {vmid} was not read: 16 MiB of code is the limit")),
            }
            if let Some(shader) = self.shader_at(search, vmid, pc) {
                shaders.insert((vmid, shader.address), shader);
                continue;
            }
            homeless = true;
            for address in (pc.saturating_sub(SURROUNDINGS)..=pc + SURROUNDINGS).step_by(BLOCK as usize) {
                self.block(vmid, address);
            }
        }
        let first_of = |list: &[String]| match list {
            [] => None,
            [only] => Some(only.clone()),
            [first, rest @ ..] => Some(format!("{first} (and {} more)", rest.len())),
        };
        snapshot.notes.extend(first_of(&unreadable).map(|what| format!("the code at {what}")));
        snapshot.notes.extend(first_of(&search.problems));
        snapshot.notes.extend(first_of(&search.unreadable).filter(|_| homeless));
        snapshot.shaders.extend(shaders.into_values());
        snapshot.code.extend(self.into_runs());
    }

    /// The block that holds `address`. `None` past the limit.
    fn block(&mut self, vmid: u32, address: u64) -> Option<&Block> {
        let (start, has_room) = (address / BLOCK * BLOCK, self.blocks.len() < MOST_BLOCKS);
        match self.blocks.entry((vmid, start)) {
            Entry::Occupied(known) => Some(known.into_mut()),
            Entry::Vacant(new) => {
                has_room.then(|| &*new.insert(self.memory.read_words(vmid, start, BLOCK as usize / 4)))
            }
        }
    }

    fn shader_at(&mut self, search: &ShaderSearch, vmid: u32, pc: u64) -> Option<Shader> {
        let starts = search.shaders.iter().filter(|shader| shader.vmid == vmid);
        let before = starts.map(|shader| (shader.address_near(pc), shader.stage)).filter(|&(start, _)| start <= pc);
        let (start, stage) = before.max().filter(|(start, _)| pc - start < LONGEST_SHADER)?;
        let size = self.sizes.get(&(vmid, start)).copied().unwrap_or_else(|| self.measure(vmid, start));
        self.sizes.insert((vmid, start), size);
        let (vmid, stage) = (Some(vmid as u8), Some(stage.into()));
        (pc < start + size).then(|| Shader { vmid, address: Address(start), size, stage, registers: Vec::new() })
    }

    /// No packet gives a shader's size. Drivers pad its end; without padding, the last `s_endpgm` has to do.
    fn measure(&mut self, vmid: u32, start: u64) -> u64 {
        let end_program = self.end_program;
        let end_within = |five: &[u32]| match five {
            [CODE_END, CODE_END, CODE_END, CODE_END, CODE_END] => Some(0),
            [first, rest @ ..] if *first == end_program => {
                (rest == [0; 4] || rest.iter().all(|word| [end_program, CODE_END].contains(word))).then_some(1)
            }
            _ => None,
        };
        let mut words = Vec::new();
        for address in (start..start + LONGEST_SHADER).step_by(BLOCK as usize) {
            let Some(Ok(block)) = self.block(vmid, address) else { break };
            let searched = words.len().saturating_sub(4);
            words.extend_from_slice(block);
            let mut places = words.windows(5).enumerate().skip(searched);
            if let Some(end) = places.find_map(|(index, five)| Some(index + end_within(five)?)) {
                return end as u64 * 4;
            }
        }
        words.iter().rposition(|&word| word == end_program).map_or(0, |last| (last as u64 + 1) * 4)
    }

    fn into_runs(self) -> Vec<CodeBytes> {
        let mut runs: Vec<CodeBytes> = Vec::new();
        for ((vmid, start), block) in self.blocks {
            let Ok(words) = block else { continue };
            let (vmid, address) = (Some(vmid as u8), Address(start));
            let bytes = words.into_iter().flat_map(u32::to_le_bytes);
            match runs.last_mut() {
                Some(run) if run.vmid == vmid && run.address.plus(run.bytes.len() as u64) == address => {
                    run.bytes.extend(bytes);
                }
                _ => runs.push(CodeBytes { part: 0, vmid, address, bytes: bytes.collect() }),
            }
        }
        runs
    }
}
