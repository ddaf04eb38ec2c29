//! What each instruction set has, as one table with a column for each [`Isa`](crate::Isa).
//!
//! Code asks for a feature, and never for a chip or a generation. A new instruction set is a new column, and nothing
//! compiles until every row says what holds for it. So it inherits nothing by accident.

use crate::Target;

/// Where a buffer's descriptor says how large the elements of a swizzled buffer are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Swizzle {
    /// One bit turns swizzling on, and the size is among the format bits.
    InFormat,
    /// One bit turns it on, and elements are dwords.
    Dwords,
    /// Two bits give the size, or zero for none.
    TwoBits,
}

/// How a buffer's element format is encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BufferFormats {
    /// One field for the widths, and one for the kind of number.
    Split,
    /// Seven bits count through the combinations that exist.
    Seven,
    /// Six bits do, as there are fewer.
    Six,
}

/// Where image instructions have their flags, and the descriptors of images their fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageLayout {
    /// The chip has no images.
    Absent,
    Gfx8,
    Gfx9,
    Gfx1010,
    Gfx1030,
    Gfx11,
    Gfx12,
}

/// What a 16-bit result does to the rest of its register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OtherHalf {
    Cleared,
    /// Kept only by the opcodes that gfx9 added or renumbered, and by the short forms of `v_mad_f16`.
    ByOpcode,
    Kept,
}

/// How a chip adds the products of small floats, in dot and matrix instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProductAdder {
    Unknown,
    /// Known for dense matrices only.
    Cdna3,
    Rdna3,
    Rdna4,
}

const Y: bool = true;
const N: bool = false;

/// Makes each row a method of [`Target`].
macro_rules! features {
    ($($(#[$doc:meta])* $name:ident: $ty:ty = $values:expr;)*) => {
        impl Target {$(
            $(#[$doc])*
            #[inline]
            pub fn $name(self) -> $ty {
                #[allow(unused_imports, reason = "only some rows name these")]
                use {BufferFormats::*, ImageLayout::*, OtherHalf::*, ProductAdder::*, Swizzle::*};
                const ROW: [$ty; crate::Isa::COUNT] = $values;
                ROW[self.isa() as usize]
            }
        )*}
    };
}

#[rustfmt::skip]
features! {
    // Waves and registers                      803   900   906   908   90a   942   950  1010  1030  1100  1151  1201  1250
    /// The first number of the name. It is for showing: no behaviour follows from it.
    major_version: u32 =                      [   8,    9,    9,    9,    9,    9,    9,   10,   10,   11,   11,   12,   12];
    /// Waves can have 32 lanes, which compilers then choose.
    has_wave32: bool =                        [   N,    N,    N,    N,    N,    N,    N,    Y,    Y,    Y,    Y,    Y,    Y];
    /// They can have 64.
    has_wave64: bool =                        [   Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    N];
    /// Two compute units, of two SIMDs each, form a work-group processor. Otherwise a compute unit has four SIMDs.
    pairs_compute_units: bool =               [   N,    N,    N,    N,    N,    N,    N,    Y,    Y,    Y,    Y,    Y,    N];
    waves_per_simd: u32 =                     [  10,   10,   10,   10,    8,    8,    8,   20,   16,   16,   16,   16,   16];
    /// Zero where a card is one die.
    compute_units_per_die: u32 =              [   0,    0,    0,    0,    0,   38,   32,    0,    0,    0,    0,    0,   32];
    /// A kernel declares its SGPRs, and the special pairs lie among them. Otherwise every wave has all.
    shares_sgpr_file: bool =                  [   Y,    Y,    Y,    Y,    Y,    Y,    Y,    N,    N,    N,    N,    N,    N];
    has_agprs: bool =                         [   N,    N,    N,    Y,    Y,    Y,    Y,    N,    N,    N,    N,    N,    N];
    /// Beyond 256, they are reached through [`Banks`](crate::Banks).
    max_vgprs: u32 =                          [ 256,  256,  256,  256,  256,  256,  256,  256,  256,  256,  256,  256, 1024];
    /// VGPRs and AGPRs are two parts of one file, split at the descriptor's accumulation offset.
    has_unified_vgprs: bool =                 [   N,    N,    N,    N,    Y,    Y,    Y,    N,    N,    N,    N,    N,    N];
    /// VGPRs of one SIMD, for each lane of a wave of the default size. See [`Target::vgpr_file`].
    usual_vgpr_file: u32 =                    [ 256,  256,  256,  256,  512,  512,  512, 1024, 1024, 1024, 1024, 1024, 1024];
    /// How many of those it hands out at a time.
    usual_vgpr_granule: u32 =                 [   4,    4,    4,    4,    8,    8,    8,    8,   16,   16,   16,   16,   16];
    /// Of the SHADER_CYCLES register.
    cycle_counter_bits: u32 =                 [   0,    0,    0,    0,    0,    0,    0,   20,   20,   20,   20,   64,   64];
    has_cooperative_launch: bool =            [   N,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y];
    /// A work-group can have so many barriers for some of its waves, besides the one for all.
    max_named_barriers: u32 =                 [   0,    0,    0,    0,    0,    0,    0,    0,    0,    0,    0,    0,   16];
    /// So many work-groups can form a cluster, which has a barrier of its own.
    max_cluster_groups: u32 =                 [   1,    1,    1,    1,    1,    1,    1,    1,    1,    1,    1,    1,   16];

    // The start of a wave                      803   900   906   908   90a   942   950  1010  1030  1100  1151  1201  1250
    /// All three work-item ids arrive in v0, ten bits each.
    has_packed_item_ids: bool =               [   N,    N,    N,    N,    Y,    Y,    Y,    N,    N,    Y,    Y,    Y,    Y];
    /// The work-group's ids arrive in TTMPs, with 16 bits each for y and z.
    has_group_ids_in_ttmps: bool =            [   N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    Y,    Y];
    /// The first four places of the TTMPs hold the trap handler's addresses.
    has_trap_addresses_in_ttmps: bool =       [   Y,    N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    N];
    /// The hardware sets up each wave's scratch base, and the kernel gets no SGPRs for it.
    has_architected_scratch: bool =           [   N,    N,    N,    N,    N,    Y,    Y,    N,    N,    Y,    Y,    Y,    Y];
    /// Flat scratch is set up from an address, and not from an offset and a size.
    has_flat_scratch_address: bool =          [   N,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y];
    /// A flat pointer to private memory names its wave and its lane. Otherwise all have one aperture.
    has_lane_in_private_pointers: bool =      [   N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    Y];
    /// Of the descriptor's count of the SGPRs that the command processor fills.
    user_sgpr_count_bits: u32 =               [   5,    5,    5,    5,    5,    5,    5,    5,    5,    5,    5,    5,    6];
/// Of the register field that holds a wave's scratch size.
    scratch_size_bits: u32 =                  [  13,   13,   13,   13,   13,   13,   13,   13,   13,   15,   15,   18,   18];
    /// In bytes, of that field.
    scratch_size_unit: u32 =                  [1024, 1024, 1024, 1024, 1024, 1024, 1024, 1024, 1024,  256,  256,  256,  256];

    // Counters and caches                      803   900   906   908   90a   942   950  1010  1030  1100  1151  1201  1250
    /// Vector stores have a counter of their own.
    has_store_counter: bool =                 [   N,    N,    N,    N,    N,    N,    N,    Y,    Y,    Y,    Y,    Y,    Y];
    /// So have scalar loads, and each counter has a wait instruction of its own.
    has_split_counters: bool =                [   N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    Y,    Y];
    /// Copies between memory and LDS have two more.
    has_copy_counters: bool =                 [   N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    Y];
    load_counter_limit: u8 =                  [  15,   63,   63,   63,   63,   63,   63,   63,   63,   63,   63,   63,   63];
    lds_counter_limit: u8 =                   [  15,   15,   15,   15,   15,   15,   15,   63,   63,   63,   63,   63,   63];
    /// Vector loads write their registers in the order in which they are counted.
    writes_loads_in_order: bool =             [   Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    N,    N];
    /// Until it lands, a load may change any lane of its register.
    loads_disturb_inactive_lanes: bool =      [   N,    N,    N,    N,    N,    N,    N,    N,    N,    Y,    Y,    N,    N];
    /// Each die has an L2 cache of its own.
    has_split_l2: bool =                      [   N,    N,    N,    N,    N,    Y,    Y,    N,    N,    N,    N,    N,    N];
    /// An atomic store's scope shows in its encoding.
    marks_store_scope: bool =                 [   N,    N,    N,    N,    N,    Y,    Y,    N,    N,    N,    N,    Y,    Y];
    /// Of the first-level vector cache.
    cache_line_bytes: u32 =                   [  64,   64,   64,   64,   64,  128,  128,  128,  128,  128,  128,  128,  128];
    /// The offset that a lane adds to a scalar pointer has a sign, and can be scaled.
    has_signed_lane_offsets: bool =           [   N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    Y];

    // LDS                                      803   900   906   908   90a   942   950  1010  1030  1100  1151  1201  1250
    /// The most that one work-group can have.
    max_lds_kib: u32 =                        [  64,   64,   64,   64,   64,   64,  160,   64,   64,   64,   64,   64,  320];
    /// In bytes. RDNA's figure is Mesa's, and the others are LLVM's.
    lds_granule: u32 =                        [ 512,  512,  512,  512,  512,  512, 1280,  512, 1024, 1024, 1024, 1024, 2048];
    lds_banks: u32 =                          [  32,   32,   32,   32,   32,   32,   64,   32,   32,   32,   32,   32,   64];
    /// The lanes that load 12 or 16 bytes in one cycle are no neighbours.
    interleaves_wide_lds_loads: bool =        [   Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    N,    N];
    has_lds_limit_in_m0: bool =               [   Y,    N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    N];
    /// `ds_permute` and `ds_bpermute` stay within each half of a wave64.
    permutes_within_32_lanes: bool =          [   N,    N,    N,    N,    N,    N,    N,    Y,    Y,    Y,    Y,    N,    N];
    /// An LDS compare-and-swap takes the expected value first.
    lds_compares_first: bool =                [   Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    N,    N,    N,    N];

    // Buffers                                  803   900   906   908   90a   942   950  1010  1030  1100  1151  1201  1250
    buffer_swizzle: Swizzle =
        [InFormat, Dwords, Dwords, Dwords, Dwords, Dwords, Dwords, Dwords, Dwords, TwoBits, TwoBits, TwoBits, TwoBits];
    buffer_formats: BufferFormats =
        [Split, Split, Split, Split, Split, Split, Split, Seven, Seven, Six, Six, Six,  Six];
    /// A descriptor says which range check it wants. Otherwise that follows from the access.
    has_buffer_check_field: bool =            [   N,    N,    N,    N,    N,    N,    N,    Y,    Y,    Y,    Y,    Y,    Y];
    /// A buffer with a stride counts records, and not bytes, even if it is not swizzled.
    checks_indices_without_swizzle: bool =    [   N,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y];
    has_buffer_stride_scale: bool =           [   N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    Y,    Y];
    /// The base has 57 bits and the size 45, so every field has moved.
    has_wide_buffer_fields: bool =            [   N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    Y];
    /// An index takes the place of the lane's number, and with neither nothing is swizzled.
    buffer_index_replaces_lane: bool =        [   N,    N,    N,    N,    N,    N,    N,    N,    N,    Y,    Y,    Y,    Y];
    /// A formatted store fills the components that it lacks with its first, and not with zero.
    stores_repeat_first_component: bool =     [   N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    Y,    Y];
    /// Formatted data of 16 bits takes half a register.
    packs_16_bit_components: bool =           [   N,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y];
    images: ImageLayout =
        [Gfx8, Gfx9, Gfx9, Gfx9, Gfx9, Absent, Absent, Gfx1010, Gfx1030, Gfx11, Gfx11, Gfx12, Absent];

    // Arithmetic                               803   900   906   908   90a   942   950  1010  1030  1100  1151  1201  1250
    /// Otherwise each instruction has one rule for NaNs, and `omod` always applies.
    has_ieee_and_clamp_modes: bool =          [   Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    N,    N];
    other_half: OtherHalf =
        [Cleared, ByOpcode, ByOpcode, ByOpcode, ByOpcode, ByOpcode, ByOpcode, Kept, Kept, Kept, Kept, Kept, Kept];
    /// An operand can name either half of a register, and an inline constant fills both.
    has_true16: bool =                        [   N,    N,    N,    N,    N,    N,    N,    N,    N,    Y,    Y,    Y,    Y];
    /// `v_pack_b32_f16` flushes and quiets its sources.
    packs_halves_as_numbers: bool =           [   N,    N,    N,    N,    N,    N,    N,    N,    N,    Y,    Y,    Y,    Y];
    /// An inline constant for a bf16 is the f32, whose upper half the instruction must select.
    has_bf16_constants_on_top: bool =         [   N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    Y];
    /// Both results of a packed operation on f32 read the first word of a scalar source.
    repeats_scalars_in_pairs: bool =          [   N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    Y];
    /// Minimum and maximum follow the denormal mode.
    min_max_flush_sources: bool =             [   N,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y];
    /// Where they do, it applies to their results too.
    min_max_flush_results: bool =             [   Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    N,    N];
    legacy_fma_always_flushes: bool =         [   N,    N,    N,    N,    N,    N,    N,    N,    N,    Y,    Y,    Y,    Y];
    /// The atomic adder of global memory takes denormals as zero, and gives none.
    global_float_add_flushes: bool =          [   N,    N,    N,    Y,    Y,    N,    N,    N,    N,    N,    N,    N,    N];
    /// FP8 and BF8 have no infinity and no negative zero.
    has_fnuz_fp8: bool =                      [   N,    N,    N,    N,    N,    Y,    N,    N,    N,    N,    N,    N,    N];
    /// A conversion to FP8 gives every NaN a sign, and saturates no infinity.
    signs_fp8_nans: bool =                    [   N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    Y,    N];
    /// Dot and matrix products of f16 take denormals as zero and give none, whatever the mode.
    f16_products_flush: bool =                [   N,    N,    N,    N,    Y,    N,    N,    N,    N,    N,    N,    N,    N];
    bf16_products_flush: bool =               [   N,    N,    N,    N,    Y,    N,    N,    N,    N,    Y,    Y,    N,    N];
    product_adder: ProductAdder =
        [Unknown, Unknown, Unknown, Unknown, Unknown, Cdna3, Unknown, Unknown, Unknown, Rdna3, Rdna3, Rdna4, Unknown];
    /// Results from this very chip show its adder.
    is_product_adder_confirmed: bool =        [   N,    N,    N,    N,    N,    Y,    N,    N,    N,    Y,    N,    Y,    N];
    /// Each 16 lanes hold all of the two inputs of a WMMA.
    wmma_repeats_inputs: bool =               [   N,    N,    N,    N,    N,    N,    N,    N,    N,    Y,    Y,    N,    N];
    /// The waves of a work-group reach their cache through two ports, with no order between them.
    has_unordered_cache_ports: bool =         [   N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    Y];
    /// WMMA and transposing loads have the layouts of CDNA 5.
    has_deep_wmma: bool =                     [   N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    Y];

    // Hazards                                  803   900   906   908   90a   942   950  1010  1030  1100  1151  1201  1250
    /// An MFMA of one block of small numbers takes half the passes of one of f32.
    has_quick_mfma: bool =                    [   N,    N,    N,    N,    N,    Y,    Y,    N,    N,    N,    N,    N,    N];
    /// The vector unit of a wave64 keeps a copy of the last mask that it has read.
    keeps_masks_of_wave64: bool =             [   N,    N,    N,    N,    N,    N,    N,    N,    N,    Y,    Y,    N,    N];
    /// The vector unit keeps a copy of any SGPR that it has read.
    keeps_sgprs_that_were_read: bool =        [   N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    N,    Y,    N];

    // Encodings                                803   900   906   908   90a   942   950  1010  1030  1100  1151  1201  1250
    swaps_m0_and_null: bool =                 [   N,    N,    N,    N,    N,    N,    N,    N,    N,    Y,    Y,    Y,    Y];
    cmpx_writes_only_exec: bool =             [   N,    N,    N,    N,    N,    N,    N,    Y,    Y,    Y,    Y,    Y,    Y];
    /// `s_trap` and `s_endpgm` have new opcodes, and the fields of `s_waitcnt` and `s_sendmsg` have moved.
    has_renumbered_sopp: bool =               [   N,    N,    N,    N,    N,    N,    N,    N,    N,    Y,    Y,    Y,    Y];
    /// `s_waitcnt_depctr`, where it exists, has that field.
    has_hold_counter: bool =                  [   Y,    Y,    Y,    Y,    Y,    Y,    Y,    N,    Y,    Y,    Y,    Y,    Y];
    /// `ds_swizzle` has its rotating and FFT patterns.
    has_swizzle_rotations: bool =             [   N,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    Y];
    has_sramecc: bool =                       [   N,    N,    Y,    Y,    Y,    Y,    Y,    N,    N,    N,    N,    N,    Y];
    usually_has_xnack: bool =                 [   N,    Y,    Y,    Y,    Y,    Y,    Y,    Y,    N,    N,    N,    N,    Y];
}
