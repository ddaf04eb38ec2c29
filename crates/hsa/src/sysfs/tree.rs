//! The files that Linux's amdgpu driver makes for a machine like ours. Their figures are those of `topology`.

use std::fmt::Display;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use wavetrap_isa::Target;

use crate::gpus::{Gpu, PCI_DOMAIN};
use crate::topology::{self, Agent, Link};

const AMD: u32 = 0x1002;
const KFD: &str = "sys/devices/virtual/kfd/kfd";
const FIRST_RENDER_MINOR: u64 = 128;
/// In MHz.
const CLOCK: u64 = 1000;

/// Gives the root of the tree for this chip. Processes that build it at once each make a draft, and one of them wins.
pub fn provide(session: &Path, target: Target) -> io::Result<PathBuf> {
    let root = session.join(format!("machine-{target}"));
    if !root.exists() {
        let draft = root.with_extension(std::process::id().to_string());
        Tree { root: &draft, target }.build()?;
        if let Err(error) = fs::rename(&draft, &root) {
            return root.exists().then_some(root).ok_or(error);
        }
    }
    Ok(root)
}

struct Tree<'a> {
    root: &'a Path,
    target: Target,
}

fn agents() -> impl Iterator<Item = Agent> {
    [Agent::Cpu].into_iter().chain(Gpu::installed().map(Agent::Gpu))
}

impl Tree<'_> {
    /// Makes the folders that lead to it.
    fn place(&self, path: &str) -> io::Result<PathBuf> {
        let path = self.root.join(path);
        path.parent().map_or(Ok(()), fs::create_dir_all).map(|()| path)
    }

    fn file(&self, path: &str, text: impl Display) -> io::Result<()> {
        fs::write(self.place(path)?, format!("{text}\n"))
    }

    fn properties(&self, path: &str, list: &[(&str, u64)]) -> io::Result<()> {
        self.file(path, list.iter().map(|(name, value)| format!("{name} {value}")).collect::<Vec<_>>().join("\n"))
    }

    fn build(&self) -> io::Result<()> {
        // Programs open it to see whether they may use the GPU.
        symlink("/dev/null", self.place("dev/kfd")?)?;
        symlink("../../devices/virtual/kfd/kfd", self.place("sys/class/kfd/kfd")?)?;
        self.file("sys/module/amdgpu/initstate", "live")?;
        self.file("sys/module/amdgpu/parameters/pcie_p2p", "Y")?;
        self.file(&format!("{KFD}/topology/generation_id"), 1)?;
        let platform = ["platform_oem", "platform_id", "platform_rev"].map(|name| (name, 0));
        self.properties(&format!("{KFD}/topology/system_properties"), &platform)?;
        agents().try_for_each(|agent| self.node(agent))?;
        Gpu::installed().try_for_each(|gpu| self.pci_device(gpu))
    }

    fn node(&self, agent: Agent) -> io::Result<()> {
        let folder = format!("{KFD}/topology/nodes/{}", agent.node());
        self.file(&format!("{folder}/gpu_id"), agent.node())?;
        self.file(&format!("{folder}/name"), if agent.is_gpu() { self.target.name() } else { "" })?;
        const PRIVATE_FRAME_BUFFER: u64 = 2;
        let bank = [
            ("heap_type", if agent.is_gpu() { PRIVATE_FRAME_BUFFER } else { 0 }),
            ("size_in_bytes", topology::capacity()),
            ("flags", 0),
            ("width", 256),
            ("mem_clk_max", CLOCK),
        ];
        self.properties(&format!("{folder}/mem_banks/0/properties"), &bank)?;
        fs::create_dir(self.place(&format!("{folder}/caches"))?)?;

        // A way through the CPU's bus is not a link of the node's own.
        let is_direct = |other: &Agent| {
            agent == Agent::Cpu || *other == Agent::Cpu || Link::between(agent, *other, self.target).is_xgmi
        };
        let (direct, indirect): (Vec<_>, Vec<_>) = agents().filter(|&other| other != agent).partition(is_direct);
        self.links(&format!("{folder}/io_links"), agent, &direct)?;
        self.links(&format!("{folder}/p2p_links"), agent, &indirect)?;
        self.properties(&format!("{folder}/properties"), &self.node_properties(agent, [direct.len(), indirect.len()]))
    }

    fn links(&self, folder: &str, from: Agent, others: &[Agent]) -> io::Result<()> {
        const PCIE: u64 = 2;
        const XGMI: u64 = 11;
        const ENABLED: u64 = 1;
        fs::create_dir(self.place(folder)?)?;
        others.iter().enumerate().try_for_each(|(index, &to)| {
            let link = Link::between(from, to, self.target);
            let megabytes_a_second = if link.is_xgmi { 50_000 } else { 32_000 };
            let properties = [
                ("type", if link.is_xgmi { XGMI } else { PCIE }),
                ("version_major", 0),
                ("version_minor", 0),
                ("node_from", from.node().into()),
                ("node_to", to.node().into()),
                ("weight", link.weight.into()),
                ("min_latency", 0),
                ("max_latency", 0),
                ("min_bandwidth", megabytes_a_second),
                ("max_bandwidth", megabytes_a_second),
                ("recommended_transfer_size", 0),
                ("flags", ENABLED),
            ];
            self.properties(&format!("{folder}/{index}/properties"), &properties)
        })
    }

    fn node_properties(&self, agent: Agent, [io_links, p2p_links]: [usize; 2]) -> Vec<(&'static str, u64)> {
        let target = self.target;
        let gpu = agent.gpu();
        let of_gpu = |value: u32| gpu.map_or(0, |_| value.into());
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let simds = topology::simds_per_unit(target);
        let dies = topology::dies(target);
        let is_in_hive = Gpu::installed().count() > 1 && Link::between(agent, agent, target).is_xgmi;
        let mut properties = vec![
            ("cpu_cores_count", if agent.is_gpu() { 0 } else { cores as u64 }),
            ("simd_count", of_gpu(target.compute_units() * simds)),
            ("mem_banks_count", 1),
            ("caches_count", 0),
            ("io_links_count", io_links as u64),
            ("p2p_links_count", p2p_links as u64),
            ("cpu_core_id_base", 0),
            ("simd_id_base", of_gpu(0x8000_0000 + (agent.node() << 12))),
            ("max_waves_per_simd", of_gpu(topology::waves_per_unit(target) / simds)),
            ("lds_size_in_kb", of_gpu(target.max_lds_bytes() >> 10)),
            ("gds_size_in_kb", 0),
            ("num_gws", of_gpu(if target.has_cooperative_launch() { 64 } else { 0 })),
            ("wave_front_size", of_gpu(target.default_wave_size().lanes() as u32)),
            ("array_count", of_gpu(dies)),
            ("simd_arrays_per_engine", of_gpu(1)),
            ("cu_per_simd_array", of_gpu(target.compute_units() / dies)),
            ("simd_per_cu", of_gpu(simds)),
            ("max_slots_scratch_cu", of_gpu(32)),
            ("gfx_target_version", of_gpu(target_version(target.name()).unwrap_or(0))),
            ("vendor_id", of_gpu(AMD)),
            ("device_id", 0),
            ("location_id", gpu.map_or(0, Gpu::pci_location).into()),
            ("domain", of_gpu(PCI_DOMAIN.into())),
            ("drm_render_minor", gpu.map_or(0, |gpu| FIRST_RENDER_MINOR + u64::from(gpu.0))),
            ("hive_id", if is_in_hive { Gpu(0).unique_id() } else { 0 }),
            ("num_sdma_engines", of_gpu(2)),
            ("num_sdma_xgmi_engines", 0),
            ("num_sdma_queues_per_engine", of_gpu(8)),
            ("num_cp_queues", of_gpu(128)),
        ];
        if let Some(gpu) = gpu {
            properties.push(("max_engine_clk_fcompute", CLOCK));
            let absent = ["local_mem_size", "fw_version", "capability", "debug_prop", "sdma_fw_version"];
            properties.extend(absent.map(|name| (name, 0)));
            properties.extend([("unique_id", gpu.unique_id()), ("num_xcc", dies.into())]);
        }
        properties.push(("max_engine_clk_ccompute", CLOCK));
        properties
    }

    /// Each GPU hangs on a root bus of its own.
    fn pci_device(&self, gpu: Gpu) -> io::Result<()> {
        let bus = format!("{PCI_DOMAIN:04x}:{:02x}", gpu.pci_location() >> 8);
        let device = format!("devices/pci{bus}/{bus}:00.0");
        for (name, text) in [
            ("class", "0x038000"),
            ("vendor", &format!("{AMD:#06x}")),
            ("device", "0x0000"),
            ("subsystem_vendor", &format!("{AMD:#06x}")),
            ("subsystem_device", "0x0000"),
            ("max_link_speed", "16.0 GT/s PCIe"),
            ("max_link_width", "16"),
            ("numa_node", "0"),
        ] {
            self.file(&format!("sys/{device}/{name}"), text)?;
        }
        let bus_folder = format!("devices/pci{bus}/pci_bus/{bus}");
        fs::create_dir(self.place(&format!("sys/{bus_folder}"))?)?;
        symlink(format!("../../{bus_folder}"), self.place(&format!("sys/class/pci_bus/{bus}"))?)?;
        symlink(format!("../../../{device}"), self.place(&format!("sys/bus/pci/devices/{bus}:00.0"))?)
    }
}

/// 90010 for gfx90a: two decimal digits each for the name's last two, which are hexadecimal.
fn target_version(name: &str) -> Option<u32> {
    let digits = name.strip_prefix("gfx")?;
    let (major, rest) = digits.split_at_checked(digits.len().checked_sub(2)?)?;
    let rest = u32::from_str_radix(rest, 16).ok()?;
    Some(major.parse::<u32>().ok()? * 10_000 + rest / 16 * 100 + rest % 16)
}
