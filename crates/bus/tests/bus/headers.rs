//! Struct layouts and rule names against XRT's own headers, from Debian's `libxrt-dev`.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use wavetrap_bus::card::{Kind, Sample};
use wavetrap_testkit::output_of;

#[test]
fn layouts_and_names_agree_with_xrt() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    // One header includes another by its path in XRT's source tree.
    fs::create_dir(folder.join("core")).unwrap();
    std::os::unix::fs::symlink("/usr/include/xrt", folder.join("core/include")).unwrap();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/bus/xrt_dumps.cpp");
    output_of(Command::new("g++").args(["-w", "-I.", "-o", "dumps"]).arg(source).current_dir(folder));
    let names = output_of(Command::new(folder.join("dumps")).current_dir(folder));
    let report = |name: &str, kind| -> Value {
        let sample = Sample::parse(&fs::read(folder.join(name)).unwrap(), kind, None).unwrap();
        serde_json::from_str(&sample.report(None).unwrap().to_json()).unwrap()
    };
    let values = |entry: &Value, keys: &str| -> Value {
        keys.split(' ').map(|key| entry.pointer(&format!("/{key}")).cloned()).collect()
    };

    let files = (0..101).map(|bit| (format!("lapc{bit}"), Kind::Lapc, bit));
    let files: Vec<_> = files.chain((0..12).map(|bit| (format!("spc{bit}"), Kind::Spc, bit))).collect();
    assert_eq!(names.lines().count(), files.len());
    for ((file, kind, bit), name) in files.into_iter().zip(names.lines()) {
        let violations = &report(&file, Some(kind))["ports"][30]["violations"];
        assert_eq!(values(&violations[0], "rule bit first"), json!([name.trim(), bit, true]));
        assert!(bit == 0 || values(&violations[1], "bit first") == json!([0, false]));
    }

    let keys = "write_bytes write_transactions read_bytes read_transactions outstanding last_write_address \
        last_write_data last_read_address last_read_data";
    assert_eq!(values(&report("aim", None)["ports"][33], keys), json!([1, 2, 3, 4, 5, "0x6", "0x7", "0x8", "0x9"]));
    let keys = "write_transactions write_bytes stream/busy_cycles stream/stall_cycles stream/starve_cycles";
    assert_eq!(values(&report("asm", None)["ports"][30], keys), json!([1, 2, 3, 4, 5]));
    let keys = "ends starts execution_cycles busy_cycles memory_stall_cycles stream_stall_cycles internal_stall_cycles \
        min_cycles max_cycles max_parallel_iterations";
    assert_eq!(values(&report("am", None)["compute_units"][30], keys), json!([1, 2, 3, 4, 5, 6, 7, 8, 9, 10]));
    assert_eq!(values(&report("deadlock", None), "deadlock verdict/kind"), json!([true, "hang"]));
    assert!(["aim", "asm", "am", "spc0"].iter().all(|name| report(name, None)["notes"][0] == "dumped from synthetic"));

    let xclbin = report("xclbin", None);
    let keys = "name index properties version base_address";
    assert_eq!(values(&xclbin["monitors"][0], keys), json!(["krnl_1/m_axi", 258, 8, "3.4", "0x123456789"]));
    let kinds = json!([
        "AXI_MM_MONITOR",
        "LAPC",
        "ACCEL_MONITOR",
        "AXI_STREAM_MONITOR",
        "AXI_STREAM_PROTOCOL_CHECKER",
        "ACCEL_DEADLOCK_DETECTOR"
    ]);
    assert_eq!(values(&xclbin["monitors"], "0/kind 1/kind 2/kind 3/kind 4/kind 5/kind"), kinds);
    assert_eq!(
        values(&xclbin["memory_banks"][0], "name base_address bytes used"),
        json!(["HBM[0]", "0x4000000000", 16384, true])
    );
    assert_eq!(xclbin["ports"].as_array().unwrap().len(), 1);
}
