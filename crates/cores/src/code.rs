//! The runtime's list of code objects, which has the form of the dynamic linker's `r_debug` and `link_map`.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use wavetrap_code::CodeObject;
use wavetrap_files::Content;

use crate::bytes::{put_u32, put_u64};
use crate::memory::Memory;

const FIRST_LINK: usize = 8;
const LINK_NAME: usize = 8;
const LINK_NEXT: usize = 24;
/// Of an `r_debug`, and of a `link_map`.
const RECORD_BYTES: usize = 40;
const MOST_LINKS: usize = 1 << 17;
const LONGEST_URI: usize = 8192;
/// Of all code objects that are read.
const MOST_CODE_BYTES: usize = 1 << 30;
const MOST_OBJECTS: usize = 256;

pub struct Loaded {
    pub base: u64,
    pub uri: String,
    /// `None` if neither the core nor this machine has it.
    pub object: Option<CodeObject>,
}

/// That of the protocol between the runtime's trap handler and debuggers.
pub fn debug_version(memory: &Memory, record: u64) -> Option<u32> {
    memory.u32(record).filter(|version| (1..256).contains(version))
}

/// Those that hold one of `addresses`. A process can have thousands of others.
pub fn loaded_at(memory: &Memory, record: u64, addresses: &BTreeSet<u64>) -> Vec<Loaded> {
    let field = |link: u64, offset: usize| memory.u64(link.wrapping_add(offset as u64)).filter(|&value| value != 0);
    let links = std::iter::successors(field(record, FIRST_LINK), |&link| field(link, LINK_NEXT)).take(MOST_LINKS);
    let names: BTreeMap<u64, u64> =
        links.filter_map(|link| Some((memory.u64(link)?, field(link, LINK_NAME)?))).collect();
    let wanted: BTreeMap<_, _> = addresses.iter().filter_map(|address| names.range(..=address).next_back()).collect();
    let mut left = MOST_CODE_BYTES;
    let load = |(&base, &name): (&u64, &u64)| {
        let text = memory.bytes_from(name).iter().take(LONGEST_URI).take_while(|&&byte| byte != 0);
        let uri = String::from_utf8_lossy(&text.copied().collect::<Vec<_>>()).into_owned();
        Loaded { base, object: object_of(memory, base, &uri, &mut left), uri }
    };
    wanted.into_iter().take(MOST_OBJECTS).map(load).collect()
}

/// `memory://PID#offset=0x7f00&size=900` or `file:///path#offset=4096&size=900`.
fn object_of(memory: &Memory, base: u64, uri: &str, left: &mut usize) -> Option<CodeObject> {
    let (place, range) = uri.split_once(['#', '?']).unwrap_or((uri, ""));
    let number = |key: &str| {
        let text = range.split('&').find_map(|part| part.strip_prefix(key))?;
        text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| usize::from_str_radix(digits, 16)).ok()
    };
    let offset = number("offset=").unwrap_or(0);
    let mut spend = |size| left.checked_sub(size).map(|rest| *left = rest).map(|()| size);
    let Some(path) = place.strip_prefix("file://") else {
        return CodeObject::parse(&*memory.read(offset as u64, spend(number("size=")?)?)?).ok();
    };
    let path: Vec<u8> = percent_encoding::percent_decode_str(path).collect();
    let file = Content::of(Some(Path::new(OsStr::from_bytes(&path))).filter(|path| path.is_file())?).ok()?;
    let rest = file.get(offset..)?;
    let object = CodeObject::parse(rest.get(..spend(number("size=").unwrap_or(rest.len()))?)?).ok()?;
    // The file may have been rebuilt since, and a stranger's core does not get to name files that it has not seen.
    let mut code = object.segments().iter().filter(|segment| segment.is_executable).peekable();
    let is_loaded = |segment: &wavetrap_code::Segment| {
        let bytes = object.bytes().get(segment.file_range.clone()).unwrap_or_default();
        !bytes.is_empty() && memory.read(base.wrapping_add(segment.address), bytes.len()).as_deref() == Some(bytes)
    };
    (code.peek().is_some() && code.all(is_loaded)).then_some(object)
}

/// An `r_debug` that is to lie at `address`, and after it the links, their names and the ELF files.
pub fn write_list(address: u64, version: u32, objects: &[wavetrap_model::CodeObject]) -> Vec<u8> {
    let mut list = vec![0; RECORD_BYTES * (1 + objects.len())];
    put_u32(&mut list, 0, version);
    let mut pointer_to_link = FIRST_LINK;
    for (object, link) in objects.iter().zip((RECORD_BYTES..).step_by(RECORD_BYTES)) {
        let file = address + list.len() as u64;
        list.extend(&object.bytes);
        let name = address + list.len() as u64;
        list.extend(format!("memory://{}#offset={file:#x}&size={}\0", std::process::id(), object.bytes.len()).bytes());
        list.resize(list.len().next_multiple_of(8), 0);
        put_u64(&mut list, std::mem::replace(&mut pointer_to_link, link + LINK_NEXT), address + link as u64);
        put_u64(&mut list, link, object.load_base.0);
        put_u64(&mut list, link + LINK_NAME, name);
    }
    list
}
