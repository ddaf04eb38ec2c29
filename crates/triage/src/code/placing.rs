//! Finds where a code object was loaded, for a dump that has only addresses.
//!
//! Each place that a wave is at proposes load addresses, and each proposal is checked against all that the dump says
//! of every place: machine words, mnemonics, symbol offsets and source lines. The wrong file must not give
//! plausible lines, so one contradiction rules a proposal out, and a tie is left undecided.

use std::collections::{BTreeMap, HashSet};

use wavetrap_code::{CodeObject, Error, Kernel, find_images};
use wavetrap_isa::{Target, WaveSize};
use wavetrap_model::{Address, Family, Location, Snapshot, unnamed_kernel};

use super::{CodeLine, CodeMap, Reach, object};
use crate::words::file_name;

const PAGE: u64 = 4096;
const MOST_PLACES: usize = 64;

/// What a dump says of one PC.
struct Place {
    pc: Address,
    wave_size: WaveSize,
    location: Location,
    lines: Vec<CodeLine>,
}

/// Adds to the snapshot those code objects in `file` that its waves are in, or else a note that none is.
///
/// `base` is the load address, if the user knows it.
pub fn add_code(snapshot: &mut Snapshot, name: &str, file: &[u8], base: Option<Address>) -> Result<(), Error> {
    let images: Vec<_> = find_images(file).flatten().filter(|image| image.target.is_some()).collect();
    let is_stated = |target: Target| Some(target.name()) == snapshot.target.as_deref();
    let has_stated = images.iter().any(|image| image.target.is_some_and(is_stated));
    let wanted = images.iter().filter(|image| !has_stated || image.target.is_some_and(is_stated));
    let mut objects: Vec<CodeObject> = wanted.filter_map(|image| image.parse().ok()).collect();
    if objects.is_empty() {
        objects = wavetrap_code::load_all(file, None)?;
    }
    objects.sort_by_key(|object| Some(Family::of(object.target())) != snapshot.family());
    let has_named = name_arguments(snapshot, &objects);
    if !place(snapshot, name, &objects, base) && !has_named {
        let advice = match base {
            _ if snapshot.waves.is_empty() => "the dump has no waves",
            Some(_) => "no wave is in its code at that address",
            None => {
                "the dump does not match it, or says too little to find its load address; give that as FILE@0xADDRESS"
            }
        };
        snapshot.notes.push(format!("{name} was not used: {advice}"));
    }
    name_kernels(snapshot);
    Ok(())
}

/// A core file has only the addresses of the kernels whose code objects it lacks.
fn name_kernels(snapshot: &mut Snapshot) {
    let code = CodeMap::new(snapshot);
    let mut names = BTreeMap::new();
    for (base, object) in &code.objects {
        let named = |kernel: &Kernel| (unnamed_kernel(base.plus(kernel.descriptor_address)), kernel.name.clone());
        names.extend(object.kernels().iter().map(named));
    }
    for dispatch in &mut snapshot.dispatches {
        dispatch.kernel = names.get(&dispatch.kernel).unwrap_or(&dispatch.kernel).clone();
    }
}

/// HIP's log has only the positions of a kernel's arguments. Says whether some kernel of the log is among `objects`.
fn name_arguments(snapshot: &mut Snapshot, objects: &[CodeObject]) -> bool {
    let mut is_used = false;
    for given in snapshot.dispatch_arguments.iter_mut().filter(|given| !given.listed.is_empty()) {
        let Some(dispatch) = snapshot.dispatches.get(given.dispatch as usize) else { continue };
        let parameters_in = |object: &CodeObject| Some(object.parameters(kernel_named(object, &dispatch.kernel)?));
        let Some(parameters) = objects.iter().find_map(parameters_in) else { continue };
        for passed in given.listed.iter_mut().filter(|passed| passed.name.is_none()) {
            passed.name = parameters.get(passed.position as usize).and_then(|parameter| parameter.name.clone());
        }
        is_used = true;
    }
    is_used
}

fn place(snapshot: &mut Snapshot, name: &str, objects: &[CodeObject], base: Option<Address>) -> bool {
    let code = CodeMap::new(snapshot);
    let mut seen = HashSet::new();
    let mut parts = BTreeMap::<u32, Vec<Place>>::new();
    for wave in snapshot.waves.iter().filter(|wave| !wave.torn && seen.insert((wave.part, wave.pc))) {
        let places = parts.entry(wave.part).or_default();
        if let Some(pc) = wave.pc.filter(|_| places.len() < MOST_PLACES) {
            places.push(Place {
                pc,
                wave_size: code.wave_size(wave),
                location: code.locate(wave),
                lines: code.around(wave, Reach::of(4)),
            });
        }
    }
    let stated: Vec<Address> = snapshot.code_objects.iter().map(|object| object.load_base).collect();
    let mut placed = BTreeMap::new();
    for mut places in parts.into_values() {
        let mut tries = 0;
        while let Some(place) = places.get(tries) {
            let proposals = objects.iter().enumerate().flat_map(|(index, object)| {
                base.map_or_else(|| proposals(object, place, &stated), |base| vec![base])
                    .into_iter()
                    .map(move |base| (index, base))
            });
            let merit = |(index, at): (usize, Address)| {
                let object: &CodeObject = &objects[index];
                let inside = places.iter().filter(|place| holds(object, at, place.pc));
                let support = inside.map(|place| agreement(object, at, place)).sum::<Option<u32>>();
                let support = if base.is_some() { support.unwrap_or(0) + 1 } else { support? };
                (holds(object, at, place.pc) && support > 0).then_some((
                    support + u32::from(stated.contains(&at)),
                    index,
                    at,
                ))
            };
            let mut ranked: Vec<_> = proposals.filter_map(merit).collect();
            ranked.sort_by_key(|&(support, index, at)| (u32::MAX - support, index, at));
            // The same code for two chips is no tie: either gives the right symbols.
            let is_tie = |best: &(u32, usize, Address)| {
                ranked.iter().any(|other| other.0 == best.0 && other.1 == best.1 && other.2 != best.2)
            };
            let Some(&(_, index, at)) = ranked.first().filter(|best| !is_tie(best)) else {
                tries += 1;
                continue;
            };
            places.retain(|place| !holds(&objects[index], at, place.pc));
            tries = 0;
            placed.insert(at, index);
        }
    }
    for (&load_base, &index) in &placed {
        snapshot.code_objects.retain(|known| known.load_base != load_base);
        let bytes = objects[index].bytes().to_vec();
        snapshot.code_objects.push(wavetrap_model::CodeObject { name: name.into(), load_base, bytes });
    }
    !placed.is_empty()
}

fn holds(object: &CodeObject, base: Address, pc: Address) -> bool {
    object.section_at(pc.0.wrapping_sub(base.0)).is_some_and(|section| section.is_executable)
}

/// The last identifier of a name before its template arguments and signature, which survives any demangler.
fn stem(name: &str) -> &str {
    let name = name.trim_start_matches("void ").trim_start_matches("(anonymous namespace)");
    name.split(['<', '(']).next().unwrap_or(name).rsplit([' ', ':']).next().unwrap_or(name)
}

fn proposals(object: &CodeObject, place: &Place, stated: &[Address]) -> Vec<Address> {
    let base_for = |address: u64| Address(place.pc.0.wrapping_sub(address));
    let mut bases: Vec<Address> = if let (Some(name), Some(offset)) = (&place.location.symbol, place.location.offset) {
        let named = object.functions().filter(|function| function.name.contains(stem(name)) && offset < function.size);
        named.map(|function| base_for(function.address + offset)).collect()
    } else {
        // Loaders of code objects keep to pages. Graphics drivers copy code to any multiple of 256 bytes.
        let step = if place.lines.iter().map(|line| line.words.len()).sum::<usize>() >= 4 { 256 } else { PAGE };
        let sections = object.sections().iter().filter(|section| section.is_executable);
        let starts =
            sections.map(|section| (section.address / step * step + place.pc.0 % step, section.address + section.size));
        starts.flat_map(|(start, end)| (start..end).step_by(step as usize)).map(base_for).collect()
    };
    bases.extend(stated);
    bases.retain(|&base| holds(object, base, place.pc) && agreement(object, base, place).is_some());
    bases.sort_unstable();
    bases.dedup();
    bases
}

/// How many of the dump's facts hold if `object` is at `base`. `None` if one does not.
fn agreement(object: &CodeObject, base: Address, place: &Place) -> Option<u32> {
    let mut support = 0;
    let address = place.pc.0.wrapping_sub(base.0);
    let function = object.symbol_at(address);
    // A listing can start in the middle of an instruction, or run on past the function's end.
    let in_function =
        |line: &&CodeLine| function.is_none_or(|f| line.address.offset_in(base.plus(f.address), f.size).is_some());
    for line in place.lines.iter().filter(in_function) {
        let bytes = object.bytes_from(line.address.0.wrapping_sub(base.0));
        if !line.words.is_empty() {
            (super::decode::words(bytes, 4 * line.words.len()) == line.words).then_some(())?;
        } else {
            let decoder = super::Decoder { target: Some(object.target()), wave_size: place.wave_size };
            let mnemonic = |line: &CodeLine| line.listed().map(|listed| listed.mnemonic);
            (mnemonic(&decoder.line(bytes, line.address)?)? == mnemonic(line)?).then_some(())?;
        }
        support += 1;
    }
    let said = &place.location;
    if let Some(offset) = said.offset {
        (function?.address.wrapping_add(offset) == address).then_some(())?;
        support += 1;
    }
    let own = object::locate(object, base, place.pc, place.wave_size);
    if let (Some((file, line)), Some(own_file)) = (said.file.as_deref().zip(said.line), own.file.as_deref()) {
        let is_here = |file_there: Option<&str>, line_there| {
            file_there.map(file_name) == Some(file_name(file)) && line_there == Some(line)
        };
        let is_same = is_here(Some(own_file), own.line)
            || own.frames.iter().any(|frame| is_here(frame.file.as_deref(), frame.line));
        (is_same || support > 0).then_some(())?;
        support += u32::from(is_same);
    }
    if let Some(name) = said.symbol.as_ref().or(said.function.as_ref()) {
        support += u32::from(own.symbol.iter().chain(&own.function).any(|own| stem(own) == stem(name)));
    }
    Some(support)
}

pub(crate) fn kernel_named<'a>(object: &'a CodeObject, name: &str) -> Option<&'a Kernel> {
    let kernels = || object.kernels().iter();
    kernels().find(|kernel| kernel.name == name).or_else(|| kernels().find(|kernel| kernel.demangled_name() == name))
}
