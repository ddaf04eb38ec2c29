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
fn several_elements_of_a_vector_are_read_set_and_watched() {
    let source = "kernel void k(global int *out) {\nint4 v = (int4)(1, 2, 3, 4); float3 w = (float3)(5, 6, 7);\n\
                  int8 e = (int8)(v, v + 10);\nv.x = 20;\nv.w = 50;\nvstore4(v, 0, out); }";
    let transcript = r#"(wavetrap) break 4
        (wavetrap) run
        (wavetrap) printf "%V %V %V %V %V\n", v.xy, v.wzyx, e.hi.even, e.s705, w.hi
        {1, 2} {4, 3, 2, 1} {11, 13} {14, 1, 12} {7, <optimized out>}
        (wavetrap) whatis v.lo
        type = int2
        (wavetrap) set var v.zy = e.s67 * 2
        (wavetrap) watch v.hi
        (wavetrap) continue
        Old value = {26, 4}
        New value = {26, 50}
        (wavetrap) continue
        (wavetrap) print *(int (*)[2][2]) out
        {{20, 28}, {26, 50}}"#;
    check(transcript, &launch(&Build::opencl(source).flag("-O0").compile("gfx942"), "k --grid 1 --block 1 i32[4]"));
}

#[test]
fn an_argument_that_is_optimized_out_is_its_value_at_entry_with_a_label() {
    let source = "int far(int n) {\nreturn n * n % 13; }\nkernel void k(global int *out, long n) {\n\
                  int i = get_local_id(0);\nout[i] = far(out[i + 64] + n);\n}";
    let transcript = "(wavetrap) break 2
        (wavetrap) run
        (wavetrap) print out
        No symbol \"out\"
        (wavetrap) up
        k (out=<optimized out>, out@entry=0x...n@entry=5)
        (wavetrap) print n
        [Using n@entry, as passed to the kernel...$1 = 5
        (wavetrap) set var n = 1
        value has been optimized out
        (wavetrap) watch out[n]
        [Using n@entry, out@entry,
        (wavetrap) delete 1
        (wavetrap) continue
        lane 5...New value = 12";
    check(transcript, &launch(&Build::opencl(source).compile("gfx942"), "k --grid 1 --block 64 i32[128] 5"));
}
