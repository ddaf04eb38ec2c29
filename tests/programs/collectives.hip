// RCCL's all-reduce on every GPU, in one process or in one for each. usage: collectives CASE RANKS [COUNT]
// In the cases that end in -absent, the last rank never joins. With -absent-aborted, the others then give up.
#include <hip/hip_runtime.h>
#include <rccl/rccl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <string>
#include <vector>

#define CHECK(condition) ((condition) ? void() : (printf("line %d: %s\n", __LINE__, #condition), exit(1)))
#define OK(call) CHECK((call) == 0)

struct Rank {
    int gpu;
    ncclComm_t communicator;
    hipStream_t stream;
    float *items;
};

void add_up(std::vector<Rank> &own, int ranks, size_t count, bool lacks_last, bool aborts) {
    for (auto &rank : own) {
        OK(hipSetDevice(rank.gpu));
        OK(hipStreamCreate(&rank.stream));
        OK(hipMalloc(&rank.items, count * sizeof(float)));
        std::vector<float> start(count, rank.gpu + 1);
        OK(hipMemcpy(rank.items, start.data(), count * sizeof(float), hipMemcpyHostToDevice));
    }
    for (int round = 0; round < 2; round++) {
        OK(ncclGroupStart());
        for (auto &rank : own) {
            if (lacks_last && round == 1 && rank.gpu == ranks - 1) continue;
            OK(ncclAllReduce(rank.items, rank.items, count, ncclFloat, ncclSum, rank.communicator, rank.stream));
        }
        OK(ncclGroupEnd());
    }
    if (aborts) {
        sleep(2);
        for (auto &rank : own) OK(ncclCommAbort(rank.communicator));
        return;
    }
    for (auto &rank : own) {
        OK(hipStreamSynchronize(rank.stream));
        std::vector<float> sums(count);
        OK(hipMemcpy(sums.data(), rank.items, count * sizeof(float), hipMemcpyDeviceToHost));
        for (float sum : sums) CHECK(lacks_last || sum == ranks * ranks * (ranks + 1) / 2);
    }
    for (auto &rank : own) OK(ncclCommDestroy(rank.communicator));
}

int main(int words_count, char **words) {
    std::string name = words[1];
    int ranks = atoi(words[2]);
    size_t count = words_count > 3 ? atoi(words[3]) : 256;
    bool lacks_last = name.find("-absent") != name.npos;
    std::vector<Rank> own;
    if (name.find("processes") == 0) {
        int ends[2], gpu = 0;
        OK(pipe(ends));
        for (int next = 1; next < ranks && gpu == 0; next++) gpu = fork() ? 0 : next;
        ncclUniqueId id;
        if (gpu == 0) OK(ncclGetUniqueId(&id));
        for (int other = 1; other < ranks && gpu == 0; other++) CHECK(write(ends[1], &id, sizeof id) == sizeof id);
        if (gpu > 0) CHECK(read(ends[0], &id, sizeof id) == sizeof id);
        own.push_back({gpu});
        OK(hipSetDevice(gpu));
        OK(ncclCommInitRank(&own[0].communicator, ranks, id, gpu));
    } else {
        std::vector<ncclComm_t> communicators(ranks);
        OK(ncclCommInitAll(communicators.data(), ranks, nullptr));
        for (int gpu = 0; gpu < ranks; gpu++) own.push_back({gpu, communicators[gpu]});
    }
    add_up(own, ranks, count, lacks_last, name.find("-aborted") != name.npos);
    for (int status; wait(&status) > 0;) CHECK(status == 0);
    puts("the sums are right");
}
