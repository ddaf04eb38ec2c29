use wavetrap_code::{AddressSpace, Error, SystemSgprs, UserSgprs, ValueKind};
use wavetrap_isa::WaveSize;
use wavetrap_testkit::Build;

use crate::{HIP, OPENCL, parse};

fn assembly(name: &str, directives: &str) -> String {
    let directives: String = directives.split(',').map(|line| format!(".amdhsa_{}\n", line.trim())).collect();
    let code = format!(".text\n.globl {name}\n.p2align 8\n{name}:\ns_nop 0\ns_endpgm\n");
    format!("{code}.rodata\n.p2align 6\n.amdhsa_kernel {name}\n{directives}.end_amdhsa_kernel\n")
}

#[test]
fn arguments_read_the_same_in_every_version() {
    for version in 4..=6 {
        let flags = ["-cl-kernel-arg-info".to_owned(), format!("-mcode-object-version={version}")];
        let code = parse(Build::opencl(OPENCL).flags(flags), "gfx900");
        assert_eq!(code.version(), version);
        let kernel = code.find_kernel("lengths").unwrap();
        let arguments: Vec<_> = kernel
            .explicit_arguments()
            .map(|a| (a.name.as_deref().unwrap(), a.type_name.as_deref().unwrap(), a.offset, a.size, a.address_space))
            .collect();
        let expected = [
            ("out", "float*", 0, 8, Some(AddressSpace::Global)),
            ("in", "float*", 8, 8, Some(AddressSpace::Constant)),
            ("tile", "int*", 16, 4, Some(AddressSpace::Local)),
            ("n", "ulong", 24, 8, None),
        ];
        assert_eq!(arguments, expected);
        assert_eq!(kernel.arguments()[2].kind, ValueKind::DynamicSharedPointer);
        assert_eq!(kernel.arguments()[2].pointee_alignment, Some(4));
        assert_eq!(kernel.metadata.as_ref().unwrap().required_group_size, Some([64, 2, 1]));
    }
}

#[test]
fn every_hidden_argument_that_clang_writes_is_known() {
    for target in ["gfx803", "gfx1201"] {
        let code = parse(Build::opencl(OPENCL).flag("-O0"), target);
        let kinds: Vec<_> = code.kernels()[0].arguments().iter().map(|argument| argument.kind).collect();
        assert!(kinds.contains(&ValueKind::HiddenHostcallBuffer) && !kinds.contains(&ValueKind::Unknown), "{kinds:?}");
    }
}

#[test]
fn a_cdna_descriptor_holds_what_the_assembler_was_told() {
    let directives = "next_free_vgpr 100, next_free_sgpr 26, accum_offset 44, group_segment_fixed_size 1234,
        private_segment_fixed_size 56, kernarg_size 48, user_sgpr_dispatch_ptr 1, user_sgpr_kernarg_segment_ptr 1,
        user_sgpr_kernarg_preload_length 3, user_sgpr_kernarg_preload_offset 2, enable_private_segment 1,
        system_sgpr_workgroup_id_z 1, system_vgpr_workitem_id 1, float_round_mode_32 3, float_round_mode_16_64 1,
        float_denorm_mode_32 1, float_denorm_mode_16_64 2, ieee_mode 0, fp16_overflow 1, tg_split 1,
        uses_dynamic_stack 1";
    let code = parse(Build::assembly(&assembly("k", directives)), "gfx942");
    let kernel = &code.kernels()[0];
    let d = kernel.descriptor;
    assert_eq!((d.vgpr_count, d.sgpr_count, d.accumulation_offset), (104, Some(32), Some(44)));
    assert_eq!((d.lds_bytes, d.scratch_bytes, d.kernarg_bytes), (1234, 56, 48));
    assert_eq!(d.user_sgprs, UserSgprs { dispatch_pointer: true, kernarg_pointer: true, ..UserSgprs::default() });
    assert_eq!((d.user_sgpr_count, d.preload_dwords, d.preload_offset_dwords, d.item_id_count), (7, 3, 2, 2));
    assert_eq!(d.system_sgprs, SystemSgprs { group_id: [true, false, true], ..SystemSgprs::default() });
    assert_eq!(d.float_mode_bits(), 0b10_01_01_11);
    assert!(!d.ieee_mode && d.dx10_clamp && d.clamps_f16_overflow && d.splits_groups);
    assert!(d.uses_dynamic_stack && kernel.metadata.is_none());
    assert_eq!(code.bytes_at(kernel.entry_address, 8), [0, 0, 0x80, 0xbf, 0, 0, 0x81, 0xbf]);
    assert_eq!(code.functions().map(|function| &function.name).collect::<Vec<_>>(), ["k"]);
}

#[test]
fn an_rdna_descriptor_counts_registers_by_wave_size() {
    let source = assembly("k", "next_free_vgpr 33, next_free_sgpr 1, workgroup_processor_mode 1");
    let d = parse(Build::assembly(&source), "gfx1030").kernels()[0].descriptor;
    assert_eq!((d.wave_size, d.vgpr_count, d.sgpr_count, d.wgp_mode), (WaveSize::Wave32, 40, None, true));
    let d = parse(Build::assembly(&source).flag("-mwavefrontsize64"), "gfx1030").kernels()[0].descriptor;
    assert_eq!((d.wave_size, d.vgpr_count), (WaveSize::Wave64, 36));
}

/// GCC writes version 3 for gfx803, and a note for each kernel.
#[test]
fn several_notes_in_version_3_are_merged() {
    let note = |name: &str, vgprs: u32| {
        format!(
            ".amdgpu_metadata\namdhsa.version: [1, 0]\namdhsa.kernels:\n- {{.name: {name}, .symbol: {name}.kd, \
             .kernarg_segment_size: 8, .kernarg_segment_align: 8, .group_segment_fixed_size: 0, .wavefront_size: 64, \
             .private_segment_fixed_size: 0, .sgpr_count: 8, .vgpr_count: {vgprs}, .max_flat_workgroup_size: 64}}\n\
             .end_amdgpu_metadata\n"
        )
    };
    let kernels = [("first", 3), ("second", 5)];
    let source = kernels.map(|(name, vgprs)| assembly(name, "next_free_vgpr 8, next_free_sgpr 8") + &note(name, vgprs));
    let mut bytes = Build::assembly(&source.concat()).bytes("gfx803");
    bytes[8] = 1;
    let code = wavetrap_code::load(&bytes, None).unwrap();
    let counts: Vec<_> = code.kernels().iter().map(|kernel| kernel.metadata.as_ref().unwrap().vgpr_count).collect();
    assert_eq!((code.version(), counts), (3, vec![Some(3), Some(5)]));
    bytes[8] = 0;
    assert_eq!(wavetrap_code::load(&bytes, None).unwrap_err(), Error::UnsupportedVersion(2));
}

#[test]
fn kernels_answer_to_any_unique_name() {
    let code = parse(Build::hip(HIP), "gfx90a");
    let found = |name| code.find_kernel(name).map(|kernel| kernel.demangled_name());
    let full = "void blas::scale<float, 2>(float*, float)";
    for name in [full, &full[5..], "_ZN4blas5scaleIfLi2EEEvPT_S1_", "blas::scale<float,2>", "scale<float, 2>"] {
        assert_eq!(found(name), Ok(full), "{name}");
    }
    assert_eq!(found("copy"), Ok("blas::copy(int*, int const*)"));
    assert_eq!(found("peek.kd"), Ok("peek"));
    assert!(matches!(found("scale"), Err(Error::AmbiguousKernel { candidates, .. }) if candidates.len() == 2));
    assert!(matches!(found("cpy"), Err(Error::UnknownKernel { near, .. }) if near[0].starts_with("blas::copy")));
}

#[test]
fn the_printf_table_is_read() {
    let source = "kernel void k(int a, long b) { printf(\"%d and %ld\\n\", a, b); }";
    let code = parse(Build::opencl(source).flag("-c"), "gfx900");
    let [format] = code.printf_formats() else { panic!("{:?}", code.printf_formats()) };
    assert_eq!((&format.argument_sizes[..], &format.format[..]), (&[4, 8][..], "%d and %ld\\n"));
}
