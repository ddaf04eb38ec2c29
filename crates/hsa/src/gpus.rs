//! The machine's GPUs, and which of them this process sees.

use std::env;
use std::sync::LazyLock;

use wavetrap_run::Machine;

const VISIBILITY: &str = "ROCR_VISIBLE_DEVICES";
/// No real machine is likely to have it, so no real device is taken for one of ours.
pub const PCI_DOMAIN: u16 = 0x7774;
const FIRST_UNIQUE_ID: u64 = u64::from_be_bytes(*b"wavetrap");

pub static MACHINE: LazyLock<Machine> = LazyLock::new(Machine::of_session);

/// By its number in the machine, which is the same for all processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Gpu(pub u8);

impl Gpu {
    pub fn installed() -> impl Iterator<Item = Gpu> {
        (0..MACHINE.gpus).map(Gpu)
    }

    /// In the order in which the process sees them. HIP applies `HIP_VISIBLE_DEVICES` to these by itself.
    pub fn visible() -> &'static [Gpu] {
        static VISIBLE: LazyLock<Vec<Gpu>> = LazyLock::new(|| match env::var_os(VISIBILITY) {
            Some(list) => select(&list.to_string_lossy(), &Gpu::installed().collect::<Vec<_>>()),
            None => Gpu::installed().collect(),
        });
        &VISIBLE
    }

    /// What findings call it. A machine's only GPU needs no name.
    pub fn label(self) -> Option<u8> {
        (MACHINE.gpus > 1).then_some(self.0)
    }

    /// In a set of GPUs.
    pub fn bit(self) -> u8 {
        1 << self.0
    }

    /// In the driver's topology, whose first node is the CPU.
    pub fn node(self) -> u32 {
        u32::from(self.0) + 1
    }

    /// Its bus, device and function. Each has a bus of its own.
    pub fn pci_location(self) -> u32 {
        self.node() << 8
    }

    pub fn unique_id(self) -> u64 {
        FIRST_UNIQUE_ID + u64::from(self.0)
    }

    pub fn uuid(self) -> String {
        format!("GPU-{:016x}", self.unique_id())
    }
}

/// For a process that sees no GPU although it has asked for some.
pub fn reason_for_none(has_hip: bool) -> Option<String> {
    if !Gpu::visible().is_empty() {
        return has_hip.then(reason_for_none_in_hip).flatten();
    }
    let list = env::var(VISIBILITY).ok().filter(|list| !matches!(&**list, "" | "-1"))?;
    let count = wavetrap_model::counted(MACHINE.gpus.into(), "GPU");
    Some(format!("{VISIBILITY}={list} leaves none of the machine's {count}; unset it, or raise --gpus"))
}

/// HIP takes the first of its two variables that is not empty, and ends the list at a number that is too high.
fn reason_for_none_in_hip() -> Option<String> {
    let with_list = |name| env::var(name).ok().filter(|list| !list.is_empty()).map(|list| (name, list));
    let (name, list) = ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"].into_iter().find_map(with_list)?;
    let first: usize = list.split(',').next()?.trim().parse().ok()?;
    let visible = Gpu::visible().len();
    let count = wavetrap_model::counted(visible as u64, "GPU");
    (first >= visible)
        .then(|| format!("{name}={list} leaves none of this process's {count}; unset it, or raise --gpus"))
}

/// As in AMD's runtime, an entry is a number or the start of one GPU's UUID, and the list ends at one that is neither
/// or is repeated.
fn select(list: &str, installed: &[Gpu]) -> Vec<Gpu> {
    let named = |entry: &str| match entry.parse::<usize>() {
        Ok(index) => installed.get(index).copied(),
        Err(_) => {
            let start = entry.to_ascii_uppercase();
            let fits = |gpu: &&Gpu| start.len() > "GPU-".len() && gpu.uuid().to_ascii_uppercase().starts_with(&start);
            let mut fitting = installed.iter().filter(fits);
            fitting.next().copied().filter(|_| fitting.next().is_none())
        }
    };
    let mut selected = Vec::new();
    for gpu in list.split(',').map(str::trim).map_while(named) {
        if selected.contains(&gpu) {
            break;
        }
        selected.push(gpu);
    }
    selected
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_selects_and_orders_up_to_its_first_bad_entry() {
        let installed = [0, 1, 2, 3].map(Gpu);
        for (list, expected) in [
            ("2, 0", &[2, 0][..]),
            ("", &[]),
            ("-1", &[]),
            ("1,4,2", &[1]),
            ("1,3,1,2", &[1, 3]),
            ("0,,1", &[0]),
            ("gpu-7761766574726173,0", &[3, 0]),
            ("GPU-7761", &[]),
            ("99999999999999999999999", &[]),
        ] {
            let numbers: Vec<_> = select(list, &installed).iter().map(|gpu| gpu.0).collect();
            assert_eq!(numbers, expected, "{list}");
        }
    }
}
