//! A live card, through the files of XRT's `xocl` driver. Nothing is written, and no register is mapped.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::layout::{self, Layout};
use super::{Kind, Reading, Sample};
use crate::error::{Error, Result};
use crate::model::{Monitor, Source};

/// Above the largest layout, which has 65,535 entries.
const MAX_FILE_BYTES: u64 = 16 << 20;

/// The user function of a card that has a design with debug IP loaded.
pub struct Card {
    folder: PathBuf,
}

impl Card {
    /// `root` stands for `/sys`, for its folder of PCI devices, or for one device. `wanted` is the end of a PCI address.
    pub fn find(root: &Path, wanted: Option<&str>) -> Result<Card> {
        fs::read_dir(root).map_err(Error::reading(root))?;
        let parents = ["bus/pci/devices", "sys/bus/pci/devices", "devices", ""];
        let mut found =
            parents.iter().map(|parent| children(&root.join(parent))).chain([vec![root.to_owned()]]).map(|folders| {
                let cards = folders.into_iter().filter(|folder| !name_of(folder).starts_with("icap"));
                cards
                    .map(|folder| Card { folder })
                    .filter(|card| card.section("debug_ip_layout").is_some())
                    .collect::<Vec<_>>()
            });
        let Some(mut cards) = found.find(|cards| !cards.is_empty()) else {
            return Err(Error::NothingFound(format!(
                "no FPGA card with XRT's driver under {}: check that `xrt-smi examine` lists one",
                root.display()
            )));
        };
        let list = |cards: &[Card]| cards.iter().map(|card| name_of(&card.folder)).collect::<Vec<_>>().join(", ");
        if let Some(wanted) = wanted {
            let all = list(&cards);
            cards.retain(|card| name_of(&card.folder).ends_with(&wanted.to_ascii_lowercase()));
            if cards.is_empty() {
                return Err(Error::Options(format!("no card is at {wanted}: there is {all}")));
            }
        }
        // A management function has the layout too, but not the monitors.
        if cards.iter().any(Card::has_monitors) {
            cards.retain(Card::has_monitors);
        } else {
            cards.drain(..cards.len() - 1);
        }
        if cards.len() > 1 {
            return Err(Error::Options(format!(
                "several cards have monitors: choose from {} with --device",
                list(&cards)
            )));
        }
        Ok(cards.remove(0))
    }

    pub fn sample(&self) -> Result<Sample> {
        let section =
            |name| self.section(name).map_or(Ok(Vec::new()), |path| read(&path).map_err(Error::reading(&path)));
        let monitors = layout::monitors(&section("debug_ip_layout")?)?;
        let layout = Layout { monitors, banks: layout::banks(&section("mem_topology")?)? };
        let subdevices = self.subdevices();
        let mut readings = Vec::new();
        for kind in Kind::ALL {
            for monitor in layout.monitors_of(kind) {
                let is_stream = matches!(kind, Kind::Asm | Kind::Spc);
                let reading = read_monitor(&subdevices, kind, monitor).map_err(|cause| (is_stream, cause));
                readings.push((
                    monitor.name.clone(),
                    reading.unwrap_or_else(|(is_stream, cause)| Reading::Missing { is_stream, cause }),
                ));
            }
        }
        if readings.is_empty() {
            return Err(no_monitors());
        }
        let notes = vec![format!("read from the card at {}", name_of(&self.folder))];
        Ok(Sample { readings, notes, ..Sample::new(Source::Sysfs, layout) })
    }

    /// Sections of the loaded xclbin sit with the `icap` subdevice, or in 2018.2 with the device itself.
    fn section(&self, name: &str) -> Option<PathBuf> {
        let icap = self.subdevices().into_iter().filter(|(name, _)| name == "icap").map(|(_, folder)| folder);
        icap.chain([self.folder.clone()]).map(|folder| folder.join(name)).find(|path| path.is_file())
    }

    fn has_monitors(&self) -> bool {
        self.subdevices().iter().any(|(name, _)| Kind::ALL.iter().any(|&kind| name.starts_with(files_of(kind).0)))
    }

    /// A subdevice goes by the content of its `name` file, or else by its folder's name up to the first dot.
    fn subdevices(&self) -> Vec<(String, PathBuf)> {
        let name = |folder: &Path| match read(&folder.join("name")) {
            Ok(name) => String::from_utf8_lossy(&name).trim().to_owned(),
            Err(_) => name_of(folder).split('.').next().unwrap_or_default().to_owned(),
        };
        let with_name = |folder: PathBuf| {
            (if name_of(&folder).starts_with("icap.") { "icap".into() } else { name(&folder) }, folder)
        };
        children(&self.folder).into_iter().map(with_name).collect()
    }
}

pub(super) fn no_monitors() -> Error {
    Error::NothingFound(
        "the loaded design has no bus monitor: link it with `v++ --profile.data` for counters or `--debug.protocol` \
         for checkers, and load it"
            .into(),
    )
}

/// The start of the subdevice's name, which goes on with the base address in decimal, and the file with its values.
fn files_of(kind: Kind) -> (&'static str, &'static str) {
    match kind {
        Kind::Aim => ("aximm_mon_", "counters"),
        Kind::Am => ("accel_mon_", "counters"),
        Kind::Asm => ("axistream_mon_", "counters"),
        Kind::Lapc => ("lapc_", "status"),
        Kind::Spc => ("spc_", "status"),
        Kind::Deadlock => ("accel_deadlock_", "status"),
    }
}

fn read_monitor(
    subdevices: &[(String, PathBuf)],
    kind: Kind,
    monitor: &Monitor,
) -> std::result::Result<Reading, String> {
    let (prefix, file) = files_of(kind);
    let wanted = format!("{prefix}{}", monitor.base_address.0);
    let folder = subdevices.iter().find(|(name, _)| *name == wanted);
    let path =
        folder.ok_or(format!("the driver has no subdevice {wanted}: it needs XRT from mid-2020 on"))?.1.join(file);
    let bytes = read(&path).map_err(|cause| Error::reading(&path)(cause).to_string())?;
    let values: Vec<_> = String::from_utf8_lossy(&bytes).split_whitespace().map(|word| word.parse().ok()).collect();
    let count = kind.value_count();
    match values.get(..count) {
        Some(values) if values.iter().all(Option::is_some) => Ok(Reading::new(kind, values)),
        _ => Err(format!("{} does not hold {count} decimal numbers", path.display())),
    }
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn children(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut folders: Vec<_> = entries.map(|entry| entry.path()).filter(|path| path.is_dir()).collect();
    folders.sort();
    folders
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
