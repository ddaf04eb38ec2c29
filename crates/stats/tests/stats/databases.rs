//! rocprofv3's files. SQLite itself writes the databases, through Python.

use std::path::Path;
use std::process::Command;

use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use wavetrap_stats::{Baseline, Filter, Times, Trace, Unjoined, join};
use wavetrap_testkit::{Build, output_of, python};

use crate::scan;

const ROCPD: &str = include_str!("../samples/rocpd.sql");

fn database(script: &str) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let program = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])";
    output_of(Command::new(python()).args(["-c", program]).arg(file.path()).arg(script));
    std::fs::read(file).unwrap()
}

fn trace(bytes: &[u8]) -> Result<Trace, String> {
    Trace::read(Path::new("results.db"), bytes).map_err(|error| error.cause)
}

fn unjoined(bytes: &[u8]) -> Result<Vec<Unjoined>, String> {
    Ok(join(&[trace(bytes)?], &mut [], &Filter::default()))
}

#[test]
fn a_database_gives_times_and_the_occupancy_on_its_own_chip() {
    let [tiles, long, later] = &unjoined(&database(ROCPD)).unwrap()[..] else { panic!("there are three kernels") };
    assert_eq!(tiles.times, Times { calls: 1000, total_ns: 500_500, min_ns: 1, median_ns: 500, max_ns: 1000 });
    // Two groups of two waves fit into 64 KiB, and two waves of 256 registers into a SIMD.
    assert_eq!([tiles, long].map(|kernel| kernel.occupancy.unwrap().waves_per_simd.get()), [1.0, 2.0]);
    assert_eq!(long.name, "0".repeat(3000) + "_long");
    assert_eq!((&*later.name, later.times.total_ns, later.occupancy), ("later(float*)", 70, None));

    let copy = "CREATE TABLE kernels(name, start, \"end\", workgroup_x, lds_size); INSERT INTO kernels VALUES ('k', 1, 4, 64, 8)";
    assert_eq!(unjoined(&database(copy)).unwrap()[0].allocated.lds_bytes, Some(8));
    assert!(unjoined(&database("CREATE TABLE other(a)")).unwrap_err().contains("--kernel-trace"));
    for setting in ["encoding = 'UTF-16le'", "journal_mode = WAL"] {
        assert_eq!(unjoined(&database(&format!("PRAGMA {setting}; {copy}"))).unwrap()[0].name, "k");
    }
}

#[test]
fn a_csv_file_gives_no_occupancy_where_the_launch_may_add_lds() {
    let csv = "Kernel_Name,Start_Timestamp,End_Timestamp,LDS_Block_Size,VGPR_Count,SGPR_Count,Workgroup_Size_X\n\
               tiles,1,3,0,16,32,128\nplain,1,3,0,16,32,128\nelsewhere,1,3,0,16,32,128\n";
    // As in Triton's kernels, no argument says that there is LDS.
    let code = Build::opencl(
        "kernel void tiles(global int *out, uint place) { *out = *(local volatile int *)(size_t)place; }
         kernel void plain(global int *out) { *out = 1; }",
    );
    let occupancies = |bytes: &[u8]| {
        let mut scan = scan(code.compile("gfx942"));
        let filter = Filter { targets: vec!["gfx942".into()], ..Filter::default() };
        let rest = join(&[trace(bytes).unwrap()], &mut scan.kernels, &filter);
        scan.find_dynamic_lds();
        let named = |name| scan.kernels.iter().find(|kernel| kernel.name.symbol == name).unwrap().known_occupancy();
        [named("tiles"), named("plain"), rest[0].occupancy.as_ref()].map(|it| it.map(|it| it.waves_per_simd.get()))
    };
    assert_eq!(occupancies(csv.as_bytes()), [None, Some(8.0), None]);
    assert_eq!(occupancies(&database(ROCPD))[0], Some(1.0));
}

#[test]
fn output_without_an_occupancy_serves_as_a_baseline() {
    let csv = "name,target,vgpr_spills,sgpr_spills,waves_per_simd,calls\ntiles,gfx942,2,0,,1\n";
    let json = r#"{"version": 1, "kernels": [
        {"name": "tiles", "target": "gfx942", "vgpr_spills": 2, "sgpr_spills": 0, "occupancy": null}]}"#;
    assert_eq!(Baseline::parse(csv.as_bytes()).unwrap(), Baseline::parse(json.as_bytes()).unwrap());
}

#[test]
fn no_damage_makes_the_reader_panic_or_hang() {
    let whole = database(&ROCPD.replace("n < 1000", "n < 60"));
    let place = (0..whole.len() / 512, prop_oneof![0..24usize, 0..512usize]).prop_map(|(page, byte)| 512 * page + byte);
    let edits = prop::collection::vec((place, prop_oneof![0..20u8, any::<u8>()]), 1..4);
    let outcome = TestRunner::deterministic().run(&(edits, 0..4 * whole.len()), |(edits, cut)| {
        let mut bytes = whole.clone();
        edits.into_iter().for_each(|(at, byte)| bytes[at] = byte);
        bytes.truncate(cut);
        prop_assert!(unjoined(&bytes).is_err() || cut >= whole.len() - 1024);
        Ok(())
    });
    outcome.unwrap();
}
