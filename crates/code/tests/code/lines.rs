use std::process::Command;

use serde_json::Value;
use wavetrap_code::CodeObject;
use wavetrap_testkit::{Build, output_of};

use crate::{HIP, OPENCL, parse};

type Frame = (String, Option<(String, u64, u64)>);

/// llvm-symbolizer's frames, with the wrapper of an OpenCL kernel folded into its body.
fn expected_frames(answer: &Value) -> Vec<Frame> {
    let mut frames: Vec<Frame> = Vec::new();
    for frame in answer["Symbol"].as_array().unwrap() {
        let text = |key: &str| frame[key].as_str().unwrap().to_owned();
        let number = |key: &str| frame[key].as_u64().unwrap();
        let function = text("FunctionName").replace("__clang_ocl_kern_imp_", "");
        if frames.last().is_none_or(|last| last.0 != function) {
            frames.push((function, (number("Line") > 0).then(|| (text("FileName"), number("Line"), number("Column")))));
        }
    }
    frames
}

#[test]
fn frames_equal_llvm_symbolizer() {
    let opencl = ["-O2", "-O0", "-gdwarf-4", "-gz=zlib", "-gz=zstd"].map(|flag| Build::opencl(OPENCL).flag(flag));
    for build in opencl.into_iter().chain([Build::hip(HIP)]) {
        let code = parse(build.clone(), "gfx1100");
        let info = code.debug_info();
        let described = code.functions().filter(|function| !info.frames(function.address).is_empty());
        let addresses: Vec<u64> = described.flat_map(|f| (f.address..f.address + f.size).step_by(4)).collect();
        assert!(addresses.len() > 30 && info.damage().is_none());
        let mut symbolizer = Command::new("llvm-symbolizer-22");
        symbolizer.args(["--output-style=JSON", "--functions=short", "--obj"]).arg(build.compile("gfx1100"));
        let answers = output_of(symbolizer.args(addresses.iter().map(u64::to_string)));
        let answers: Vec<Value> = serde_json::from_str(&answers).unwrap();
        for (&address, answer) in addresses.iter().zip(&answers) {
            let frames = info.frames(address).into_iter().map(|frame| {
                let source = frame.source.map(|s| (s.file.to_owned(), s.line.into(), s.column.into()));
                (frame.function.unwrap().to_owned(), source)
            });
            assert_eq!(frames.collect::<Vec<_>>(), expected_frames(answer), "at {address:#x}");
            assert!(info.nearest_line(address).is_some());
        }
    }
}

fn stack_lines(code: &CodeObject, address: u64) -> Vec<u32> {
    code.debug_info().frames(address).iter().filter_map(|frame| Some(frame.source?.line)).collect()
}

#[test]
fn a_line_has_one_stop_in_each_inlined_copy() {
    let code = parse(Build::opencl(OPENCL).flags(["-O1", "-ffp-contract=off"]), "gfx900");
    let stops = |line| code.debug_info().addresses_of_line("kernel.cl", line);
    let mut stacks: Vec<_> = stops(2).into_iter().map(|address| stack_lines(&code, address)).collect();
    stacks.sort();
    assert_eq!(stacks, [[2, 5, 13], [2, 6, 13]]);
    // Line 5 has no instruction of its own, only the inlined call.
    assert_eq!(stops(5).into_iter().map(|address| stack_lines(&code, address)).collect::<Vec<_>>(), [[2, 5, 13]]);
    assert!(stops(8).is_empty());
    assert!(code.debug_info().addresses_of_line("other.cl", 2).is_empty());
    assert!(code.debug_info().lines_with_code("kernel.cl").starts_with(&[2, 5, 6]));
}

#[test]
fn a_prologue_ends_inside_its_function() {
    let code = parse(Build::opencl(OPENCL).flag("-O0"), "gfx900");
    let square = code.symbol("square").unwrap();
    let body = code.debug_info().prologue_end(square.address).unwrap();
    assert!(body > square.address && code.symbol_at(body) == Some(square));
    assert_eq!(code.debug_info().addresses_of_line("kernel.cl", 2), [body]);
}

#[test]
fn code_without_debug_information_has_no_lines() {
    let code = parse(Build::opencl(OPENCL).flag("-g0"), "gfx900");
    assert!(code.debug_info().is_empty() && code.debug_info().damage().is_none());
    assert_eq!(code.debug_info().frames(code.kernels()[0].entry_address), []);
}
