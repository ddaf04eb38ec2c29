//! Copies the code that the waves are in: the whole shader where a packet or a symbol gives its start, else the
//! PC's surroundings.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use wavetrap_model::{Address, CodeBytes, CodeObject, Family, Shader, Snapshot, Wave};

use crate::image::{Function, Images};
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

/// Each VMID and PC, with an XCC that has a wave there.
type Places = BTreeMap<(u32, u64), u32>;
type Block = Result<Vec<u32>, Unreadable>;

/// Adds the code of the snapshot's waves to it, with the shaders that hold that code and notes on what is missing.
pub(crate) fn read(awake: &Awake, commands: &Commands, snapshot: &mut Snapshot) -> Result<(), Error> {
    let place = |wave: &Wave| Some(((u32::from(wave.vmid?), wave.pc?.0), u32::from(wave.slot?.xcc.unwrap_or(0))));
    let places: Places = snapshot.waves.iter().filter_map(place).collect();
    let mut memory = Memory::new(awake, awake.xccs[0]);
    // The commands are searched even without waves: a loop in them may be the hang.
    let search = commands.search(awake.card, &mut memory, &Vec::from_iter(places.keys().map(|place| place.0)))?;
    CodeReader::new(memory, awake.card.chip.family).read(&places, &search, snapshot);
    Ok(())
}

struct CodeReader<'a> {
    memory: Memory<'a>,
    end_program: u32,
    blocks: BTreeMap<(u32, u64), Block>,
    sizes: BTreeMap<(u32, u64), u64>,
    images: Images,
}

impl<'a> CodeReader<'a> {
    fn new(memory: Memory<'a>, family: Family) -> Self {
        let end_program = if family.nearest_target().has_renumbered_sopp() { 0xbfb0_0000 } else { 0xbf81_0000 };
        CodeReader { memory, end_program, blocks: BTreeMap::new(), sizes: BTreeMap::new(), images: Images::default() }
    }

    fn read(mut self, places: &Places, search: &ShaderSearch, snapshot: &mut Snapshot) {
        let mut shaders = BTreeMap::new();
        let mut unreadable = Vec::new();
        let mut homeless = false;
        for (&(vmid, pc), &xcc) in places {
            self.memory.look_from(xcc);
            match self.block(vmid, pc) {
                Some(Ok(_)) => {}
                Some(Err(cause)) => unreadable.push(format!("{pc:#x} in VMID {vmid} cannot be read: {cause}")),
                None => unreadable.push(format!("{pc:#x} in VMID {vmid} was not read: 16 MiB of code is the limit")),
            }
            let shader = self.shader_at(search, vmid, pc).or_else(|| self.kernel_at(vmid, pc, snapshot));
            let whole = shader.as_ref().filter(|shader| shader.size <= LONGEST_SHADER);
            let surroundings = pc.saturating_sub(SURROUNDINGS)..pc + SURROUNDINGS;
            let wanted = whole.map_or(surroundings, |shader| shader.address.0..shader.address.0 + shader.size);
            for block in wanted.start / BLOCK..wanted.end.div_ceil(BLOCK) {
                self.block(vmid, block * BLOCK);
            }
            homeless |= shader.is_none();
            shaders.extend(shader.map(|shader| ((vmid, shader.address), shader)));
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
        let start = address / BLOCK * BLOCK;
        let has_room = self.blocks.len() < MOST_BLOCKS;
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
        let vmid = Some(vmid as u8);
        let stage = Some(stage.into());
        (pc < start + size).then(|| Shader { vmid, address: Address(start), size, stage, registers: Vec::new() })
    }

    /// Also gives the snapshot the code object's load address, and its waves at `pc` the kernel's name.
    fn kernel_at(&mut self, vmid: u32, pc: u64, snapshot: &mut Snapshot) -> Option<Shader> {
        let (base, function) = self.images.find(&mut self.memory, vmid, pc)?;
        let object =
            CodeObject { name: format!("memory at {vmid}@{base:#x}"), load_base: Address(base), bytes: Vec::new() };
        if !snapshot.code_objects.contains(&object) {
            snapshot.code_objects.push(object);
        }
        let Function { name, range } = function?;
        let vmid = Some(vmid as u8);
        for wave in snapshot.waves.iter_mut().filter(|wave| wave.vmid == vmid && wave.pc == Some(Address(pc))) {
            wave.kernel = Some(name.clone());
        }
        let address = Address(range.start);
        let size = range.end - range.start;
        Some(Shader { vmid, address, size, stage: Some("compute".into()), registers: Vec::new() })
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
            let vmid = Some(vmid as u8);
            let address = Address(start);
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
