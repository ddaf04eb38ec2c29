//! Finds the amdgpu cards under a debugfs, and what sysfs knows about them.

use std::fmt;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::chip::{Discovery, GcVersion};
use crate::{Error, Result, os};

/// Where the kernel's files are.
#[derive(Clone, Debug, Default)]
pub struct Roots {
    /// debugfs itself, its `dri` folder, or one card's folder.
    pub debugfs: Option<PathBuf>,
    pub sysfs: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PciAddress {
    domain: u32,
    bus: u8,
    device: u8,
    function: u8,
}

impl FromStr for PciAddress {
    type Err = String;

    /// Takes `0000:03:00.0`, or `03:00.0` as `lspci` prints it.
    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let parse = || {
            let (rest, function) = text.rsplit_once('.')?;
            let (rest, device) = rest.rsplit_once(':')?;
            let (domain, bus) = rest.split_once(':').unwrap_or(("0", rest));
            let [bus, device, function] = [bus, device, function].map(|part| u8::from_str_radix(part, 16).ok());
            let domain = u32::from_str_radix(domain, 16).ok()?;
            Some(PciAddress { domain, bus: bus?, device: device?, function: function? })
        };
        parse().ok_or_else(|| format!("`{text}` is no PCI address such as 0000:03:00.0"))
    }
}

impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04x}:{:02x}:{:02x}.{:x}", self.domain, self.bus, self.device, self.function)
    }
}

/// How a user names a card.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CardName {
    /// The number of its folder under `dri`.
    Instance(u32),
    Pci(PciAddress),
}

impl FromStr for CardName {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let instance = text.strip_prefix("card").unwrap_or(text).parse().map(CardName::Instance);
        (instance.ok().or_else(|| text.parse().map(CardName::Pci).ok()))
            .ok_or_else(|| "give a card's number, or a PCI address such as 0000:03:00.0".into())
    }
}

impl fmt::Display for CardName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            CardName::Instance(number) => number.fmt(f),
            CardName::Pci(address) => address.fmt(f),
        }
    }
}

/// A card's folder in debugfs.
#[derive(Clone, Debug)]
pub struct CardFolder {
    pub path: PathBuf,
    pub instance: Option<u32>,
    pub pci: Option<PciAddress>,
    sysfs: Option<PathBuf>,
}

impl fmt::Display for CardFolder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.instance, self.pci) {
            (Some(instance), Some(pci)) => write!(f, "{instance} ({pci})"),
            (Some(instance), None) => instance.fmt(f),
            (None, Some(pci)) => pci.fmt(f),
            (None, None) => self.path.display().fmt(f),
        }
    }
}

impl Roots {
    /// The card with this name, or all of them in the order of their numbers. The list is never empty.
    pub fn find(&self, name: Option<CardName>) -> Result<Vec<CardFolder>> {
        let cards = self.cards()?;
        let Some(name) = name else { return Ok(cards) };
        let is_named = |card: &&CardFolder| match name {
            CardName::Instance(number) => card.instance == Some(number),
            CardName::Pci(address) => card.pci == Some(address),
        };
        cards.iter().find(is_named).map(|card| vec![card.clone()]).ok_or_else(|| Error::NoSuchCard {
            wanted: name.to_string(),
            found: cards.iter().map(CardFolder::to_string).collect::<Vec<_>>().join(", "),
        })
    }

    fn cards(&self) -> Result<Vec<CardFolder>> {
        let root = self.debugfs.as_deref().unwrap_or(Path::new("/sys/kernel/debug"));
        let mut folders = list(root)?;
        if folders.is_empty() {
            return Err(Error::NoDebugfs(root.into()));
        }
        if folders.contains(&root.join("dri")) {
            folders = list(&root.join("dri"))?;
        }
        folders.push(root.into());
        let mut cards = Vec::new();
        for folder in folders {
            cards.extend(card_in(folder)?);
        }
        // One card has several folders: its render node's (128 and up), and on newer kernels its PCI address.
        cards.sort_by_key(|card| (card.instance.is_none(), card.instance, card.pci));
        let mut distinct: Vec<CardFolder> = Vec::new();
        for mut card in cards {
            if card.pci.is_none() || distinct.iter().all(|other| other.pci != card.pci) {
                card.sysfs = self.sysfs.clone().or_else(|| sysfs_beside(&card.path));
                distinct.push(card);
            }
        }
        if distinct.is_empty() { Err(Error::NoCard(root.into())) } else { Ok(distinct) }
    }
}

fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    entries.map_err(|cause| match cause.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => Error::NoDebugfs(folder.into()),
        _ => Error::from_io(folder, cause),
    })
}

fn card_in(path: PathBuf) -> Result<Option<CardFolder>> {
    let name = match fs::read_to_string(path.join("name")) {
        Err(cause) if cause.kind() == ErrorKind::PermissionDenied => return Err(Error::from_io(&path, cause)),
        name => name.unwrap_or_default(),
    };
    // Such as "amdgpu dev=0000:03:00.0 unique=0000:03:00.0". The partitions of a card are amdgpu_xcp devices.
    let mut words = name.split_whitespace();
    if words.next() != Some("amdgpu") {
        return Ok(None);
    }
    let pci = words.next().and_then(|word| word.trim_start_matches("dev=").parse().ok());
    Ok(Some(CardFolder { instance: number_in_name(&path), pci, path, sysfs: None }))
}

fn number_in_name(path: &Path) -> Option<u32> {
    path.file_name()?.to_str()?.parse().ok()
}

/// This machine's sysfs describes a card only if the folder is a real debugfs.
fn sysfs_beside(card: &Path) -> Option<PathBuf> {
    let card = std::path::absolute(card).ok()?;
    match card.ancestors().find(|folder| folder.ends_with("kernel/debug")) {
        Some(debugfs) => Some(debugfs.parent()?.parent()?.into()),
        None => os::is_debugfs(&card).then(|| "/sys".into()),
    }
}

impl CardFolder {
    pub(crate) fn ring_names(&self) -> Result<Vec<String>> {
        let name_of = |path: &PathBuf| Some(path.file_name()?.to_str()?.strip_prefix("amdgpu_ring_")?.to_owned());
        let mut names: Vec<String> = list(&self.path)?.iter().filter_map(name_of).collect();
        names.sort();
        Ok(names)
    }

    pub(crate) fn discovery(&self) -> Option<Discovery> {
        let sysfs = self.sysfs.as_ref()?;
        let by_address = self.pci.map(|pci| format!("bus/pci/devices/{pci}"));
        let by_number = self.instance.map(|number| format!("class/drm/card{number}/device"));
        let mut devices = by_address.into_iter().chain(by_number);
        let mut cores = devices.find_map(|device| list(&sysfs.join(device).join("ip_discovery/die/0/GC")).ok())?;
        // The driver numbers the XCCs that work from 0, in the order of their instances.
        cores.retain(|core| number_in_name(core).is_some() && first_number(&core.join("harvest")).unwrap_or(0) == 0);
        cores.sort_by_key(|core| number_in_name(core));
        let first = cores.first()?;
        let [major, minor, revision] = ["major", "minor", "revision"].map(|name| first_number(&first.join(name)));
        Some(Discovery {
            version: GcVersion(major?, minor?, revision?),
            register_bases: cores.iter().map(|core| first_number(&core.join("base_addr"))).collect::<Option<_>>()?,
        })
    }
}

fn first_number(file: &Path) -> Option<u32> {
    let text = fs::read_to_string(file).ok()?;
    let word = text.split_whitespace().next()?;
    word.strip_prefix("0x").map_or_else(|| word.parse(), |hex| u32::from_str_radix(hex, 16)).ok()
}
