//! Every rule that a trace can show has a script that breaks it and a twin that does not: `{broken|mended}`.

use std::collections::BTreeSet;

use wavetrap_bus::Side;
use wavetrap_bus::rules::Rule;
use wavetrap_bus::trace::Options;

use crate::script::{AXI4, LITE, STREAM, broken_rules, check, check_text, plain, vcd};

struct Case {
    rule: String,
    port: String,
    script: String,
}

/// `@` stands for each address channel.
const ADDRESS_CASES: &str = "
    AXI_ERRM_@ADDR_BOUNDARY:         @ @len=3 @addr={0xff4|0xff0}
    AXI_ERRM_@ADDR_BOUNDARY:         @ @len=1 @addr={0x1ffc|0x1ffb}
    AXI_ERRM_@ADDR_WRAP_ALIGN:       @ @burst=2 @len=3 @addr={0xffa|0xffc}
    AXI_ERRM_@BURST:                 @ @burst={3|0}
    AXI_ERRM_@LEN_LOCK:              ar arlock arsize=0 arlen={31|15}; @ @lock @size=0 @len={31|15}
    AXI_ERRM_@CACHE:                 @ @cache={4|6}
    AXI_ERRM_@LEN_FIXED:             @ @burst=0 @addr=0xffc @len={16|15}
    AXI_ERRM_@LEN_WRAP:              @ @burst=2 @len={2|7}
    AXI_ERRM_@SIZE:                  @ @size={3|2}
    AXI_ERRM_@VALID_RESET:           rst; {|;} @
    XILINX_@_SUPPORTS_NARROW_BURST:  @ @cache=2 @size=1 @len={1|0}
    XILINX_@_SUPPORTS_NARROW_CACHE:  @ @len=1 @cache={1|3}
    XILINX_@_MAX_BURST:              @ @len={8|7}";

const OTHER_CASES: &str = "
    AXI_ERRM_WDATA_NUM:              aw awlen=1; w wlast={1|0}; w
    AXI_ERRM_WDATA_NUM:              w wlast=0; w wlast={0|1}; aw awlen=1
    AXI_ERRM_WSTRB:                  aw awaddr=2; w wstrb={0xe|0xc}
    AXI_ERRM_WSTRB:                  aw awaddr=3 awsize=0 awlen=1; w wstrb=8 wlast=0; w wstrb={8|1}
    AXI_ERRM_WSTRB:                  aw awaddr=3 awsize=0 awlen=1 awburst=0; w wstrb=8 wlast=0; w wstrb={1|8}
    AXI_ERRM_WSTRB:                  aw awaddr=3 awsize=0 awlen=1 awburst=2; w wstrb=8 wlast=0; w wstrb={1|4}
    AXI_ERRM_WDATA_STABLE:           wvalid wstrb=1; w wstrb=1 wdata={0x80|0x100}
    AXI_ERRS_RDATA_STABLE:           ar arsize=0 araddr=1; rvalid; r rdata={0x100|0xff00ff}
    AXI_ERRM_WVALID_RESET:           rst; {|;} w
    AXI_ERRS_BVALID_RESET:           rst; {b|}
    AXI_ERRS_RVALID_RESET:           rst; {r|}
    AXI_ERRS_BRESP_WLAST:            aw; w {|;} b
    AXI_ERRS_BRESP_AW:               w; aw {|;} b
    AXI_ERRS_BRESP_AW:               aw awid=3 w; b bid={2|3}
    AXI_ERRS_BRESP_EXOKAY:           ar arlock; aw w awlock={0|1}; b bresp=1
    AXI_ERRS_RRESP_EXOKAY:           ar arlock={0|1}; r rresp=1
    AXI_ERRS_RDATA_NUM:              ar arlen=1; r rlast={1|0}; r
    AXI_ERRS_RDATA_NUM:              ar; r rlast={0|1}
    AXI_ERRS_RID:                    ar {|;} r
    AXI_ERRS_RID:                    ar arid=1; ar arid=2; r rid=2; r rid={2|1}
    AXI_ERRM_EXCL_ALIGN:             ar arlock arlen=1 araddr={4|8}
    AXI_ERRM_EXCL_LEN:               ar arlock arlen={2|3}
    AXI_ERRM_EXCL_MAX:               ar arlock arlen={63|15}
    AXI_RECM_EXCL_MATCH:             ar arlock araddr=8; r rresp=1; aw awlock awaddr={4|8}
    AXI_RECM_EXCL_PAIR:              ar arlock arid=1; r rid=1; aw awlock awid={2|1}
    RECS_CONTINUOUS_RTRANSFERS_MAX_WAIT: ar arlen=1; r rlast=0; {9|8}*; r
    RECM_CONTINUOUS_WTRANSFERS_MAX_WAIT: aw; {9|8}*; w
    RECM_WLAST_TO_AWVALID_MAX_WAIT:  w; {9|8}*; aw
    RECS_WRITE_TO_BVALID_MAX_WAIT:   aw w; {9|8}*; b
    AXI4LITE_ERRS_BRESP_EXOKAY:      aw w; b bresp={1|2}
    AXI4LITE_ERRS_RRESP_EXOKAY:      ar; r rresp={1|3}
    AXI4LITE_AUXM_DATA_WIDTH:        aw w wstrb=3; b
    AXI4STREAM_ERRM_TVALID_RESET:    rst; {|;} t
    AXI4STREAM_ERRM_TKEEP_TSTRB:     t tkeep=3 tstrb={7|1}
    AXI4STREAM_ERRM_TDATA_STABLE:    tvalid tkeep=1; t tkeep=1 tdata={1|0x100}
    XILINX_ARESETN_PULSE_WIDTH:      {15|16}* rst; ; t";

fn cases() -> Vec<Case> {
    let mut lines: Vec<String> = OTHER_CASES.trim().lines().map(Into::into).collect();
    for channel in ["aw", "ar"] {
        lines.extend(ADDRESS_CASES.trim().lines().map(|line| line.replace('@', channel)));
    }
    // What must come first for a channel to be in use, and its signals.
    let channels = [
        ("aw", "", AXI4),
        ("ar", "", AXI4),
        ("w", "", AXI4),
        ("b", "aw w;", AXI4),
        ("r", "ar;", AXI4),
        ("t", "", STREAM),
    ];
    for (c, setup, port) in channels {
        let family = if c == "t" { "AXI4STREAM" } else { "AXI" };
        let (sender, receiver) = if c == "b" || c == "r" { ('S', 'M') } else { ('M', 'S') };
        lines.push(format!("{family}_ERR{sender}_{c}VALID_STABLE: {setup} {c}valid; {{{c}ready|{c}}}"));
        lines.push(format!("{family}_REC{receiver}_{c}READY_MAX_WAIT: {setup} {{9|8}}* {c}valid; {c}"));
        lines.push(format!("{family}_ERR{sender}_{c}VALID_X: rst {c}valid=x; ; {c}valid={{x|0}}"));
        lines.push(format!("{family}_ERR{receiver}_{c}READY_X: rst {c}ready=x; {c}ready={{x|0}}"));
        if c != "t" {
            lines.push(format!("XILINX_{c}VALID_RESET: 16* rst; {{|;}} {c}ready"));
        }
        let signals = port.split_whitespace().map(|signal| signal.split(':').next().unwrap());
        for signal in
            signals.filter(|signal| signal.starts_with(c) && !signal.ends_with("valid") && !signal.ends_with("ready"))
        {
            let field = &signal[c.len()..];
            let other = if ["last", "burst"].contains(&field) { 0 } else { 1 };
            lines.push(format!("{family}_ERR{sender}_{signal}_STABLE: {setup} {c}valid {{{signal}={other}|}}; {c}"));
            if !["data", "user", "lock", "cache", "prot", "qos", "region"].contains(&field) {
                lines.push(format!("{family}_ERR{sender}_{signal}_X: {signal}=x; {setup} {c} {{{signal}=x|}}"));
            }
        }
    }
    let case = |line: &String| {
        let (rule, script) = line.split_once(':').unwrap();
        let rule = rule.trim().to_uppercase();
        let port = match rule.as_str() {
            "AXI4LITE_AUXM_DATA_WIDTH" => LITE.replace("data:32", "data:{16|32}").replace("strb:4", "strb:{2|4}"),
            rule if rule.starts_with("AXI4LITE") => LITE.into(),
            rule if rule.starts_with("AXI4STREAM") || rule.ends_with("PULSE_WIDTH") => STREAM.into(),
            _ => AXI4.into(),
        };
        Case { rule, port, script: format!("{script};") }
    };
    lines.iter().map(case).collect()
}

fn twin(text: &str, choice: usize) -> String {
    let pieces = text.split(['{', '}']).enumerate();
    pieces.map(|(index, piece)| if index % 2 == 0 { piece } else { piece.split('|').nth(choice).unwrap() }).collect()
}

#[test]
fn each_rule_fires_on_its_trace_and_nothing_on_the_twin() {
    for Case { rule, port, script } in cases() {
        let options = Options {
            max_wait: Some(8),
            max_burst: rule.ends_with("MAX_BURST").then_some(8),
            no_narrow: rule.contains("NARROW"),
            xilinx_reset: rule.starts_with("XILINX") && rule.contains("RESET"),
            ..Options::default()
        };
        let run = |choice| check_text(&vcd(&plain(&twin(&port, choice)), &twin(&script, choice)), &options).unwrap();
        let broken = run(0);
        let mended = run(1);
        let violation = broken.ports[0].violations.iter().find(|violation| violation.rule == rule);
        let violation = violation.unwrap_or_else(|| panic!("{rule} is missed in `{script}`:\n{}", broken.to_text()));
        assert!(violation.time.is_some() && !violation.signals.is_empty() && violation.diagram.len() > 2, "{rule}");
        assert!(broken.verdict.kind.is_finding());
        assert!(!mended.verdict.kind.is_finding(), "the twin of {rule}, `{script}`:\n{}", mended.to_text());
    }
}

#[test]
fn every_rule_that_a_trace_can_show_has_a_case() {
    let applied: BTreeSet<_> = Rule::all().filter(|rule| rule.shows_in_a_trace()).map(Rule::name).collect();
    assert_eq!(cases().into_iter().map(|case| case.rule).collect::<BTreeSet<_>>(), applied);
    assert_eq!(applied.len(), 96 + 12 + 34);
}

#[test]
fn the_side_at_fault_is_the_one_in_the_name() {
    for rule in Rule::all() {
        let has = |words: [&str; 2]| words.iter().any(|word| rule.name().contains(word));
        assert!(!has(["ERRM", "RECM"]) || rule.side() == Side::Master, "{}", rule.name());
        assert!(!has(["ERRS", "RECS"]) || rule.side() == Side::Slave, "{}", rule.name());
    }
}

#[test]
fn a_violation_has_its_time_signals_and_diagram() {
    let report = check(AXI4, "2*; 2* awvalid awaddr=0x40; aw awaddr=0x44; ; arvalid; ; arvalid;");
    let port = &report.ports[0];
    assert_eq!(broken_rules(port), ["AXI_ERRM_AWADDR_STABLE", "AXI_ERRM_ARVALID_STABLE"]);
    let [first, second] = &port.violations[..] else { unreachable!() };
    assert_eq!(
        (first.time, first.bit, first.first, second.first, second.count),
        (Some(45), Some(9), true, false, Some(2))
    );
    assert_eq!(first.signals, ["top.s_awvalid", "top.s_awready", "top.s_awaddr"]);
    let expected = [
        "         5 ns   15 ns  25 ns  35 ns  45 ns  55 ns",
        "AWVALID ______________/‾‾‾‾‾‾‾‾‾‾‾‾‾‾‾‾‾‾‾‾\\______",
        "AWREADY ____________________________/‾‾‾‾‾‾\\______",
        "AWADDR  |0x0==========|0x40=========|0x44==|0x0===",
        "                                     ^^^^^",
    ];
    assert_eq!(first.diagram, expected);
}

#[test]
fn ignored_rules_are_left_out_and_unknown_ones_refused() {
    let text = vcd(&plain(AXI4), "aw awcache=4 awburst=3;");
    let run = |pattern: &str| check_text(&text, &Options { ignored: vec![pattern.into()], ..Options::default() });
    assert_eq!(broken_rules(&run("a*cache").unwrap().ports[0]), ["AXI_ERRM_AWBURST"]);
    assert!(run("cash").unwrap_err().to_string().contains("no rule is named"));
}
