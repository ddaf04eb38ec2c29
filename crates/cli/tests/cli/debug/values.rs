//! Variables have the values that the source gives them.

use std::fmt::Write;
use std::process::Command;

use wavetrap_testkit::{Build, output_of};

use super::{TARGETS, check, launch, session};

fn random(state: &mut u64, below: u64) -> u64 {
    *state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
    (*state >> 33) % below
}

#[test]
fn variables_equal_what_the_host_computes() {
    const CASES: usize = 240;
    let types = [("char", "d"), ("short", "d"), ("int", "d"), ("long", "ld"), ("unsigned", "u"), ("float", ".9g")];
    let (mut body, mut printing, mut commands, mut state) = (String::new(), String::new(), Vec::new(), 7);
    for case in 0..CASES {
        let ((ty, format), constant) = (types[random(&mut state, 6) as usize], random(&mut state, 100_000));
        let operator = ["+", "-", "*", "^"][random(&mut state, 4) as usize];
        let (declaration, name) = match random(&mut state, 3) {
            0 => (format!("{ty} v{case}"), format!("v{case}")),
            1 => (format!("{ty} v{case}[2][2]"), format!("v{case}[1][0]")),
            _ => (format!("struct {{ char pad; {ty} m; }} v{case}"), format!("v{case}.m")),
        };
        writeln!(body, "{declaration}; {name} = (i * 977 - 9000) {operator} {constant};").unwrap();
        writeln!(printing, "printf(\"%{format}\\n\", {name});").unwrap();
        commands.push(format!("print +{name}"));
    }
    let host = format!("#include <stdio.h>\nint main(void) {{ int i = 21;\n{body}{printing}}}");
    let expected = output_of(&mut Command::new(Build::named("host.c", &host).program("gcc-12 -fsigned-char")));
    let kernel = format!("kernel void k(global int *out) {{ int i = get_local_id(0);\n{body}out[i] = i;\n}}");
    for target in TARGETS {
        let (code, stop) =
            (Build::opencl(&kernel).flag("-O0").compile(target), format!("break -lane 21 {}", CASES + 2));
        let all = [&*stop, "run"].into_iter().chain(commands.iter().map(String::as_str));
        let output = session(all, &launch(&code, "k --grid 1 --block 32 i32[32]"));
        let printed: Vec<_> =
            output.lines().filter_map(|line| Some(line.strip_prefix('$')?.split_once(" = ")?.1)).collect();
        assert_eq!(printed, expected.lines().collect::<Vec<_>>(), "{target}");
    }
}

#[test]
fn structures_that_are_returned_through_memory_are_found() {
    let source = "typedef struct { int a[20]; } Big;\nBig make(int s) { Big b; b.a[19] = s;\nreturn b; }\n\
                  kernel void k(global int *out) { *out = make(get_local_id(0)).a[19]; }";
    let transcript = "(wavetrap) break -lane 5 3\n(wavetrap) run\n(wavetrap) p b.a[19]\n$1 = 5\n";
    for target in TARGETS {
        check(transcript, &launch(&Build::opencl(source).flag("-O0").compile(target), "k --grid 1 --block 8 i32[1]"));
    }
}

#[test]
fn a_variable_in_lds_is_placed_only_where_there_is_no_choice() {
    let source = "__global__ void one(int *out) { __shared__ int a[4];\n\
                  a[threadIdx.x] = 7; __syncthreads();\n*out = a[*out]; }\n\
                  __global__ void two(int *out) { __shared__ int a[2], b[2]; int c[4] = {};\n\
                  a[threadIdx.x] = 7; b[threadIdx.x] = 8; __syncthreads();\n*out = a[*out] + b[*out] + c[1]; }";
    for level in ["-O0", "-O2"] {
        let code = Build::hip(source).flag(level).compile("gfx942");
        let one = "(wavetrap) catch end\n(wavetrap) run\n(wavetrap) rsi\n(wavetrap) p a\n$1 = {7, 0, 0, 0}";
        check(one, &launch(&code, "one --grid 1 --block 1 i32[1]"));
        let two =
            "(wavetrap) break 6\n(wavetrap) run\n(wavetrap) p a\n$1 = <optimized out>\n(wavetrap) p b[0]\nlocal#0";
        check(two, &launch(&code, "two --grid 1 --block 1 i32[1]"));
    }
}
