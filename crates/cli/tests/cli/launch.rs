//! `launch` and `demo`: arguments, stops, findings and refusals. `kernels` compares results with PoCL.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

use serde_json::Value;
use tempfile::TempDir;
use wavetrap_testkit::{Build, output_of, repository};

use super::wavetrap;

const KERNELS: &str = "kernel void scale(global float *out, global const float *in, float factor) {
    int i = get_global_id(0);
    out[i] = in[i] * factor;
}
typedef struct { char a; double b; } Pair;
kernel void echo(global long *out, char c, long l, float3 v, Pair p, local int *first, local long *second) {
    out[0] = c, out[1] = l, out[2] = v.z, out[3] = p.a, out[4] = p.b, out[5] = (local char *)second - (local char *)first;
}
kernel void tile(global float *out, global const float *matrix, int columns) {
    float sum = 0;
    for (int row = 0; row < 32; row++) sum += matrix[row * columns + get_local_id(0)];
    out[get_local_id(0)] = sum;
}
kernel void far(global int *data, long index) { data[index] = 1; }
kernel void spin(global volatile int *flag) { while (!*flag) {} }
kernel void trap(int really) { if (really) __builtin_trap(); }
kernel void meet(global volatile int *count, int groups) {
    if (get_local_id(0) == 0) { atomic_inc(count); while (*count < groups) {} }
}
kernel void order(global int *next, global int *seen) {
    if (get_local_id(0) % 64 == 0) seen[atomic_inc(next)] = get_global_id(0);
}
kernel void divide(global float *out, global const float *a, global const float *b) {
    out[get_global_id(0)] = a[get_global_id(0)] / b[get_global_id(0)];
}
kernel void divide_doubles(global double *out, global const double *a, global const double *b) {
    out[get_global_id(0)] = a[get_global_id(0)] / b[get_global_id(0)];
}";

struct Run {
    status: i32,
    text: String,
}

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Folder {
        Folder(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, code: &Path, words: &str) -> Command {
        let mut command = wavetrap();
        command.current_dir(self.0.path()).arg("launch").arg(code).args(words.split(' '));
        command
    }

    fn run(&self, code: &Path, words: &str) -> Run {
        let output = self.command(code, words).output().unwrap();
        Run {
            status: output.status.code().unwrap(),
            text: String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        }
    }

    pub fn expect(&self, code: &Path, words: &str, status: i32, phrases: &[&str]) {
        let run = self.run(code, words);
        assert_eq!(run.status, status, "{words}\n{}", run.text);
        phrases.iter().for_each(|phrase| assert!(run.text.contains(phrase), "no `{phrase}` in:\n{}", run.text));
    }

    fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&fs::read(self.path(name)).unwrap()).unwrap()
    }

    pub fn python(&self, program: &str) -> String {
        let program = format!("import numpy as np\n{program}");
        output_of(Command::new("python3").current_dir(self.0.path()).args(["-c", &program])).trim().into()
    }
}

pub fn code(target: &str) -> PathBuf {
    Build::opencl(KERNELS).flags(["-cl-kernel-arg-info", "-cl-fp32-correctly-rounded-divide-sqrt"]).compile(target)
}

fn assembly(body: &str) -> PathBuf {
    let descriptor = ".amdhsa_kernel k\n.amdhsa_next_free_vgpr 4\n.amdhsa_next_free_sgpr 8\n.end_amdhsa_kernel";
    let text = format!(
        ".text\n.globl k\n.p2align 8\n.type k,@function\nk:\n{body}\ns_endpgm\n.rodata\n.p2align 6\n{descriptor}\n"
    );
    Build::assembly(&text).compile("gfx900")
}

#[test]
fn the_demo_finds_its_bug_and_shows_exec() {
    let text = output_of(wavetrap().arg("demo").current_dir("/"));
    for phrase in
        ["error[out-of-bounds]", "past `matrix` (argument 1, 3200 bytes)", "sum += matrix[", "EXEC 0x0000001fffffffff"]
    {
        assert!(text.contains(phrase), "no `{phrase}` in:\n{text}");
    }
}

#[test]
fn the_demos_code_object_is_built_from_its_source() {
    let folder = Folder::new();
    output_of(Command::new(repository().join("examples/build-demo")).arg(folder.path("fresh.hsaco")));
    let listing = |path: PathBuf| {
        output_of(wavetrap().current_dir(repository()).arg("disasm").arg(path)).split_once('\n').unwrap().1.to_owned()
    };
    assert_eq!(listing(folder.path("fresh.hsaco")), listing(repository().join("examples/row_sums.hsaco")));
}

#[test]
fn numbers_point_into_placed_buffers() {
    let folder = Folder::new();
    let code = code("gfx942");
    folder.python("np.save('in', np.arange(8, dtype='f4'))");
    let scale = |rest: &str| format!("scale --grid 1 --block 4 --buffer both@0x200080000004=in.npy:out.npy {rest} 2");
    folder.expect(&code, &scale("u64:0x200080000014 u64:0x200080000004"), 0, &[]);
    assert_eq!(folder.python("print(np.load('out.npy'))"), "[0. 1. 2. 3. 0. 2. 4. 6.]");
    folder.expect(&code, &scale("f32[4] u64:0x200080000018"), 3, &["0 bytes past `in` (argument 1, 32 bytes)"]);
    for (buffer, status, problem) in [
        ("near@0x200080000100=u8[1]", 1, "shares a page with `both`"),
        ("low@16=u8[1]", 2, "choose an address from 0x10000"),
        ("value@0x200100000000=7", 2, "write NAME@ADDRESS=BUFFER"),
        ("clash@0x200100000000=u8[1]:in.npy", 2, "in.npy"),
    ] {
        folder.expect(&code, &scale(&format!("--buffer {buffer} f32[4] f32[4]")), status, &[problem]);
    }
}

#[test]
fn arrays_keep_their_type_and_shape_however_numpy_stored_them() {
    let folder = Folder::new();
    folder.python(
        "a = np.arange(24, dtype='f4').reshape(2, 3, 4)\n\
         np.save('plain', a); np.save('columns', np.asfortranarray(a)); np.save('big', a.astype('>f4'))\n\
         np.save('fields', a.ravel().view([('x', 'f4'), ('y', 'f4')]))",
    );
    for name in ["plain", "columns", "big", "fields"] {
        let before = fs::read(folder.path(&format!("{name}.npy"))).unwrap();
        let words = format!("scale --grid 1 --block 24 f32[6,4]:{name}-out.npy {name}.npy:{name}-copy.npy -2");
        folder.expect(&code("gfx942"), &words, 0, &[]);
        assert_eq!(fs::read(folder.path(&format!("{name}.npy"))).unwrap(), before);
    }
    folder.python(
        "for name in ['plain', 'columns', 'big', 'fields']:\n\
         \x20   assert np.array_equal(np.load(name + '-out.npy'), -2 * np.arange(24, dtype='f4').reshape(6, 4)), name\n\
         \x20   assert np.array_equal(np.load(name + '-copy.npy'), np.load(name + '.npy')), name",
    );
}

#[test]
fn values_take_their_size_and_type_from_the_kernel() {
    let folder = Folder::new();
    let words = "echo --grid 1 --block 1 i64[6]:out.npy -5 0x123456789 1,2,3 i8:7,f64:1e3 lds[12] lds[8]";
    folder.expect(&code("gfx1100"), words, 0, &[]);
    assert_eq!(folder.python("print(np.load('out.npy').tolist())"), "[-5, 4886718345, 3, 7, 1000, 16]");
}

#[test]
fn an_unrolled_overread_is_one_finding() {
    for target in ["gfx803", "gfx942", "gfx1201"] {
        let folder = Folder::new();
        let message = "read of 4 bytes, 0 to 220 bytes past `matrix` (argument 1, 1024 bytes)";
        folder.expect(
            &code(target),
            "tile --grid 1 --block 64 --report r.json f32[64] f32[256] 8",
            3,
            &[message, "kernel.cl:11"],
        );
        let report = folder.json("r.json");
        let [finding] = &report["findings"].as_array().unwrap()[..] else { panic!("{report}") };
        assert_eq!((&finding["kind"], &finding["count"]), (&"out-of-bounds".into(), &224.into()));
        assert_eq!(report["dispatches"][0]["block"], serde_json::json!([64, 1, 1]));
    }
}

#[test]
fn without_bounds_the_last_page_is_usable_and_the_next_faults() {
    let folder = Folder::new();
    let code = code("gfx942");
    folder.expect(&code, "far --check none --grid 1 --block 1 i32[4] 1023", 0, &[]);
    folder.expect(
        &code,
        "far --check none --grid 1 --block 1 i32[4]:out.npy 1024",
        3,
        &["4080 bytes past `data`", "was not written"],
    );
    assert!(!folder.path("out.npy").exists());
    folder.expect(&code, "far --grid 1 --block 1 i32[4] -536870912", 3, &["2147483648 bytes before `data`"]);
    folder.expect(&code, "far --grid 1 --block 1 null 3", 3, &["12 bytes past a null pointer"]);
}

#[test]
fn a_break_shows_every_wave_and_goes_on() {
    let folder = Folder::new();
    for place in ["scale", "kernel.cl:3", "scale+0x8"] {
        let words = format!("scale --grid 3 --block 128 --break {place} --snapshot s.wave f32[384]:out.npy f32[384] 1");
        folder.expect(&code("gfx942"), &words, 0, &["6 waves", "breakpoint"]);
        let waves: Value =
            serde_json::from_str(&output_of(wavetrap().args(["waves", "--format", "json"]).arg(folder.path("s.wave"))))
                .unwrap();
        assert_eq!(
            (&waves["groups"][0]["count"], &waves["waves"][5]["exec"]),
            (&6.into(), &"0xffffffffffffffff".into())
        );
        fs::remove_file(folder.path("out.npy")).unwrap();
    }
}

#[test]
fn traps_and_illegal_code_stop_the_kernel_under_any_checks() {
    let folder = Folder::new();
    folder.expect(&code("gfx1100"), "trap --check none --grid 1 --block 64 1", 3, &["error[trap]", "kernel.cl:16"]);
    let illegal = [
        (".long 0xffffffff", "start no instruction"),
        ("s_mov_b64 s[0:1], 64\ns_setpc_b64 s[0:1]", "0x40, where there is no code"),
        ("v_mov_b32 v200, 0", "beyond the 4"),
    ];
    for (body, phrase) in illegal {
        folder.expect(
            &assembly(body),
            "k --check none --grid 1 --block 64",
            3,
            &["error[illegal-instruction]", phrase],
        );
    }
    let image = assembly("image_atomic_add v1, v0, s[0:7] dmask:0x1");
    folder.expect(&image, "k --grid 1 --block 64", 1, &["does not run", "image_atomic_add v1", "k+0x0"]);
}

#[test]
fn a_timeout_and_an_interrupt_say_where_the_waves_are() {
    let folder = Folder::new();
    let code = code("gfx1100");
    folder.expect(
        &code,
        "spin --check none --timeout 0.2 --grid 2 --block 64 i32[1]",
        3,
        &["error[timeout]", "kernel.cl:15"],
    );

    let mut command =
        folder.command(&code, "spin --check none --break spin --snapshot s.wave --grid 1 --block 32 i32[1]");
    let child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    // The snapshot shows that the kernel has started, and so that the signal will be caught.
    while !folder.path("s.wave").exists() {
        thread::sleep(Duration::from_millis(10));
    }
    output_of(Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]));
    let output = child.wait_with_output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(1), "{text}");
    assert!(text.contains("interrupted") && text.contains("kernel.cl:15"), "{text}");
}

#[test]
fn work_groups_that_wait_for_each_other_all_start() {
    for options in ["--threads 1", "--threads 3", "--seed 5"] {
        let words = format!("meet --check none --timeout 30 {options} --grid 300 --block 64 i32[1] 300");
        Folder::new().expect(&code("gfx942"), &words, 0, &[]);
    }
}

#[test]
fn a_seed_fixes_the_order_of_the_waves() {
    let folder = Folder::new();
    let order = |seed: u32| {
        folder.expect(
            &code("gfx942"),
            &format!("order --seed {seed} --grid 8 --block 256 i32[1] i32[32]:o.npy"),
            0,
            &[],
        );
        fs::read(folder.path("o.npy")).unwrap()
    };
    assert_eq!(order(1), order(1));
    assert_ne!(order(1), order(2));
}

#[test]
fn exact_matrix_products_are_not_listed_as_approximate() {
    let source = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable
    kernel void product(global float4 *out) {
        half4 one = (half4)(1, 0, 0, 0);
        *out = __builtin_amdgcn_mfma_f32_4x4x4f16(one, one, (float4)(-0x1p-25f), 0, 0, 0);
    }";
    let folder = Folder::new();
    for (target, how, is_exact) in [("gfx942", "fast", false), ("gfx942", "exact", true), ("gfx950", "exact", false)] {
        let words = format!("product --check none --matrix {how} --report r.json --grid 1 --block 64 f32[4]:out.npy");
        let words = format!("{words} --capture-first c");
        let replay = if how == "exact" { "`wavetrap launch --matrix exact c`" } else { "`wavetrap launch c`" };
        folder.expect(&Build::opencl(source).compile(target), &words, 0, &[replay]);
        let has_note = folder.json("r.json")["notes"].to_string().contains("--matrix exact changes nothing for v_mfma");
        assert_eq!(has_note, target == "gfx950", "{target} {how}");
        assert_eq!(folder.json("r.json")["approximate_instructions"][0].is_null(), is_exact, "{target} {how}");
        assert_eq!(folder.python("print(int(np.load('out.npy')[0] < 1))") == "1", is_exact, "{target} {how}");
    }
}

#[test]
fn division_equals_the_hosts_at_every_exponent_and_vector_level() {
    let folder = Folder::new();
    folder.python(
        "rng = np.random.default_rng(1)\n\
         for name, bits in [('f4', 'u4'), ('f8', 'u8')]:\n\
         \x20   for side in 'ab':\n\
         \x20       words = rng.integers(0, np.iinfo(bits).max, 65536, dtype=bits)\n\
         \x20       words[::4] &= ~np.array(0, bits) << np.array(np.finfo(name).nmant - 2, bits)\n\
         \x20       np.save(side + name, words.view(name))",
    );
    for level in ["baseline", "avx2", "avx512"] {
        for (kernel, ours, theirs) in [("divide", "f32", "f4"), ("divide_doubles", "f64", "f8")] {
            let buffers = format!("{ours}[65536]:{level}{theirs}.npy a{theirs}.npy b{theirs}.npy");
            folder.expect(
                &code("gfx1100"),
                &format!("{kernel} --check none --simd {level} --grid 256 --block 256 {buffers}"),
                0,
                &[],
            );
        }
    }
    folder.python(
        "np.seterr(all='ignore')\n\
         for name in ['f4', 'f8']:\n\
         \x20   want = np.load(f'a{name}.npy') / np.load(f'b{name}.npy')\n\
         \x20   for level in ['baseline', 'avx2', 'avx512']:\n\
         \x20       np.testing.assert_array_equal(np.load(f'{level}{name}.npy'), want)",
    );
}

#[test]
fn bad_input_gets_its_cause_and_changes_nothing() {
    let folder = Folder::new();
    let code = code("gfx942");
    folder.python("np.save('in', np.zeros(64, 'f4')); open('cut.npy', 'wb').write(open('in.npy', 'rb').read()[:200])");
    let refusals = [
        ("scael --grid 1 --block 64", 1, "scale"),
        ("scale --grid 1 --block 64 f32[64]", 1, "scale(float* out, float* in, float factor)"),
        ("scale --grid 1 --block 64 f32[64] f32[64] f64:1", 1, "takes 4 bytes, and was given 8"),
        ("scale --grid 1 --block 64 f32[64] 3 1", 1, "this is a pointer"),
        ("trap --grid 1 --block 64 1.5", 1, "1.5 is not an integer"),
        ("trap --grid 1 --block 64 4294967296", 1, "does not fit in 32 bits"),
        ("trap --grid 0 --block 64 0", 1, "at least 1"),
        ("trap --grid 1 --block 512 0", 1, "at most 256"),
        ("trap --grid 4294967295 --block 64 0", 1, "on one axis"),
        ("trap --grid 1 --block 64 --lds 70000 0", 1, "can have 65536"),
        ("trap --grid 1 --block 64 --target gfx1100 0", 1, "gfx942"),
        ("trap --grid 1 --block 64 --target gfx7 0", 2, "gfx803"),
        ("trap --grid 1 --block 64 --break kernel.cl:5 0", 1, "the nearest with code"),
        ("scale --grid 1 --block 64 --break scale+4 f32[64] f32[64] 1", 1, "inside an instruction"),
        ("scale --grid 1 --block 64 f33[64] f32[64] 1", 2, "`f33` is no type"),
        ("scale --grid 1 --block 64 f32[99999999999999] f32[64] 1", 1, "RAM and swap"),
        ("scale --grid 1 --block 64 f32[64] cut.npy 1", 1, "cut short"),
        ("scale --grid 1 --block 64 f32[64] absent.npy 1", 1, "absent.npy"),
        ("scale --grid 1 --block 64 f32[64]:./in.npy in.npy 1", 2, "is an input"),
        ("scale --grid 1 --block 64 f32[64]:no/out.npy in.npy 1", 1, "its folder"),
    ];
    for (words, status, phrase) in refusals {
        folder.expect(&code, words, status, &[phrase]);
    }
    fs::write(folder.path("cut.hsaco"), &fs::read(&code).unwrap()[..900]).unwrap();
    folder.expect(&folder.path("cut.hsaco"), "trap --grid 1 --block 1 0", 1, &["cut"]);
    folder.expect(&folder.path("in.npy"), "trap --grid 1 --block 1 0", 1, &["give a code object"]);
    assert_eq!(fs::read_dir(folder.0.path()).unwrap().count(), 3);
}
