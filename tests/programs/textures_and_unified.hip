// Textures, surfaces and unified memory. The first argument names a case. A second one mends it, if it has a defect. A line
// whose comment names a case is where its finding belongs.
#include <hip/hip_runtime.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <functional>
#include <map>
#include <string>
#include <vector>

#define REQUIRE(condition) \
    if (!(condition)) printf("line %d: %s does not hold\n", __LINE__, #condition), fflush(stdout), _exit(9)
#define OK(call) REQUIRE((call) == hipSuccess)

constexpr int WIDTH = 20, HEIGHT = 3, COUNT = WIDTH * HEIGHT;
constexpr size_t ROW = WIDTH * sizeof(float);
const dim3 EACH(WIDTH, HEIGHT);
#define X threadIdx.x
#define Y threadIdx.y
#define OWN (Y * WIDTH + X)

bool mended;
float ramp[COUNT], *out;

__global__ void sample(float *out, hipTextureObject_t texture, float shift) { out[OWN] = tex2D<float>(texture, X + shift, Y + 0.5f); }
__global__ void sample_volume(float *out, hipTextureObject_t texture) { out[OWN] = tex3D<float>(texture, X + 0.5f, 0.5f, Y + 1.0f); }
__global__ void gather(float *out, hipTextureObject_t texture) {
#ifndef __gfx90a__
    *(float4 *)out = tex2Dgather<float4>(texture, 4.0f, 1.0f, 1); // HIP counts the channels from 1.
#endif
}
__global__ void fetch(float *out, hipTextureObject_t texture, int shift) {
    out[OWN] = tex1Dfetch<float>(texture, OWN + shift); // long-fetch
}
__global__ void draw(hipSurfaceObject_t surface, int shift) {
    surf2Dwrite(float(OWN), surface, (X + shift) * sizeof(float), Y); // past-surface
}
__global__ void draw_columns(hipSurfaceObject_t surface, int rows) {
    surf2Dwrite(float(blockIdx.x), surface, X * sizeof(float), blockIdx.x % rows); // same-texel
}
__global__ void count_bright(float *out, hipTextureObject_t texture) {
    if (tex2D<float>(texture, X + 0.5f, Y + 0.5f) > 9) atomicAdd(out, 1); // unwritten-texels
}
__global__ void sample_late(float *out, hipTextureObject_t texture) {
    out[OWN] = tex2D<float>(texture, X, Y); // destroyed-texture
}
__global__ void sample_linear(float *out, hipTextureObject_t texture) {
    out[OWN] = tex2D<float>(texture, X, Y); // sampled-buffer
}
__global__ void twice(float *data) { data[OWN] *= 2; }
__global__ void clear(float *data) {
    data[OWN] = 0; // xnack-short-block
}
__global__ void clear_late(float *data) {
    data[OWN] = 0; // xnack-freed-block
}
__global__ void clear_plain(float *data) {
    data[OWN] = 0; // block-without-xnack
}
__global__ void follow(float **rows) { rows[Y][X] = OWN; }

hipArray_t new_array(int filled_rows) {
    hipArray_t array;
    auto format = hipCreateChannelDesc<float>();
    OK(hipMallocArray(&array, &format, WIDTH, HEIGHT));
    if (filled_rows) OK(hipMemcpy2DToArray(array, 0, 0, ramp, ROW, ROW, filled_rows, hipMemcpyHostToDevice));
    return array;
}

hipResourceDesc of_array(hipArray_t array) {
    hipResourceDesc resource = {hipResourceTypeArray};
    resource.res.array.array = array;
    return resource;
}

hipResourceDesc of_slices() {
    hipArray_t array;
    auto format = hipCreateChannelDesc<float>();
    OK(hipMalloc3DArray(&array, &format, make_hipExtent(WIDTH, 1, HEIGHT), 0));
    hipMemcpy3DParms copy = {};
    copy.srcPtr = make_hipPitchedPtr(ramp, ROW, WIDTH, 1);
    copy.dstArray = array;
    copy.extent = make_hipExtent(WIDTH, 1, HEIGHT);
    copy.kind = hipMemcpyHostToDevice;
    OK(hipMemcpy3D(&copy));
    return of_array(array);
}

hipResourceDesc of_linear() {
    hipResourceDesc resource = {hipResourceTypeLinear};
    OK(hipMalloc(&resource.res.linear.devPtr, sizeof ramp));
    OK(hipMemcpy(resource.res.linear.devPtr, ramp, sizeof ramp, hipMemcpyHostToDevice));
    resource.res.linear.desc = hipCreateChannelDesc<float>();
    resource.res.linear.sizeInBytes = sizeof ramp;
    return resource;
}

hipTextureObject_t texture_of(hipResourceDesc resource, hipTextureFilterMode filter = hipFilterModePoint) {
    hipTextureDesc options = {{hipAddressModeClamp, hipAddressModeClamp, hipAddressModeClamp}, filter};
    hipTextureObject_t texture;
    OK(hipCreateTextureObject(&texture, &resource, &options, nullptr));
    return texture;
}

hipSurfaceObject_t surface_of(hipArray_t array) {
    hipResourceDesc resource = of_array(array);
    hipSurfaceObject_t surface;
    OK(hipCreateSurfaceObject(&surface, &resource));
    return surface;
}

void expect(const float *values, std::function<float(int)> wanted) {
    OK(hipDeviceSynchronize());
    for (int index = 0; index < COUNT; index++) REQUIRE(values[index] == wanted(index));
}

float same(int index) { return index; }

int attribute_of(void *start, size_t bytes, hipMemRangeAttribute attribute) {
    int value = 77;
    OK(hipMemRangeGetAttribute(&value, sizeof value, attribute, start, bytes));
    return value;
}

const std::map<std::string, void (*)()> CASES = {
    {"textures", [] {
        sample<<<1, EACH>>>(out, texture_of(of_array(new_array(HEIGHT)), hipFilterModeLinear), 0.75f);
        expect(out, [](int index) { return index + (index % WIDTH < WIDTH - 1) * 0.25f; });
        sample_volume<<<1, EACH>>>(out, texture_of(of_slices(), hipFilterModeLinear));
        expect(out, [](int index) { return index + (index < COUNT - WIDTH) * WIDTH / 2; });
        fetch<<<1, EACH>>>(out, texture_of(of_linear()), 0);
        expect(out, same);
        // Only chips with waves of 32 can gather here. AMD's manuals give the order: anticlockwise from the lower left.
        int lanes;
        OK(hipDeviceGetAttribute(&lanes, hipDeviceAttributeWarpSize, 0));
        if (lanes == 64) return;
        gather<<<1, 1>>>(out, texture_of(of_array(new_array(HEIGHT)), hipFilterModeLinear));
        OK(hipDeviceSynchronize());
        REQUIRE(out[0] == WIDTH + 3 && out[1] == WIDTH + 4 && out[2] == 4 && out[3] == 3);
    }},
    {"pitched-texture", [] {
        hipResourceDesc resource = {hipResourceTypePitch2D};
        auto &rows = resource.res.pitch2D;
        rows = {nullptr, hipCreateChannelDesc<float>(), WIDTH, HEIGHT};
        OK(hipMallocPitch(&rows.devPtr, &rows.pitchInBytes, 5 * ROW, HEIGHT));
        OK(hipMemcpy2D(rows.devPtr, rows.pitchInBytes, ramp, ROW, ROW, HEIGHT, hipMemcpyHostToDevice));
        sample<<<1, EACH>>>(out, texture_of(resource), 0.5f);
        expect(out, same);
    }},
    // A neighbour that has no weight is not read.
    {"filter-beside-unwritten", [] {
        count_bright<<<1, dim3(WIDTH, HEIGHT - 1)>>>(out, texture_of(of_array(new_array(HEIGHT - 1)), hipFilterModeLinear));
    }},
    {"past-surface", [] {
        hipArray_t array = new_array(0);
        draw<<<1, EACH>>>(surface_of(array), !mended);
        if (!mended) return;
        OK(hipMemcpy2DFromArray(out, ROW, array, 0, 0, ROW, HEIGHT, hipMemcpyDeviceToHost));
        expect(out, same);
    }},
    {"same-texel", [] { draw_columns<<<HEIGHT, WIDTH>>>(surface_of(new_array(0)), mended ? HEIGHT : 2); }},
    {"unwritten-texels", [] { count_bright<<<1, EACH>>>(out, texture_of(of_array(new_array(HEIGHT - !mended)))); }},
    {"long-fetch", [] { fetch<<<1, EACH>>>(out, texture_of(of_linear()), !mended); }},
    {"destroyed-texture", [] {
        hipTextureObject_t texture = texture_of(of_array(new_array(HEIGHT)));
        if (!mended) OK(hipDestroyTextureObject(texture));
        sample_late<<<1, EACH>>>(out, texture);
    }},
    {"sampled-buffer", [] { sample_linear<<<1, EACH>>>(out, texture_of(mended ? of_array(new_array(HEIGHT)) : of_linear())); }},

    {"advice", [] {
        constexpr size_t PAGE = 4096;
        char *pages;
        int value, devices[3];
        hipDeviceProp_t properties;
        OK(hipGetDeviceProperties(&properties, 0));
        REQUIRE(properties.managedMemory && properties.concurrentManagedAccess && !properties.pageableMemoryAccess);
        REQUIRE(hipDeviceGetAttribute(&value, hipDeviceAttributeManagedMemory, 0) == hipSuccess && value == 1);
        OK(hipMallocManaged(&pages, 3 * PAGE));
        REQUIRE(attribute_of(pages, PAGE, hipMemRangeAttributeLastPrefetchLocation) == hipInvalidDeviceId);
        OK(hipMemAdvise(pages, 2 * PAGE, hipMemAdviseSetReadMostly, 0));
        REQUIRE(attribute_of(pages + PAGE, PAGE, hipMemRangeAttributeReadMostly) == 1);
        REQUIRE(attribute_of(pages, 3 * PAGE, hipMemRangeAttributeReadMostly) == 0);
        OK(hipMemAdvise(pages, PAGE, hipMemAdviseUnsetReadMostly, 0));
        REQUIRE(attribute_of(pages, PAGE, hipMemRangeAttributeReadMostly) == 0);
        OK(hipMemAdvise(pages, 3 * PAGE, hipMemAdviseSetPreferredLocation, hipCpuDeviceId));
        REQUIRE(attribute_of(pages, 3 * PAGE, hipMemRangeAttributePreferredLocation) == hipCpuDeviceId);
        OK(hipMemPrefetchAsync(pages, 3 * PAGE, 0, 0));
        REQUIRE(attribute_of(pages, 3 * PAGE, hipMemRangeAttributeLastPrefetchLocation) == 0);
        OK(hipMemAdvise(pages, 3 * PAGE, hipMemAdviseSetAccessedBy, 0));
        OK(hipMemRangeGetAttribute(devices, sizeof devices, hipMemRangeAttributeAccessedBy, pages, PAGE));
        REQUIRE(devices[0] == 0 && devices[1] == hipInvalidDeviceId && devices[2] == hipInvalidDeviceId);
        OK(hipMemAdvise(pages, PAGE, hipMemAdviseSetCoarseGrain, 0));
        REQUIRE(attribute_of(pages, 2 * PAGE, hipMemRangeAttributeCoherencyMode) == hipMemRangeCoherencyModeIndeterminate);
        REQUIRE(hipMemRangeGetAttribute(&value, 4, hipMemRangeAttributeReadMostly, pages, 0) != hipSuccess);
        clear<<<1, EACH>>>((float *)pages);
    }},
    {"xnack-everywhere", [] {
        int value;
        REQUIRE(hipDeviceGetAttribute(&value, hipDeviceAttributePageableMemoryAccess, 0) == hipSuccess && value == 1);
        std::vector<float> vector(ramp, ramp + COUNT);
        float stack[COUNT], *grown = (float *)malloc(sizeof ramp);
        float *mapped = (float *)mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (float *data : {vector.data(), stack, grown, mapped, (float *)aligned_alloc(256, 256), ramp}) {
            memmove(data, ramp, sizeof ramp);
            twice<<<1, EACH>>>(data);
            expect(data, [](int index) { return 2 * index; });
        }
        grown = (float *)realloc(grown, 1 << 20);
        expect(grown, [](int index) { return 2 * index; });
        OK(hipMemPrefetchAsync(grown, 1 << 20, 0, 0));
        std::vector<float *> rows = {grown, new float[WIDTH], (float *)calloc(WIDTH, sizeof(float))};
        follow<<<1, EACH>>>(rows.data());
        OK(hipDeviceSynchronize());
        REQUIRE(rows[2][WIDTH - 1] == COUNT - 1);
        if (!fork()) free(grown), _exit(!malloc(1));
        REQUIRE(wait(&value) > 0 && value == 0);
    }},
    {"xnack-short-block", [] { clear<<<1, EACH>>>(new float[COUNT - !mended]); }},
    {"xnack-freed-block", [] {
        float *block = (float *)malloc(sizeof ramp);
        if (!mended) free(block);
        clear_late<<<1, EACH>>>(block);
    }},
    {"block-without-xnack", [] { clear_plain<<<1, EACH>>>(mended ? out : (float *)malloc(sizeof ramp)); }},
};

int main(int count, char **words) {
    mended = count > 2;
    for (int index = 0; index < COUNT; index++) ramp[index] = index;
    OK(hipHostMalloc(&out, sizeof ramp));
    *out = 0;
    CASES.at(words[1])();
    return hipDeviceSynchronize() != hipSuccess;
}
