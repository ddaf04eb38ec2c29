//! What `launch` makes of its arguments and shape, where a misreading would give wrong numbers in silence.

use std::path::Path;

use wavetrap_testkit::Build;

use super::launch::{Folder, code};
use super::wavetrap;

const HIP: &str = r#"
typedef double real;
template <class T> __attribute__((global)) void mangled(T *out, const T a, unsigned n, _Float16 h) { *out = a + n + h; }
template __attribute__((global)) void mangled<float>(float *, float, unsigned, _Float16);
extern "C" __attribute__((global)) void plain(float *__restrict out, int unused, const real a) { *out = a; }
"#;
const ONE: &str = "--grid 1 --block 1";

#[test]
fn a_mangled_name_gives_the_types() {
    let folder = Folder::new();
    let code = Build::hip(HIP).flag("-g0").compile("gfx90a");
    folder.expect(&code, &format!("mangled {ONE} f32[1]:out.npy 2 3 4"), 0, &[]);
    assert_eq!(folder.python("print(np.load('out.npy')[0])"), "9.0");
    folder.expect(&code, &format!("mangled {ONE} f32[1] 2 3.5 4"), 1, &["argument 2: 3.5 is not an integer"]);
    folder.expect(&code, &format!("mangled {ONE} f32[1] 2 3 70000"), 1, &["too large for f16"]);
}

#[test]
fn debug_information_gives_the_types_and_names() {
    let folder = Folder::new();
    let code = Build::hip(HIP).flag("-g").compile("gfx1100");
    folder.expect(&code, &format!("plain {ONE} f32[1]:out.npy 0 2"), 0, &[]);
    assert_eq!(folder.python("print(np.load('out.npy')[0])"), "2.0");
    folder.expect(&code, &format!("plain {ONE}"), 1, &["plain(float* out, int unused, double a)"]);
    folder.expect(&code, &format!("plain {ONE} f32[0] 0 2"), 3, &["past `out` (argument 0"]);
    folder.expect(&code, &format!("plain {ONE} f32[1] 0 f64[1]"), 1, &["this is a double, and no buffer"]);
    let opencl = Build::opencl("kernel void k(global int *data, int index) { data[index] = 1; }").flag("-g");
    folder.expect(&opencl.compile("gfx942"), &format!("k {ONE} i32[1] 1"), 3, &["past `data` (argument 0"]);
}

#[test]
fn a_negative_value_is_no_option() {
    let folder = Folder::new();
    let code = code("gfx942");
    folder.python("np.save('one', np.ones(1, 'f4'))");
    for (index, value) in ["-1e-3", "-.5", "-inf", "-0x10"].into_iter().enumerate() {
        folder.expect(&code, &format!("scale f32[1]:{index}.npy one.npy {value} {ONE}"), 0, &[]);
    }
    folder.expect(&code, &format!("echo {ONE} i64[6] -0x1 -1 -1,-2,-3 i8:7,f64:1 lds[4] lds[8]"), 0, &[]);
    assert_eq!(folder.python("print(*(np.load(f'{n}.npy')[0] for n in range(4)))"), "-0.001 -0.5 -inf -16.0");
}

#[test]
fn an_array_of_another_type_gets_a_note() {
    let folder = Folder::new();
    folder.python("np.save('doubles', np.ones(1))");
    let note = "argument 1 (`in`) points to f32, and its buffer holds f64";
    folder.expect(&code("gfx942"), &format!("scale {ONE} f32[1] doubles.npy 1"), 0, &[note]);
}

#[test]
fn group_ids_that_gfx12_cannot_count_are_refused() {
    let folder = Folder::new();
    folder.expect(&code("gfx1201"), "trap --grid 1,65537 --block 1 0", 1, &["at most 65536 work-groups"]);
    folder.expect(&code("gfx1201"), "trap --global 1,1,65537 --block 1,1,256 0", 0, &[]);
}

#[test]
fn the_word_kernel_is_a_place() {
    Folder::new().expect(&code("gfx942"), &format!("trap {ONE} --break kernel 0"), 0, &["at a breakpoint"]);
}

#[test]
fn what_would_never_end_is_refused() {
    let folder = Folder::new();
    folder.expect(&code("gfx942"), &format!("trap {ONE} --threads 100000 0"), 2, &["from 1 to 1024"]);
    folder.expect(Path::new("/dev/zero"), &format!("k {ONE}"), 1, &["this is a device"]);
    assert_eq!(wavetrap().args(["disasm", "/dev/zero"]).output().unwrap().status.code(), Some(1));
}

#[test]
fn an_output_that_cannot_be_written_costs_nothing_else() {
    let folder = Folder::new();
    let words = "scale --grid 1 --block 2 f32[2]:/dev/full f32[1]:kept.npy 1";
    folder.expect(&code("gfx942"), words, 1, &["cannot write /dev/full", "error[out-of-bounds]"]);
    assert_eq!(folder.python("print(np.load('kept.npy').shape)"), "(1,)");
}
