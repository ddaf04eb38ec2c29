use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use wavetrap_stats::{Baseline, Comparison, Figures, Filter, Times, Trace, Unjoined, Verdict, WavesPerSimd, join};
use wavetrap_testkit::{Build, shared};

use crate::scan;

const BASELINE: &str = include_str!("../samples/baseline-version-1.csv");
const RESULTS: &str = "\
Index,KernelName,gpu-id,grd,wgr,lds,scr,vgpr,sgpr,fbar,DispatchNs,BeginNs,EndNs,CompleteNs
0,\"void scale<float, 2u>(float*, float) [clone .kd]\",0,4096,128,8192,0,4,16,0,1,1000001,1002501,9
1,_Z5scaleIfLj2EEvPT_S0_.kd,0,4096,128,8192,0,4,16,0,1,2000001,2001501,9
2,elsewhere.kd,0,4096,1024,0,0,72,16,0,1,3000001,3000011,9
";

fn unjoined(bytes: &[u8]) -> Result<Vec<Unjoined>, String> {
    let trace = Trace::read(Path::new("t.csv"), bytes).map_err(|error| error.cause)?;
    Ok(join(&[trace], &mut [], &Filter::default()))
}

/// As a German spreadsheet saves it, with a title, an empty row and a spare column.
fn with_semicolons(text: &str) -> String {
    let mut rows = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(text.as_bytes());
    let respell = |cell: &str| match cell.parse::<f64>() {
        Ok(_) if cell.contains('.') => cell.replace('.', ","),
        Ok(_) if cell.len() == 7 => format!("{}.{}.{}", &cell[..1], &cell[1..4], &cell[4..]),
        _ => cell.to_owned(),
    };
    let rows = rows.records().map(|row| row.unwrap().iter().map(respell).collect::<Vec<_>>().join(";") + ";\r\n");
    format!("\u{feff}Messung, März;;\r\n;;\r\n{};;\r\n", rows.collect::<String>())
}

fn saved_again(text: &str) -> [Vec<u8>; 4] {
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let pasted = format!("```csv\n{}```\n", text.replace(' ', "\u{a0}"));
    [
        with_semicolons(text).into(),
        utf16,
        pasted.into(),
        text.replace('\n', " \n\n").replace("\" ", "\"").trim_end().into(),
    ]
}

#[test]
fn the_first_version_of_the_baseline_is_read_and_written() {
    let baseline = Baseline::parse(BASELINE.as_bytes()).unwrap();
    let figures = baseline.kernels[&("=sum".into(), "gfx1100".into())];
    assert_eq!(
        (figures.vgprs, figures.agprs, figures.waves_per_simd),
        (Some(97), None, Some(WavesPerSimd { quarters: 45 }))
    );
    let mut written = Vec::new();
    baseline.write(&mut written).unwrap();
    assert_eq!(String::from_utf8(written).unwrap(), BASELINE);
    assert!(Baseline::parse(BASELINE.replace("version 1", "version 2").as_bytes()).unwrap_err().contains("update"));
}

#[test]
fn files_read_the_same_after_a_spreadsheet_or_an_editor() {
    for bytes in saved_again(BASELINE) {
        assert_eq!(Baseline::parse(&bytes), Baseline::parse(BASELINE.as_bytes()));
    }
    for bytes in saved_again(RESULTS) {
        assert_eq!(format!("{:?}", unjoined(&bytes).unwrap()), format!("{:?}", unjoined(RESULTS.as_bytes()).unwrap()));
    }
}

#[test]
fn what_cannot_be_read_is_named() {
    let refusal = |from, to| unjoined(RESULTS.replace(from, to).as_bytes()).unwrap_err();
    assert!(refusal("2000001", "1.55015E+15").starts_with("line 3: BeginNs `1.55015E+15` has lost digits"));
    assert!(refusal("BeginNs", "Other").contains("--timestamp on"));
    assert!(refusal("3000011", "5").contains("ends before it starts"));
    assert!(refusal("\"", "").contains("more cells than columns"));
    assert!(refusal(",3000011,9\n", "").contains("cut short"));
    assert!(Baseline::parse(format!("{BASELINE}<<<<<<< HEAD\n").as_bytes()).unwrap_err().contains("merge conflict"));
    assert!(Baseline::parse(BASELINE.replace("vgpr_spills", "x").as_bytes()).unwrap_err().contains("vgpr_spills"));
}

#[test]
fn times_and_the_real_launch_are_joined_to_kernels() {
    let source = "template <class T, unsigned N> __global__ void scale(T *x, T by) { *x *= by * N; }
        template __global__ void scale<float, 2>(float *, float);";
    let mut kernels = scan(Build::hip(source).compile("gfx942")).kernels;
    let filter = Filter { targets: vec!["gfx942".into()], ..Filter::default() };
    let left = join(&[Trace::read(Path::new("t.csv"), RESULTS.as_bytes()).unwrap()], &mut kernels, &filter);
    let times = Times { calls: 2, total_ns: 4000, min_ns: 1500, median_ns: 2000, max_ns: 2500 };
    assert_eq!(kernels[0].times.as_deref(), Some(&times));
    assert_eq!((kernels[0].occupancy.group_size, kernels[0].occupancy.groups_per_unit), (128, 8));
    assert_eq!((left.len(), &*left[0].name, left[0].occupancy.unwrap().waves_per_simd.get()), (1, "elsewhere", 4.0));
}

#[test]
fn real_profiles_are_read() {
    let Some(folder) = shared("samples/rocprof") else { return };
    let copy = "vecCopy(double*, double*, double*, int, int)";
    let expected = [
        ("timestamps-MI100.csv", copy, 256, 24_480),
        ("timestamps-MI200.csv", copy, 256, 20_640),
        ("timestamps-MI300X_A1.csv", copy, 256, 16_119),
        ("rocprofv3-kernel_trace.csv", "divide_kernel(float*, float const*, float const*, int, int)", 64, 11_200),
    ];
    for (file, name, group_size, one_duration) in expected {
        let kernels = unjoined(&std::fs::read(folder.join(file)).unwrap()).unwrap();
        let kernel = kernels.iter().find(|kernel| kernel.name == name).unwrap();
        assert_eq!(kernel.allocated.group_size, Some(group_size));
        assert!([kernel.times.min_ns, kernel.times.max_ns].contains(&one_duration), "{file}: {kernel:?}");
    }
}

#[test]
fn changed_text_never_panics() {
    let piece = prop_oneof!["[,;\t\"\n.eE'#{é -]{1,3}", "[0-9]{1,20}", Just(String::new())];
    let edits = prop::collection::vec((any::<prop::sample::Index>(), 0..6usize, piece), 1..5);
    let outcome = TestRunner::deterministic().run(&edits, |edits| {
        for sample in [BASELINE, RESULTS] {
            let mut bytes = sample.as_bytes().to_vec();
            for (place, length, piece) in &edits {
                let start = place.index(bytes.len());
                bytes.splice(start..(start + length).min(bytes.len()), piece.bytes());
            }
            let _ = Baseline::parse(&bytes);
            let filter = Filter { targets: vec!["gfx942".into()], ..Filter::default() };
            let _ = Trace::read(Path::new("t.csv"), &bytes).map(|trace| join(&[trace], &mut [], &filter));
        }
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn spills_and_occupancy_decide_the_verdict() {
    let figures = |vgprs, spills, quarters| Figures {
        vgprs: Some(vgprs),
        vgpr_spills: Some(spills),
        waves_per_simd: Some(WavesPerSimd { quarters }),
        ..Figures::default()
    };
    let verdict = |old: Option<Figures>, new: Option<Figures>| {
        let [old, new] = [old, new]
            .map(|side| Baseline { kernels: side.map(|side| (Default::default(), side)).into_iter().collect() });
        Comparison::of(&old, &new).changes.first().map(|change| change.verdict)
    };
    let old = Some(figures(40, 2, 24));
    assert_eq!(verdict(old, old), None);
    assert_eq!(verdict(old, Some(figures(41, 2, 24))), Some(Verdict::Changed));
    assert_eq!(verdict(old, Some(figures(40, 3, 32))), Some(Verdict::Worse));
    assert_eq!(verdict(old, Some(figures(40, 0, 23))), Some(Verdict::Worse));
    assert_eq!(verdict(old, Some(figures(40, 1, 24))), Some(Verdict::Better));
    assert_eq!(verdict(old, None), Some(Verdict::Removed));
    assert_eq!(verdict(None, old), Some(Verdict::Worse));
    assert_eq!(verdict(None, Some(figures(40, 0, 4))), Some(Verdict::Added));
}
