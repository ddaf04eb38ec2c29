//! Variables in LDS have their right values or none, and a stop comes after the lines that have filled them.

use std::fmt::Write;

use wavetrap_testkit::Build;

use super::{check, launch, session};

/// A name, a type, a count, and whether the kernel indexes it with a variable, with constants, or not at all.
type Variable = (&'static str, &'static str, usize, Use);

#[derive(Clone, Copy, PartialEq)]
enum Use {
    Indexed,
    Ends,
    Never,
}
use Use::{Ends, Indexed, Never};

/// Each kernel's variables, and how many of them must be found at -O0 and at -O2.
const KERNELS: [(&[Variable], [usize; 2]); 6] = [
    (&[("tile_b", "float", 64, Indexed), ("tile_a", "float", 64, Indexed), ("z", "int", 64, Indexed)], [3, 3]),
    (&[("c", "char", 7, Indexed), ("keys", "short", 99, Indexed), ("sums", "long", 40, Indexed)], [3, 2]),
    (&[("small", "int", 32, Indexed), ("unused", "int", 500, Never), ("large", "int", 80, Indexed)], [2, 0]),
    (&[("a", "int", 2, Ends), ("b", "int", 1, Ends), ("tile", "int", 128, Indexed)], [3, 3]),
    (&[("ends", "int", 300, Ends), ("whole", "int", 100, Indexed)], [2, 0]),
    // Nothing tells which of these two is left.
    (&[("a", "int", 64, Never), ("b", "int", 64, Indexed)], [0, 0]),
];

/// Four lines for each kernel. On the third, the first and the last element of its nth variable hold 10 + n.
fn source(is_opencl: bool) -> String {
    let (head, shared, barrier) = match is_opencl {
        true => ("kernel void k#(global", "local", "barrier(CLK_LOCAL_MEM_FENCE)"),
        false => ("__global__ void k#(", "__shared__", "__syncthreads()"),
    };
    let mut text = String::new();
    for (number, (variables, _)) in KERNELS.iter().enumerate() {
        let [mut declared, mut stored, mut summed] = <[String; 3]>::default();
        for (value, &(name, ty, count, usage)) in (10..).zip(*variables) {
            write!(declared, "{shared} {ty} {name}[{count}];").unwrap();
            let base = if usage == Indexed { "zero + " } else { "" };
            for at in [0, count - 1].into_iter().filter(|_| usage != Never) {
                write!(stored, "{name}[{base}{at}] = out[1] + {value};").unwrap();
                write!(summed, " + {name}[{base}{at}]").unwrap();
            }
        }
        let head = head.replace('#', &number.to_string());
        writeln!(text, "{head} int *out, int zero) {{ {declared}\n{stored} {barrier};\n*out = 0{summed};\n}}").unwrap();
    }
    text
}

#[test]
fn several_variables_are_found_where_their_layout_is_sure() {
    for (is_opencl, level) in [(false, 0), (false, 1), (true, 0), (true, 1)] {
        let build = if is_opencl { Build::opencl(&source(true)) } else { Build::hip(&source(false)) };
        let code = build.flag(["-O0", "-O2"][level]).compile("gfx942");
        for (number, (variables, expected)) in KERNELS.iter().enumerate() {
            let print = |(name, _, count, _): &Variable| format!("print {name}[0] * 100 + {name}[{count} - 1]");
            let start = [format!("break {}", 4 * number + 3), "run".into()];
            let commands: Vec<_> = start.into_iter().chain(variables.iter().map(print)).collect();
            let subject = launch(&code, &format!("k{number} --grid 1 --block 1 i32[2] 0"));
            let output = session(commands.iter().map(String::as_str), &subject);
            let answers: Vec<_> = output.lines().rev().take(variables.len()).collect();
            let shown = (10..).zip(answers.into_iter().rev()).filter(|(_, line)| !line.contains("optimized out"));
            let are_right: Vec<_> = shown.map(|(value, line)| line.ends_with(&format!(" = {value}{value}"))).collect();
            assert_eq!(are_right, vec![true; expected[level]], "{output}");
        }
    }
}

#[test]
fn a_functions_variables_and_dynamic_lds_are_found_and_a_likely_place_is_only_named() {
    let source = "__device__ __attribute__((noinline)) int total(int x) { __shared__ int sums[32];\n\
                  sums[threadIdx.x] = x; __syncthreads();\nreturn sums[x]; }\n\
                  __global__ void other(int *out) { *out = total(*out); }\n\
                  __global__ void k(int *out) { __shared__ int tile[128], pair[2], flag; extern __shared__ int rest[];\n\
                  tile[*out] = 7; pair[*out] = 8; flag = *out; rest[*out] = 9; __syncthreads();\n\
                  *out = total(*out + 3) + tile[out[1]] + pair[out[1]] + flag + rest[out[1]]; }";
    let transcript = "(wavetrap) break 3
        (wavetrap) run
        (wavetrap) print sums[0]
        $1 = 3
        (wavetrap) up
        (wavetrap) print tile[0] * 10 + *(int *) $_dynamic_lds
        $2 = 79
        (wavetrap) print pair";
    let likely = "$3 = <optimized out>...It is likely, but not sure, to be *(int (*)[2]) local#0x280.
        (wavetrap) print *(int (*)[2]) local#0x280";
    for (level, rest) in [("-O0", ""), ("-O2", likely)] {
        let code = Build::hip(source).flag(level).compile("gfx942");
        let subject = launch(&code, "k --check none --grid 1 --block 1 --lds 64 i32[2]");
        check(&format!("{transcript}\n{rest}\n = {{8, 0}}"), &subject);
    }
}

#[test]
fn steps_pass_over_constants_that_belong_to_a_later_line() {
    let source = "__global__ void k(int *out) { __shared__ int a[2], b[2];\na[threadIdx.x] = 7;\n\
                  b[threadIdx.x] = 8;\n*out = a[*out] + b[*out];\n}";
    let code = Build::hip(source).flag("-O0").compile("gfx942");
    let output = session(["start", "next", "next", "reverse-next"], &launch(&code, "k --grid 1 --block 1 i32[1]"));
    let lines: Vec<_> = output.lines().filter_map(|line| Some(line.split_once('\t')?.0)).collect();
    assert_eq!(lines, ["2", "3", "4", "3"], "{output}");
}
