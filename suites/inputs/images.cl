// The kernels of the `images` suite. `kind` chooses floats, signed or unsigned integers. The other variants give the same
// values through other instructions, which only AMD's library has.
enum { PLAIN, HALF_DATA, SHORT_ADDRESS, LEVEL, GRADIENTS };

#ifdef __AMDGCN__
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define ON_CARD(...) __VA_ARGS__
#else
#define ON_CARD(...)
#endif

#define I get_global_id(0)
#define READ(...)                                                                            \
    ON_CARD(if (variant == HALF_DATA) out[I] = as_uint4(convert_float4(read_imageh(__VA_ARGS__))); else) \
    if (kind == 0) out[I] = as_uint4(read_imagef(__VA_ARGS__));                              \
    else if (kind == 1) out[I] = as_uint4(read_imagei(__VA_ARGS__));                         \
    else out[I] = read_imageui(__VA_ARGS__)

#define LOAD_AND_STORE(name, parts)                                                          \
    kernel void load_##name(read_only name##_t image, global uint4 *out, global int4 *at, int kind, int variant) { \
        ON_CARD(if (variant == SHORT_ADDRESS) {                                              \
            global ushort *low = (global ushort *)(at + I);                                  \
            out[I] = as_uint4(read_imagef(image, (int4)(low[0], low[2], low[4], 0).parts));  \
        } else)                                                                              \
        { READ(image, at[I].parts); }                                                        \
    }                                                                                        \
    kernel void store_##name(write_only name##_t image, global uint4 *in, global int4 *at, int kind, int variant) { \
        ON_CARD(if (variant == HALF_DATA) write_imageh(image, at[I].parts, convert_half4(as_float4(in[I]))); else) \
        if (kind == 0) write_imagef(image, at[I].parts, as_float4(in[I]));                   \
        else if (kind == 1) write_imagei(image, at[I].parts, as_int4(in[I]));                \
        else write_imageui(image, at[I].parts, in[I]);                                       \
    }

#define ALL(name, parts, axes)                                                               \
    LOAD_AND_STORE(name, parts)                                                              \
    kernel void sample_##name(read_only name##_t image, global uint4 *out, global float4 *at, int kind, int variant, \
                              sampler_t sampler) {                                           \
        ON_CARD(                                                                             \
            half4 near = convert_half4(at[I]);                                               \
            __asm volatile("" : "+v"(near));                                                 \
            float4 back = (float4)(near.x, near.y, near.z, near.w);                          \
            if (variant == SHORT_ADDRESS) out[I] = as_uint4(read_imagef(image, sampler, back.parts, back.w)); \
            else if (variant == LEVEL) out[I] = as_uint4(read_imagef(image, sampler, at[I].parts, at[I].w)); \
            else if (variant == GRADIENTS && I % 2)                                          \
                out[I] = as_uint4(read_imagef(image, sampler, at[I].parts, back.axes, back.wzyx.axes)); \
            else if (variant == GRADIENTS)                                                   \
                out[I] = as_uint4(read_imagef(image, sampler, at[I].parts, at[I].axes * 3, at[I].wzyx.axes)); \
            else)                                                                            \
        { READ(image, sampler, at[I].parts); }                                               \
    }

#pragma OPENCL EXTENSION cl_khr_3d_image_writes : enable
ALL(image1d, x, x)
ALL(image2d, xy, xy)
ALL(image3d, xyzw, xyzw)
ALL(image1d_array, xy, x)
ALL(image2d_array, xyzw, xy)
LOAD_AND_STORE(image1d_buffer, x)
