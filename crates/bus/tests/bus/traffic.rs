//! Counters, resets and verdicts on scripted traffic.

use wavetrap_bus::trace::Options;
use wavetrap_bus::{Address, Side, VerdictKind};

use crate::script::{AXI4, LITE, STREAM, broken_rules, check, check_text, plain, vars, vcd};

#[test]
fn bursts_are_counted_by_their_byte_lanes() {
    let report = check(
        AXI4,
        "w wlast=0 wstrb=0xe; aw awaddr=0x101 awlen=1; w wstrb=1 wdata=0xab; b bresp=3;
         ar arid=1 araddr=0x203 arlen=1; ar arid=2 araddr=0x300 arsize=0 arlen=1;
         r rid=2 rlast=0; r rid=1 rlast=0; r rid=2; r rid=1 rdata=7;",
    );
    let port = &report.ports[0];
    assert_eq!(report.verdict.kind, VerdictKind::Clean);
    assert_eq!([port.write_bytes, port.read_bytes, port.outstanding], [4, 1 + 4 + 2, 0].map(Some));
    assert_eq!([port.write_transactions, port.read_transactions, port.error_responses], [1, 2, 1].map(Some));
    assert_eq!([port.last_write_address, port.last_read_address], [0x101, 0x300].map(Address).map(Some));
    assert_eq!([port.last_write_data.as_deref(), port.last_read_data.as_deref()], ["0xab", "0x7"].map(Some));
    let latency = port.read_latency.unwrap();
    assert_eq!((latency.min, latency.mean, latency.max), (Some(3), 4.0, Some(5)));
    assert!(port.notes[0].contains("DECERR at 35 ns"));
}

#[test]
fn a_stream_counts_kept_bytes_packets_and_cycles() {
    let report = check(STREAM, "t tlast=0; tready; 2* tvalid tkeep=3; t tkeep=3; ; t;");
    let port = &report.ports[0];
    let cycles = report.ports[0].stream.unwrap();
    assert_eq!([port.write_bytes, port.write_transactions, cycles.beats], [10, 2, 3].map(Some));
    assert_eq!([cycles.busy_cycles, cycles.stall_cycles, cycles.starve_cycles], [6, 2, 1]);
}

#[test]
fn a_hang_names_the_request_and_the_side_that_owes() {
    let cases = [
        ("aw awaddr=8 w; 99*", Side::Slave, "BVALID"),
        ("aw awaddr=8 w; 99* bvalid", Side::Master, "BREADY"),
        ("aw awaddr=8 w wlast=0; 99*", Side::Master, "WLAST"),
        ("aw awaddr=8 awlen=1; w wlast=0; 99*", Side::Master, "WVALID"),
        ("aw awaddr=8; 99* wvalid", Side::Slave, "WREADY"),
        ("99* awvalid awaddr=8 wvalid", Side::Slave, "AWREADY"),
        ("99* awvalid awaddr=8", Side::Master, "WVALID"),
        ("99* wvalid", Side::Master, "AWVALID"),
        ("w; 99*", Side::Master, "AWVALID"),
        ("99* arvalid araddr=8", Side::Slave, "ARREADY"),
        ("ar araddr=8; 99* arvalid", Side::Slave, "RVALID"),
        ("ar araddr=8; 99* rvalid arvalid", Side::Master, "RREADY"),
        (&format!("ar araddr=8 arid=1; {}", "ar; r;".repeat(50)), Side::Slave, "RVALID"),
        ("ar araddr=8; 99*; ar araddr=16; r; ar araddr=24; r;", Side::Slave, "RVALID"),
    ];
    for (script, side, signal) in cases {
        let report = check(AXI4, &format!("2*; {script}"));
        let verdict = &report.verdict;
        let wait = &report.ports[0].waits[0];
        assert_eq!((verdict.kind, verdict.side, verdict.since), (VerdictKind::Hang, Some(side), Some(25)), "{script}");
        assert_eq!(wait.signal.as_deref(), Some(signal), "{script}");
        assert_eq!(wait.address, (signal != "AWVALID").then_some(Address(8)), "{script}");
    }
}

#[test]
fn a_wait_as_long_as_the_others_is_no_hang() {
    assert_eq!(check(LITE, "ar; 9*").verdict.kind, VerdictKind::Unfinished);
    assert_eq!(check(LITE, "ar; 90*; r; ar; 99*").verdict.kind, VerdictKind::Unfinished);
    assert_eq!(check(LITE, "ar; 90*; ar; r; r;").verdict.kind, VerdictKind::Clean);
    let unlimited = Options { max_wait: Some(0), ..Options::default() };
    assert_eq!(check_text(&vcd(&plain(LITE), "ar; 2000*"), &unlimited).unwrap().verdict.kind, VerdictKind::Unfinished);
}

#[test]
fn by_default_only_a_wait_that_never_ends_times_out() {
    let slow = check(STREAM, "2000* tvalid; t; 3000* tvalid");
    assert_eq!((slow.verdict.kind, slow.ports[0].violations.len()), (VerdictKind::Unfinished, 0));
    assert!(slow.ports[0].notes[0].contains("a wait of 2000 cycles from 5 ns"));
    for script in ["2000* tvalid", "2000* tvalid; rst; ; t;"] {
        assert_eq!(broken_rules(&check(STREAM, script).ports[0]), ["AXI4STREAM_RECS_TREADY_MAX_WAIT"]);
    }
}

#[test]
fn a_hang_is_followed_through_an_interconnect() {
    let mut all = plain(LITE);
    let mut inner = vars(LITE, |channel, field| format!("top/m_{channel}{field}"));
    inner.iter_mut().for_each(|var| var.signal.insert(0, '_'));
    all.extend(inner);
    let report = check_text(&vcd(&all, "ar araddr=8; ; _ar _araddr=8; 99*"), &Options::default()).unwrap();
    assert_eq!((report.verdict.port.as_deref(), report.verdict.since), (Some("top.m"), Some(25)));
}

#[test]
fn a_response_with_its_request_is_one_violation_and_leaves_nothing_open() {
    let report = check(LITE, "; aw w b; ar r; 99*");
    assert_eq!(broken_rules(&report.ports[0]), ["AXI_ERRS_BRESP_AW", "AXI_ERRS_RID"]);
    assert_eq!((report.ports[0].outstanding, report.verdict.kind), (Some(0), VerdictKind::Violation));
}

#[test]
fn reset_ends_what_is_open_and_excuses_x_before_it() {
    let report = check(LITE, "arready=x rvalid=x; rst; ; ar; awvalid; rst; 99*");
    assert_eq!((report.verdict.kind, report.ports[0].outstanding), (VerdictKind::Clean, Some(0)));
    assert_eq!(broken_rules(&check(LITE, "9* arready=x").ports[0]), ["AXI_ERRS_ARREADY_X"]);
}

#[test]
fn a_trace_that_stays_in_reset_is_not_clean() {
    let error = check_text(&vcd(&plain(LITE), "9* rst"), &Options::default()).unwrap_err();
    assert!(error.to_string().contains("never leaves reset"), "{error}");
}

#[test]
fn the_last_transfer_is_not_counted_again_after_the_last_edge() {
    let report = check(LITE, "ar; r");
    assert_eq!((report.verdict.kind, report.ports[0].read_bytes), (VerdictKind::Clean, Some(4)));
}

#[test]
fn a_recording_that_starts_late_does_not_blame_what_it_missed() {
    let delayed = |script| {
        let shift = |line: &str| match line.strip_prefix('#') {
            Some(time) => format!("#{}\n", time.parse::<u64>().unwrap() + 5000),
            None => format!("{line}\n"),
        };
        check_text(&vcd(&plain(AXI4), script).lines().map(shift).collect::<String>(), &Options::default()).unwrap()
    };
    assert_eq!(delayed("r; w; b; aw w; b; 99*").verdict.kind, VerdictKind::Clean);
    assert_eq!(broken_rules(&delayed("r; 99*; b;").ports[0]), ["AXI_ERRS_BRESP_AW"]);
}

#[test]
fn a_pause_in_the_recording_raises_nothing() {
    // `$dumpoff` writes X for every signal, and `$dumpon` their values again.
    let mut all = plain(STREAM);
    all.iter_mut().filter(|var| var.signal == "clk").for_each(|var| var.signal = "tick".into());
    let cycle = |state: &str| format!("{state}; {state} tick;");
    let script =
        [cycle("rst"), cycle(""), cycle("tvalid"), "9* tick=x tvalid=x tready=x;".into(), cycle(""), cycle("t")];
    let options = Options::default();
    let report = check_text(&vcd(&all, &script.concat()), &options).unwrap();
    assert_eq!((report.verdict.kind, report.ports[0].write_bytes), (VerdictKind::Clean, Some(4)));
}

#[test]
fn a_wide_bus_is_followed_in_full() {
    let wide = AXI4.replace("data:32", "data:1024").replace("strb:4", "strb:128");
    let report = check(&wide, "aw awsize=7 w wstrb=0xff0000000000000000000000000000ff; b; ar arsize=7 araddr=8; r;");
    assert_eq!(report.verdict.kind, VerdictKind::Clean);
    assert_eq!([report.ports[0].write_bytes, report.ports[0].read_bytes], [16, 120].map(Some));
}

#[test]
fn a_trace_without_traffic_is_not_called_clean() {
    assert_eq!(check(LITE, "20*").verdict.kind, VerdictKind::Unchecked);
}
