//! Images and samplers as arguments of `launch`, and in the HSA interface. `kernels` compares their results with PoCL's.

use std::path::PathBuf;

use wavetrap_testkit::Build;

use super::launch::Folder;
use super::run::{finish, source};
use super::wavetrap;

const KERNELS: &str = "
kernel void shift(read_only image2d_t in, write_only image2d_t out, sampler_t sampler, int by) {
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    write_imagef(out, at + (int2)(by, 0), read_imagef(in, sampler, convert_float2(at) + 1));
}";
const SHIFT: &str = "shift --global 4,2 --block 4,2";

fn code(target: &str) -> PathBuf {
    let libraries = ["opencl", "ockl", "oclc_isa_version_900"];
    let link =
        |name| format!("-Xclang -mlink-builtin-bitcode -Xclang /usr/lib/x86_64-linux-gnu/amdgcn/bitcode/{name}.bc");
    Build::opencl(KERNELS).flag("-g").flags(libraries.map(link).join(" ").split(' ')).compile(target)
}

#[test]
fn an_image_is_read_from_an_array_and_saved_to_one() {
    let folder = Folder::new();
    folder.python("np.save('in', np.arange(8, dtype='u1').reshape(2, 4) * 4)");
    let images = "image2d,norm=in.npy image2d,norm=u8[2,4]:out.npy sampler,linear,border";
    folder.expect(&code("gfx1100"), &format!("{SHIFT} {images} 0"), 0, &[]);
    assert_eq!(folder.python("print(np.load('out.npy').tolist())"), "[[10, 14, 18, 10], [9, 11, 13, 7]]");
    let miss = "write of texel (-1, 0), outside `out` (argument 1), an image of 4 x 2 texels";
    folder.expect(&code("gfx1100"), &format!("{SHIFT} {images} -1"), 3, &[miss, "lanes 0,4"]);
    folder.expect(&code("gfx1100"), &format!("{SHIFT} {images} -1 --check none"), 0, &[]);
}

#[test]
fn a_capture_holds_the_texels() {
    let folder = Folder::new();
    let arguments = "image2d=f32[2,4] image2d=f32[2,4] sampler 0";
    folder.expect(&code("gfx1100"), &format!("{SHIFT} {arguments} --capture-first k.cap"), 0, &[]);
    folder.expect("k.cap".as_ref(), "--check all", 0, &[]);
}

#[test]
fn bad_images_and_samplers_are_refused() {
    let folder = Folder::new();
    let out = "image2d=f32[2,4]";
    for (first, sampler, status, phrase) in [
        ("f32[2,4]", "sampler", 1, "this is an image"),
        ("image3d=f32[2,4,1]", "sampler", 1, "this is an image2d_t, and was given an image3d"),
        ("image2d=f32[2,4,3]", "sampler", 1, "the array has the shape [2, 4, 3]"),
        ("image2d=f64[2,4]", "sampler", 1, "an image holds f16, f32 or integers"),
        ("image2d,bgra=f32[2,4]", "sampler", 1, "that order has 4 channels, and the array 1"),
        ("image2d=f32[0,4]", "sampler", 1, "from 1 to 16384 x 16384 x 1 texels"),
        ("image2d=f32[1,16385]", "sampler", 1, "from 1 to 16384 x 16384 x 1 texels"),
        ("image2d", "sampler", 2, "give the image its texels"),
        (out, "sampler,cubic", 2, "`cubic` is no option"),
        (out, "7", 1, "this is a sampler"),
        ("image2d=i32[2,4]", "sampler,linear", 3, "the image holds integers"),
        ("--buffer zeros@0x200000000000=u32[12] u64:0x200000000000", "sampler", 3, "descriptor is all zeros"),
    ] {
        folder.expect(&code("gfx1100"), &format!("{SHIFT} {first} {out} {sampler} 0"), status, &[phrase]);
    }
}

#[test]
fn the_runtime_has_images_and_attributes_of_shared_memory() {
    let program = source("images.c").program("gcc -w -Wl,--no-as-needed -lhsa-runtime64");
    let mut command = wavetrap();
    command.env("HSA_XNACK", "1").args(["run", "--target", "gfx90a", "--allow-no-dispatch", "--"]).arg(program);
    finish(&mut command)
        .expect(0, &["an image is refused: an image of this kind has from 1 to 16384 x 1 x 8192 texels"]);
}
