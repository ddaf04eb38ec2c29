//! Cards and XRT's files. Every fixture is synthetic: it follows the driver's source, not a capture.

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;
use wavetrap_bus::card::{Card, Kind, Sample};
use wavetrap_bus::{Address, Error, Report, Result, Side, VerdictKind};

use crate::script::broken_rules;

pub const XRT_SMI: &str = include_str!("synthetic-xrt-smi.json");

/// The type, the subdevice, its file, the name and what it holds at rest. The base address is 4096 times the place.
const MONITORS: [(u8, &str, &str, &str, &str); 6] = [
    (3, "aximm_mon", "counters", "/krnl_1/m_axi_gmem-DDR[0]", "64 2 30 9 128 4 100 7 0 4096 1 8192 2"),
    (1, "lapc", "status", "/krnl_1/m_axi_gmem", "0 0 0 0 0 0 0 0 0"),
    (7, "accel_mon", "counters", "krnl_1", "0 1 500 0 0 40 500 1 0 4294967295"),
    (8, "axistream_mon", "counters", "krnl_1/out-krnl_2/in", "3 96 30 4 5"),
    (9, "spc", "status", "krnl_1/out", "0 0 0"),
    (14, "accel_deadlock", "status", "detector", "0"),
];

fn layout() -> Vec<u8> {
    let mut bytes = (MONITORS.len() as u64).to_le_bytes().to_vec();
    for (place, (kind, _, _, name, _)) in MONITORS.into_iter().enumerate() {
        bytes.extend([kind, 0, 0x8, 1, 0, 0, 0, 0]);
        bytes.extend((place as u64 * 4096).to_le_bytes());
        bytes.extend(format!("{name:\0<128}").bytes());
    }
    bytes
}

pub fn xclbin() -> Vec<u8> {
    let mut bytes = vec![0; 496];
    bytes[..7].copy_from_slice(b"xclbin2");
    for (at, value) in [(304, 496 + layout().len()), (448, 1), (456, 9), (480, 496), (488, layout().len())] {
        bytes[at..at + 8].copy_from_slice(&(value as u64).to_le_bytes());
    }
    [bytes, layout()].concat()
}

struct SyntheticSysfs(TempDir);

impl SyntheticSysfs {
    fn new() -> Self {
        let sysfs = SyntheticSysfs(tempfile::tempdir().unwrap());
        sysfs.write("icap.u.1/debug_ip_layout", &layout());
        sysfs.write("../0000:3b:00.0/icap.m.1/debug_ip_layout", &layout());
        // One bank of 1 MiB at zero.
        sysfs.write("icap.u.1/mem_topology", &[1, 0x101, 1024, 0, u64::from(b'D'), 0].map(u64::to_le_bytes).concat());
        for (place, (_, subdevice, _, _, values)) in MONITORS.into_iter().enumerate() {
            sysfs.write(&format!("{subdevice}.u.9/name"), format!("{subdevice}_{}\n", place * 4096).as_bytes());
            sysfs.set(subdevice, values);
        }
        sysfs
    }

    fn device(&self) -> PathBuf {
        self.0.path().join("bus/pci/devices/0000:3b:00.1")
    }

    fn write(&self, name: &str, content: &[u8]) {
        let path = self.device().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn set(&self, subdevice: &str, values: &str) -> &Self {
        let file = MONITORS.iter().find(|monitor| monitor.1 == subdevice).unwrap().2;
        self.write(&format!("{subdevice}.u.9/{file}"), (values.replace(' ', "\n") + "\n").as_bytes());
        self
    }

    fn sample(&self) -> Sample {
        Card::find(self.0.path(), None).unwrap().sample().unwrap()
    }

    fn report(&self) -> Result<Report> {
        self.sample().report(None)
    }

    fn between(&self, subdevice: &str, before: &str, after: &str) -> Report {
        let earlier = self.set(subdevice, before).sample();
        self.set(subdevice, after).sample().report(Some(&earlier)).unwrap()
    }
}

#[test]
fn a_card_at_rest_joins_counters_and_checkers() {
    let sysfs = SyntheticSysfs::new();
    let report = sysfs.report().unwrap();
    let [port, stream] = &report.ports[..] else { panic!("{}", report.to_text()) };
    assert_eq!((report.verdict.kind, port.checked, stream.checked), (VerdictKind::Clean, true, true));
    assert_eq!([port.write_bytes, port.read_bytes, stream.write_bytes], [64, 128, 96].map(Some));
    assert_eq!([port.write_latency, port.read_latency].map(|latency| latency.unwrap().mean), [15.0, 25.0]);
    assert_eq!((port.last_read_address, report.compute_units[0].min_cycles), (Some(Address(8192)), None));
    for root in [sysfs.device(), sysfs.device().join("..")] {
        assert!(Card::find(&root, Some("3B:00.1")).unwrap().sample().is_ok());
    }
    assert!(matches!(Card::find(sysfs.0.path(), Some("af:00.1")), Err(Error::Options(_))));
}

#[test]
fn two_samples_show_what_has_stopped() {
    let sysfs = SyntheticSysfs::new();
    let stuck = |cycles| format!("64 2 30 9 128 4 100 {cycles} 1 4096 1 8192 2");
    let report = sysfs.between("aximm_mon", &stuck(7), &stuck(9000));
    assert_eq!(
        (report.verdict.kind, report.verdict.side, report.ports[0].moving),
        (VerdictKind::Hang, None, Some(false))
    );
    assert!(report.verdict.message.contains("last read address is 0x2000"));
    let report = sysfs.set("lapc", "1 0 0 0 2 0 0 0 2").between("aximm_mon", &stuck(7), &stuck(9000));
    assert_eq!((report.verdict.side, report.ports[0].waits[0].signal.as_deref()), (Some(Side::Slave), Some("RVALID")));

    let sysfs = SyntheticSysfs::new();
    let report = sysfs.between("aximm_mon", &stuck(7), "64 2 30 9 192 5 100 9 1 4096 1 8256 2");
    assert_eq!((report.verdict.kind, report.ports[0].moving), (VerdictKind::Clean, Some(true)));
    let sysfs = SyntheticSysfs::new();
    let report = sysfs.between("axistream_mon", "3 96 30 4 5", "3 96 930 904 5");
    assert_eq!((report.verdict.kind, report.verdict.side), (VerdictKind::Hang, Some(Side::Slave)));
    let report = sysfs.between("accel_mon", "0 1 5 0 0 40 5 1 0 0", "0 1 905 0 0 940 905 1 0 0");
    assert!(report.compute_units[0].state.as_ref().unwrap().contains("stalled on memory for 900 cycles"));
    assert_eq!(sysfs.set("accel_deadlock", "1").report().unwrap().verdict.kind, VerdictKind::Hang);
}

#[test]
fn a_last_address_outside_the_banks_is_a_finding() {
    let report = SyntheticSysfs::new().set("aximm_mon", "4 1 0 0 4 1 0 0 0 1048575 0 1048576 0").report().unwrap();
    assert_eq!(report.verdict.kind, VerdictKind::StrayAddress);
    assert_eq!(report.ports[0].stray_addresses, [Address(1 << 20)]);
}

#[test]
fn status_words_are_tested_for_validity() {
    let sysfs = SyntheticSysfs::new();
    for invalid in [
        "2 1 0 0 0 1 0 0 0",
        "1 0 0 0 0 0 0 0 0",
        "0 1 0 0 0 0 0 0 0",
        "1 2 0 0 0 1 0 0 0",
        "1 1 0 0 32 1 0 0 0",
        "1 2 3",
    ] {
        let report = sysfs.set("lapc", invalid).report().unwrap();
        assert_eq!((report.verdict.kind, report.ports[0].violations.len()), (VerdictKind::Unreadable, 0), "{invalid}");
    }
    for (odd, count) in [("0 1 0 0 0 1 0 0 0", 1), ("1 7 0 0 0 6 0 0 0", 3)] {
        let port = &sysfs.set("lapc", odd).report().unwrap().ports[0];
        assert_eq!((port.violations.len(), port.notes.len(), port.violations[0].first), (count, 1, true), "{odd}");
    }
    assert!(sysfs.set("spc", "1 4096 4096").report().unwrap().ports[1].unreadable);
    assert_eq!(broken_rules(&sysfs.set("spc", "1 32 32").report().unwrap().ports[1]), ["AXI4STREAM_ERRM_TLAST_STABLE"]);
}

#[test]
fn all_ones_is_a_dead_card() {
    assert!(matches!(
        SyntheticSysfs::new().set("lapc", &["4294967295"; 9].join(" ")).report(),
        Err(Error::DeadCard(_))
    ));
    assert!(matches!(Sample::parse(&[0xff; 2712], None, None), Err(Error::DeadCard(_))));
}

#[test]
fn xrt_smi_json_is_read() {
    let sample = Sample::parse(XRT_SMI.as_bytes(), None, None).unwrap();
    let report = sample.report(None).unwrap();
    let [port] = &report.ports[..] else { panic!("{}", report.to_text()) };
    assert_eq!([port.write_bytes, port.read_bytes, port.outstanding], [4099, 8192, 1].map(Some));
    assert_eq!(broken_rules(port), ["AXI_ERRM_WDATA_NUM", "RECS_WRITE_TO_BVALID_MAX_WAIT"]);
    assert_eq!((report.memory_banks.len(), report.compute_units[0].memory_stall_cycles), (1, 0x30));
    assert!(sample.report(Some(&sample)).unwrap().verdict.message.contains("A likely cause"));
}

#[test]
fn older_struct_dumps_are_read_and_named() {
    let design = Sample::parse(&xclbin(), None, None).unwrap().into_layout().unwrap();
    for (size, width) in [(1376, 4), (2496, 8)] {
        let mut bytes = vec![0; size];
        (0..9).for_each(|counter| bytes[counter * 31 * width] = counter as u8 + 1);
        bytes[9 * 31 * width] = 1;
        let port = &Sample::parse(&bytes, Some(Kind::Aim), Some(&design)).unwrap().report(None).unwrap().ports[0];
        assert_eq!([port.write_bytes, port.read_bytes, port.outstanding], [1, 3, 5].map(Some));
        assert_eq!((port.name.as_str(), port.last_read_address), ("krnl_1/m_axi_gmem-DDR[0]", Some(Address(8))));
    }
}

#[test]
fn every_cut_of_an_xclbin_is_refused() {
    let whole = xclbin();
    for length in 6..whole.len() {
        assert!(Sample::parse(&whole[..length], None, None).unwrap_err().to_string().contains("cut short"), "{length}");
    }
}
