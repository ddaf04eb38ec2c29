//! Seeded property tests: no reader panics on damaged input, and no traffic makes the checker panic.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use wavetrap_bus::card::{Kind, Sample};
use wavetrap_bus::trace::Options;

use crate::cards::{XRT_SMI, xclbin};
use crate::script::{AXI4, STREAM, check_text, plain, var, vcd};

fn cases(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn originals() -> Vec<Vec<u8>> {
    let dumps = [1376, 2496, 2712, 2744, 1504, 632].map(|size| [1, 0, 0, 0].repeat(size / 4));
    dumps.into_iter().chain([xclbin(), XRT_SMI.into()]).collect()
}

fn script() -> impl Strategy<Value = String> {
    let signals: Vec<_> =
        AXI4.split_whitespace().chain(STREAM.split(' ')).map(|word| word.split(':').next().unwrap()).collect();
    let values = select(vec!["0", "1", "2", "3", "7", "255", "0xffffffffffffffff", "x"]);
    let setting = (select(signals), values).prop_map(|(signal, value)| format!("{signal}={value}"));
    let word = prop_oneof![select(vec!["aw", "w", "b", "ar", "r", "t", "rst"]).prop_map(String::from), setting];
    prop::collection::vec(prop::collection::vec(word, 0..9).prop_map(|words| words.join(" ")), 1..20)
        .prop_map(|cycles| cycles.join(";"))
}

proptest! {
    #![proptest_config(cases(300))]

    #[test]
    fn damaged_card_files_give_a_report_or_an_error(
        mut bytes in select(originals()),
        changes in prop::collection::vec((any::<Index>(), select(vec![0, 1, 9, 0x1b, b'7', b'"', 0xff])), 1..12),
        kind in select(vec![None, None, Some(Kind::Aim), Some(Kind::Lapc)]),
    ) {
        for (at, byte) in changes {
            *at.get_mut(&mut bytes) = byte;
        }
        match Sample::parse(&bytes, kind, None).and_then(|sample| sample.report(Some(&sample))) {
            Ok(report) => prop_assert!(!report.to_text().contains('\x1b')),
            Err(error) => prop_assert!(!error.to_string().is_empty()),
        }
    }

    #[test]
    fn any_traffic_gives_ordered_violations(script in script(), data in select(vec![1, 8, 24, 32, 2048])) {
        let port = format!("{AXI4} {STREAM}").replace("addr:32", "addr:64").replace("data:32", &format!("data:{data}"));
        let options = Options { max_wait: Some(3), ..Options::default() };
        for port in check_text(&vcd(&plain(&port), &format!(";{script}")), &options).unwrap().ports {
            prop_assert!(port.violations.is_sorted_by_key(|violation| violation.time));
            prop_assert!(port.violations.first().is_none_or(|violation| violation.first));
        }
    }

    #[test]
    fn odd_names_do_not_hide_a_port(names in prop::collection::vec("(aw|t|valid|ready|axis|bits|clk|rst|_|\\.|é|İ|M|1|\\$){1,5}x?", 1..9)) {
        let mut all = plain(STREAM);
        all.extend(names.iter().map(|name| var(&format!("top/other/n{name}"), "tvalid", 1)));
        let report = check_text(&vcd(&all, ";t;"), &Options::default()).unwrap();
        prop_assert_eq!(report.ports[0].write_bytes, Some(4));
    }
}
