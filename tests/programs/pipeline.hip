// Streams that each upload a chunk, work on it and download it. usage: pipeline CASE [mended]
#include <hip/hip_runtime.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#define REQUIRE(condition) \
    if (!(condition)) fprintf(stderr, "line %d failed\n", __LINE__), exit(9)
#define CALL(call) REQUIRE((call) == hipSuccess)

constexpr int STREAMS = 3;
// Large enough for every version of HIP to leave the copy to an engine.
constexpr size_t CHUNK = 1 << 16;
constexpr size_t CHUNK_BYTES = CHUNK * sizeof(int);
constexpr int LANES = 64;

__global__ void add_one(const int *in, int *out) { out[threadIdx.x] = in[threadIdx.x] + 1; }

struct Stage {
    hipStream_t stream;
    int *source, *in, *scratch, *out, *result;

    Stage() {
        CALL(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
        for (int **buffer : {&source, &result}) CALL(hipHostMalloc(buffer, CHUNK_BYTES));
        for (int **buffer : {&in, &scratch, &out}) CALL(hipMalloc(buffer, CHUNK_BYTES));
        for (size_t index = 0; index < CHUNK; index++) source[index] = index;
    }

    void copy(int *to, const int *from, size_t bytes) { CALL(hipMemcpyAsync(to, from, bytes, hipMemcpyDefault, stream)); }

    void compute() {
        add_one<<<1, LANES, 0, stream>>>(in, scratch);
        add_one<<<1, LANES, 0, stream>>>(scratch, out);
    }

    void run(size_t bytes = CHUNK_BYTES) {
        copy(in, source, bytes);
        compute();
        copy(result, out, bytes);
    }

    void wait_for(const Stage &other) {
        hipEvent_t done;
        CALL(hipEventCreateWithFlags(&done, hipEventDisableTiming));
        CALL(hipEventRecord(done, other.stream));
        CALL(hipStreamWaitEvent(stream, done, 0));
    }
};

// Ways to use the engines that are all correct.
static void run_correct_pipelines(std::vector<Stage> &stages) {
    for (size_t bytes : {CHUNK_BYTES, LANES * sizeof(int)}) {
        for (int round = 0; round < 12; round++) {
            for (Stage &stage : stages) stage.run(bytes);
            usleep(round % 3 * 2000);
        }
        // Only the stream orders copies that follow each other in one direction.
        for (int round = 0; round < 40; round++) {
            for (Stage &stage : stages) stage.copy(stage.in, stage.source, bytes);
        }
        for (int round = 0; round < 40; round++) {
            for (Stage &stage : stages) stage.copy(stage.result, stage.out, bytes);
        }
    }
    // With such a pitch, HIP makes a copy for each row.
    constexpr size_t ODD_PITCH = 259;
    std::vector<int> pageable(CHUNK, 5);
    for (Stage &stage : stages) {
        CALL(hipMemcpy2DAsync(stage.in, ODD_PITCH, stage.source, ODD_PITCH, 256, 200, hipMemcpyDefault, stage.stream));
        stage.compute();
        stage.copy(stage.in, pageable.data(), CHUNK_BYTES);
        stage.run();
    }
    // One stream uploads, one computes and one downloads.
    Stage &shared = stages[1];
    for (int round = 0; round < 12; round++) {
        stages[0].wait_for(shared);
        stages[0].copy(shared.in, shared.source, CHUNK_BYTES);
        shared.wait_for(stages[0]);
        shared.wait_for(stages[2]);
        shared.compute();
        stages[2].wait_for(shared);
        stages[2].copy(shared.result, shared.out, CHUNK_BYTES);
    }
    CALL(hipDeviceSynchronize());
    for (Stage &stage : stages) REQUIRE(stage.result[LANES - 1] == LANES + 1);
}

int main(int count, char **words) {
    std::string name = words[1];
    bool is_mended = count > 2;
    std::vector<Stage> stages(STREAMS);
    // HIP loads a kernel at its first launch, and may wait for the device then.
    for (Stage &stage : stages) stage.run();
    CALL(hipDeviceSynchronize());
    if (name == "correct") return run_correct_pipelines(stages), 0;

    Stage &first = stages[0];
    Stage &second = stages[1];
    if (name.rfind("shared-scratch", 0) == 0) second.scratch = first.scratch;
    if (name == "shared-input") second.in = first.in;
    if (name == "shared-result") second.result = first.result;
    if (name == "shared-ends") {
        // No kernel takes part. The buffers come from two lines, so these are two causes.
        for (Stage *stage : {&first, &second}) {
            if (is_mended) stage->wait_for(first);
            stage->copy(first.in, stage->source, CHUNK_BYTES);
            stage->copy(first.result, stage->out, CHUNK_BYTES);
        }
        return hipDeviceSynchronize();
    }
    size_t bytes = name == "shared-scratch-small" ? LANES * sizeof(int) : CHUNK_BYTES;
    second.source[0] = -1;
    first.run(bytes);
    usleep(50000);
    if (is_mended) second.wait_for(first);
    if (name == "shared-scratch-after-both") {
        // Each engine has by then made a copy that follows the first stream's kernels.
        first.copy(first.in, first.source, bytes);
        second.copy(second.result, second.out, bytes);
    }
    second.run(bytes);
    CALL(hipDeviceSynchronize());
}
