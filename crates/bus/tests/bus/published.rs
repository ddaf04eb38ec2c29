//! Other people's files: traces of published bugs with their fixes, and real xclbins.

use wavetrap_bus::card::Sample;
use wavetrap_bus::trace::{self, Options};
use wavetrap_bus::{Port, Side, VerdictKind};
use wavetrap_testkit::shared;

#[test]
fn published_bugs_and_their_fixes_read_as_described() {
    let Some(folder) = shared("samples/axi-waves") else { return };
    let port = |name: &str, bits: &[usize], outstanding: u64| -> Port {
        let mut report = trace::check(&folder.join(name), &Options::default()).unwrap();
        assert_eq!((report.ports.len(), report.verdict.kind.is_finding()), (1, !bits.is_empty()), "{name}");
        let port = report.ports.remove(0);
        assert_eq!(port.violations.iter().filter_map(|violation| violation.bit).collect::<Vec<_>>(), bits, "{name}");
        assert_eq!((port.violations.len(), port.outstanding), (bits.len(), Some(outstanding)), "{name}");
        port
    };
    assert!(port("s4_buggy.vcd", &[21], 1).violations[0].detail.as_ref().unwrap().contains("low on beat 16"));
    let wait = &port("s4_fixed.vcd", &[], 1).waits[0];
    assert_eq!((wait.side, wait.signal.as_deref()), (Some(Side::Slave), Some("BVALID")));
    assert_eq!(port("s2_buggy.fst", &[5], 0).violations[0].rule, "AXI4STREAM_ERRM_TLAST_STABLE");
    port("s2_fixed.fst", &[], 0);
    assert!(port("s1_buggy_workload1.vcd", &[], 2).notes[0].contains("while an earlier response was stalled"));
    assert!(port("s1_buggy_workload2.vcd", &[], 1).notes[0].contains("while an earlier response was stalled"));
    port("s1_fixed_workload1.vcd", &[19, 27], 1);
    port("s1_fixed_workload2.vcd", &[56], 0);
    assert_eq!(port("taxi-axi-ram.vcd", &[], 0).aliases.len(), 2);
}

#[test]
fn real_layouts_list_their_monitors() {
    let Some(folder) = shared("samples/xclbin") else { return };
    let report =
        |name| Sample::parse(&std::fs::read(folder.join(name)).unwrap(), None, None).unwrap().report(None).unwrap();
    let aws = report("aws-vector-addition.awsxclbin");
    let names: Vec<_> = aws.ports.iter().map(|port| port.name.as_str()).collect();
    assert_eq!(names, ["interconnect_host_aximm/M00_AXI", "vector_add_1/m_axi_gmem"]);
    assert_eq!((aws.monitors.len(), aws.memory_banks[0].bytes, aws.ports[0].write_bytes), (5, 16 << 30, None));
    assert_eq!(aws.verdict.kind, VerdictKind::Unchecked);
    assert_eq!(report("xrt-noc-debug_ip_layout.json").monitors.len(), 27);
}
