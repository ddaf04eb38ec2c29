// Reserves a record in the printf buffer. The compiler emits calls to this, and ROCm's libraries, which
// define it, do not link with every clang.
#ifdef __HIP__
#define GLOBAL __attribute__((address_space(1)))
#define CONSTANT __attribute__((address_space(4)))
extern "C" __device__
#else
#define GLOBAL global
#define CONSTANT constant
#endif
__attribute__((used)) GLOBAL char *__printf_alloc(unsigned bytes) {
    GLOBAL unsigned *header = (GLOBAL unsigned *)((CONSTANT unsigned long *)__builtin_amdgcn_implicitarg_ptr())[9];
    unsigned used = __atomic_load_n(header, __ATOMIC_RELAXED);
    do {
        if (8 + used + bytes > header[1]) return 0;
    } while (!__atomic_compare_exchange_n(header, &used, used + bytes, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    return (GLOBAL char *)header + 8 + used;
}
