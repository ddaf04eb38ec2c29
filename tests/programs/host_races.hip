// The host touches pinned, registered or managed memory that the device uses. The first argument names a case. A second
// one mends it, if it has a defect. A line whose comment names a case is where its finding belongs.
#include <aio.h>
#include <fcntl.h>
#include <hip/hip_runtime.h>
#include <linux/aio_abi.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <functional>
#include <map>
#include <string>
#include <thread>
#include <vector>

#define REQUIRE(condition) \
    if (!(condition)) printf("line %d: %s does not hold\n", __LINE__, #condition), fflush(stdout), _exit(9)
#define WAIT_IF_MENDED(stream) \
    if (mended) hipStreamSynchronize(stream)

constexpr int COUNT = 4096;
constexpr size_t BYTES = COUNT * sizeof(int);

__managed__ int total;

__global__ void number(int *out) { out[blockIdx.x * blockDim.x + threadIdx.x] = blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void add_up(const int *in, int *sum) { atomicAdd(sum, in[blockIdx.x * blockDim.x + threadIdx.x]); }

__global__ void add_floats(float *sum) { atomicAdd(sum, 0.5f); }

__global__ void add_to_total() { atomicAdd(&total, 1); }

__global__ void follow(int **table) { table[0][threadIdx.x] = 7; }

__global__ void slowly(int *out, int rounds) {
    unsigned value = 1;
    for (int round = 0; round < rounds; round++) value = value * value + round;
    out[threadIdx.x] = value | 1;
}

__global__ void read_often(const int *in, int *out) {
    int sum = 0;
    for (int index = threadIdx.x; index < COUNT; index += 64) sum += in[index];
    out[threadIdx.x] = sum;
}

__global__ void set(int *word, int value) { *word = value; }

__global__ void set_and_linger(volatile int *word, int *out, int rounds) {
    *word = 1;
    for (int round = 0; round < rounds; round++) ((volatile int *)out)[round % 64] = round;
}

__global__ void publish(int *data, int *flag) {
    data[threadIdx.x] = 5;
    __threadfence_system();
    __syncthreads();
    if (threadIdx.x == 0) *(volatile int *)flag = 1;
}

__global__ void serve(volatile int *question, volatile int *answer, int *data, int rounds) {
    for (int round = 1; round <= rounds; round++) {
        while (*question != round) {}
        __threadfence_system();
        *data += 1;
        __threadfence_system();
        *answer = round;
    }
}

struct Job {
    float gain;
    short count, state_of_host;
};

__global__ void work_on(const Job *__restrict__ job, int *__restrict__ out) { out[threadIdx.x] = job->gain * job->count; }

__global__ void number_after_fence(int *out) {
    __threadfence();
    out[threadIdx.x] = threadIdx.x;
}

static bool mended;
static hipStream_t work, other;
static int *device, *pinned, *managed;
static volatile int sink;

static int *new_pinned(size_t bytes = BYTES) {
    int *memory;
    hipHostMalloc(&memory, bytes);
    return (int *)memset(memory, 0, bytes);
}

static void download(int *to, size_t bytes = BYTES, hipStream_t stream = work) {
    hipMemcpyAsync(to, device, bytes, hipMemcpyDeviceToHost, stream);
}

__attribute__((noinline)) static void wait_until(const std::function<bool()> &is_done) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
    while (!is_done()) {
        REQUIRE(std::chrono::steady_clock::now() < deadline);
        std::this_thread::sleep_for(std::chrono::microseconds(10));
    }
}

static sigjmp_buf recovery;
static void recover(int) { siglongjmp(recovery, 1); }

static void catch_own_fault() {
    static int *forbidden = (int *)mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!sigsetjmp(recovery, 1)) {
        sink = *(volatile int *)forbidden;
        REQUIRE(!"the fault is caught");
    }
}

static const std::map<std::string, void (*)()> CASES = {
    // Defects
    {"after-fence", [] {
        number_after_fence<<<1, 256, 0, work>>>(managed);
        WAIT_IF_MENDED(work);
        sink = managed[9]; // after-fence
    }},
    {"uniform-field", [] {
        work_on<<<1, 64, 0, work>>>((Job *)managed, device);
        WAIT_IF_MENDED(work);
        ((volatile Job *)managed)->gain = 2; // uniform-field
    }},
    {"copy-back", [] {
        download(pinned);
        WAIT_IF_MENDED(work);
        sink = pinned[9]; // copy-back
    }},
    {"long-after", [] {
        download(pinned, 64);
        usleep(300000);
        WAIT_IF_MENDED(work);
        sink = pinned[9]; // long-after
    }},
    {"slow-kernel", [] {
        slowly<<<1, 64, 0, work>>>(managed, 300000);
        WAIT_IF_MENDED(work);
        sink = managed[3]; // slow-kernel
    }},
    {"source-reused", [] {
        hipMemcpyAsync(device, pinned, BYTES, hipMemcpyHostToDevice, work);
        sink = pinned[0];
        WAIT_IF_MENDED(work);
        memset(pinned, 1, BYTES); // source-reused
    }},
    {"input-changed", [] {
        read_often<<<1, 64, 0, work>>>(managed, device);
        WAIT_IF_MENDED(work);
        managed[COUNT - 1] = 2; // input-changed
    }},
    {"sum", [] {
        add_up<<<4, 64>>>(device, managed);
        WAIT_IF_MENDED(nullptr);
        if (*managed != 255 * 128) puts("wrong"); // sum
    }},
    {"float-sum", [] {
        add_floats<<<2, 64>>>((float *)managed);
        WAIT_IF_MENDED(nullptr);
        printf("%g\n", *(float *)managed); // float-sum
    }},
    {"variable", [] {
        add_to_total<<<1, 64>>>();
        WAIT_IF_MENDED(nullptr);
        sink = total; // variable
    }},
    {"through-a-table", [] {
        hipMemcpy(device, &managed, sizeof managed, hipMemcpyHostToDevice);
        follow<<<1, 64, 0, work>>>((int **)device);
        WAIT_IF_MENDED(work);
        sink = managed[63]; // through-a-table
    }},
    {"registered", [] {
        std::vector<int> vector(COUNT);
        hipHostRegister(vector.data(), 4 * vector.size(), hipHostRegisterDefault);
        download(vector.data());
        WAIT_IF_MENDED(work);
        sink = vector[2000]; // registered
        hipDeviceSynchronize();
        hipHostUnregister(vector.data());
    }},
    {"wrong-stream", [] {
        download(pinned);
        hipStreamSynchronize(mended ? work : other);
        for (int index = 0; index < COUNT; index++) REQUIRE(pinned[index] == index); // wrong-stream
    }},
    {"early-event", [] {
        hipEvent_t event;
        hipEventCreate(&event);
        download(pinned, 128);
        hipEventRecord(event, work);
        download(pinned + 32, 128);
        if (mended) hipEventRecord(event, work);
        hipEventSynchronize(event);
        for (int index = 0; index < 32; index++) sink = pinned[index];
        sink = pinned[32]; // early-event
    }},
    {"second-reader", [] {
        read_often<<<1, 64, 0, work>>>(pinned, device);
        read_often<<<1, 64, 0, other>>>(pinned, device + 64);
        hipStreamSynchronize(other);
        WAIT_IF_MENDED(work);
        pinned[5] = 1; // second-reader
    }},
    {"until-converged", [] {
        int round = 0;
        do {
            set<<<1, 1, 0, work>>>(managed, ++round / 20);
            WAIT_IF_MENDED(work);
        } while (!*(volatile int *)managed); // until-converged
    }},
    {"flag-not-polled", [] {
        publish<<<1, 64, 0, work>>>(pinned + 1, pinned);
        while (mended && !*(volatile int *)pinned) {}
        sink = pinned[8]; // flag-not-polled
    }},
    {"graph", [] {
        hipGraph_t graph;
        hipGraphExec_t ready;
        hipStreamBeginCapture(work, hipStreamCaptureModeGlobal);
        number<<<1, 64, 0, work>>>(pinned);
        hipStreamEndCapture(work, &graph);
        sink = pinned[1];
        hipGraphInstantiate(&ready, graph, nullptr, nullptr, 0);
        hipGraphLaunch(ready, work);
        WAIT_IF_MENDED(work);
        sink = pinned[2]; // graph
    }},
    {"saved-early", [] {
        download(pinned);
        WAIT_IF_MENDED(work);
        REQUIRE(fwrite(pinned, 1, BYTES, tmpfile()) == BYTES); // saved-early
    }},
    {"loaded-early", [] {
        hipMemcpyAsync(device, pinned, BYTES, hipMemcpyHostToDevice, work);
        WAIT_IF_MENDED(work);
        REQUIRE(read(open("/dev/zero", O_RDONLY), pinned, BYTES) == BYTES); // loaded-early
    }},
    {"loaded-in-the-background", [] {
        hipMemcpyAsync(device, pinned, BYTES, hipMemcpyHostToDevice, work);
        WAIT_IF_MENDED(work);
        aiocb request = {};
        request.aio_fildes = open("/dev/zero", O_RDONLY), request.aio_buf = pinned, request.aio_nbytes = BYTES;
        REQUIRE(!aio_read(&request)); // loaded-in-the-background
        const aiocb *awaited = &request;
        REQUIRE(!aio_suspend(&awaited, 1, nullptr) && aio_return(&request) == BYTES);
    }},
    {"in-a-thread", [] {
        std::thread([] {
            sigset_t all;
            sigfillset(&all);
            pthread_sigmask(SIG_BLOCK, &all, nullptr);
            download(pinned, 4, other);
            WAIT_IF_MENDED(other);
            sink = *pinned; // in-a-thread
        }).join();
    }},
    {"with-own-handler", [] {
        signal(SIGSEGV, recover);
        download(pinned);
        catch_own_fault();
        WAIT_IF_MENDED(work);
        sink = pinned[100]; // with-own-handler
    }},

    // Correct programs
    {"progress", [] {
        add_up<<<16, 256, 0, work>>>(device, pinned);
        do sink = __atomic_load_n(pinned, __ATOMIC_RELAXED);
        while (hipStreamQuery(work) == hipErrorNotReady);
    }},
    {"beside-short-field", [] {
        work_on<<<1, 64, 0, work>>>((Job *)managed, device);
        ((volatile Job *)managed)->state_of_host = 1;
    }},
    {"polled-flags", [] {
        int *flag = new_pinned();
        for (int round = 1; round <= 3; round++) {
            download(pinned);
            if (round == 1) set<<<1, 1, 0, work>>>(flag, 1);
            if (round == 2) hipMemcpyAsync(flag, device + 2, 4, hipMemcpyDeviceToHost, work);
            if (round == 3) hipMemsetD32Async(flag, 3, 1, work);
            if (round == 1) while (*(volatile int *)flag != 1) usleep(10);
            if (round == 2) while (((std::atomic<int> *)flag)->load() != 2) std::this_thread::yield();
            if (round == 3) while (__atomic_load_n(flag, __ATOMIC_ACQUIRE) != 3 && hipStreamQuery(work)) {}
            REQUIRE(pinned[77] == 77);
        }
    }},
    {"polled-by-helper", [] {
        download(managed);
        set<<<1, 1, 0, work>>>(pinned, 1);
        wait_until([] { return *(volatile int *)pinned == 1; });
        REQUIRE(managed[8] == 8);
    }},
    {"polled-results", [] {
        add_up<<<4, 64, 0, work>>>(device, managed);
        while (*(volatile int *)managed != 255 * 128) {}
        download(pinned);
        for (bool is_done = false; !is_done;) {
            is_done = true;
            for (int index = 1; index < COUNT; index += 100) is_done &= ((volatile int *)pinned)[index] != 0;
        }
        REQUIRE(pinned[2] == 2);
    }},
    {"one-look-at-a-flag", [] {
        publish<<<1, 64, 0, work>>>(managed, pinned);
        if (!*(volatile int *)pinned) hipStreamSynchronize(work);
        REQUIRE(managed[8] == 5);
    }},
    {"polling-thread", [] {
        std::thread poller([] {
            while (!*(volatile int *)pinned) {}
            REQUIRE(managed[7] == 7);
        });
        download(managed);
        set_and_linger<<<1, 1, 0, work>>>(pinned, device, 20000);
        poller.join();
        REQUIRE(managed[8] == 8);
    }},
    {"kernel-waits-for-host", [] {
        int *earlier = new_pinned();
        download(earlier);
        serve<<<1, 1, 0, work>>>(pinned, pinned + 1, managed, 50);
        REQUIRE(hipStreamQuery(work) == hipErrorNotReady);
        for (int round = 1; round <= 50; round++) {
            *managed = 10 * round;
            __atomic_store_n(pinned, round, __ATOMIC_RELEASE);
            while (__atomic_load_n(pinned + 1, __ATOMIC_ACQUIRE) != round) {}
            REQUIRE(*managed == 10 * round + 1 && earlier[9] == 9);
        }
    }},
    {"written-value", [] {
        download(managed);
        REQUIRE(hipStreamWriteValue32(work, pinned, 1, 0) == hipSuccess);
        while (!*(volatile int *)pinned) {}
        REQUIRE(managed[8] == 8);
    }},
    {"queries", [] {
        download(pinned);
        while (hipStreamQuery(work) == hipErrorNotReady) {}
        REQUIRE(pinned[1] == 1);
        hipEvent_t event;
        hipEventCreateWithFlags(&event, hipEventDisableTiming);
        download(pinned);
        hipEventRecord(event, work);
        while (hipEventQuery(event) == hipErrorNotReady) {}
        pinned[1] = 0;
        number<<<1, 64>>>(managed);
        hipMemcpy(pinned, device, 4, hipMemcpyDeviceToHost);
        REQUIRE(managed[1] == 1);
        number<<<1, 64>>>(managed);
        hipHostFree(new_pinned());
        managed[1] = 0;
        download(pinned, BYTES, other);
        hipStreamDestroy(other);
        REQUIRE(pinned[1] == 1);
    }},
    {"many-waits", [] {
        hipEvent_t events[3];
        hipEventCreate(&events[0]);
        hipEventCreateWithFlags(&events[1], hipEventBlockingSync);
        hipEventCreateWithFlags(&events[2], hipEventDisableTiming);
        const hipStream_t streams[] = {work, nullptr, hipStreamPerThread};
        for (int round = 0; round < 90; round++) {
            const hipStream_t stream = streams[round % 3];
            const hipEvent_t event = events[round / 3 % 3];
            // Enough for HIP to use its signals again.
            for (int copy = 0; copy < (round % 10 ? 1 : 70); copy++) download(pinned, 256, stream);
            if (round % 2) number<<<1, 64, 0, stream>>>(pinned);
            if (round % 7 == 0) hipMemsetAsync(managed, 0, 4, stream);
            hipEventRecord(event, stream);
            if (round % 5 == 0) hipEventSynchronize(event);
            if (round % 5 == 1) hipStreamSynchronize(stream);
            if (round % 5 == 2) hipStreamWaitEvent(other, event, 0), hipStreamSynchronize(other);
            if (round % 5 == 3) while (hipEventQuery(event) == hipErrorNotReady) {}
            if (round % 5 == 4) hipDeviceSynchronize();
            REQUIRE(pinned[7]++ == 7 && (*managed)++ < 7);
        }
    }},
    {"callbacks", [] {
        static std::atomic<int> seen;
        download(pinned);
        hipStreamAddCallback(work, [](hipStream_t, hipError_t, void *) { pinned[0] = seen = pinned[6]; }, nullptr, 0);
        hipMemcpyAsync(device, pinned, BYTES, hipMemcpyHostToDevice, work);
        while (seen != 6) {}
    }},
    {"neighbours", [] {
        for (int round = 0; round < 200; round++) {
            int *own = pinned + round % 2 * 256, *devices = pinned + (1 - round % 2) * 256;
            download(devices, 1024);
            for (int index = 0; index < 256; index++) REQUIRE(round == 0 || own[index]++ == index);
            memcpy(pinned + 512, own, 1024);
            hipStreamSynchronize(work);
        }
    }},
    {"heap-neighbours", [] {
        int *before = new int[8], *middle = new int[COUNT], *after = new int[8];
        hipHostRegister(middle, BYTES, hipHostRegisterDefault);
        download(middle);
        before[7] = after[0] = 1;
        delete[] before, delete[] after;
        hipStreamSynchronize(work);
        REQUIRE(middle[COUNT - 1] == COUNT - 1);
        hipHostUnregister(middle);
    }},
    {"system-calls", [] {
        int ends[2];
        socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
        FILE *file = tmpfile();
        download(pinned, 256);
        char *free_part = (char *)pinned + 256;
        iovec part = {free_part, 100};
        REQUIRE(write(ends[0], free_part, 100) == 100 && read(ends[1], free_part, 100) == 100);
        REQUIRE(send(ends[0], free_part, 100, 0) == 100 && recv(ends[1], free_part, 100, 0) == 100);
        REQUIRE(writev(ends[0], &part, 1) == 100 && readv(ends[1], &part, 1) == 100);
        REQUIRE(syscall(SYS_write, ends[0], free_part, 100) == 100 && syscall(SYS_read, ends[1], free_part, 100) == 100);
        REQUIRE(fwrite(free_part, 1, 9000, file) == 9000 && !fseek(file, 0, SEEK_SET));
        REQUIRE(fread(free_part, 1, 9000, file) == 9000 && pread(fileno(file), free_part, 100, 0) == 100);
        // As MPI takes a message out of another rank.
        int message[25] = {1};
        iovec own = {message, 100};
        REQUIRE(process_vm_readv(getpid(), &own, 1, &part, 1, 0) == 100 && message[0] == 0);
        REQUIRE(process_vm_writev(getpid(), &own, 1, &part, 1, 0) == 100);
        if (!fork()) _exit(write(ends[0], pinned, 100) != 100 || pinned[100] != 0);
        int status;
        REQUIRE(wait(&status) > 0 && status == 0);
    }},
    {"asynchronous-calls", [] {
        const int file = fileno(tmpfile());
        download(pinned, 256);
        aiocb request = {}, *list = &request;
        request.aio_fildes = file, request.aio_buf = (char *)pinned + 256, request.aio_nbytes = 100;
        REQUIRE(!aio_write(&request) && !aio_suspend(&list, 1, nullptr) && aio_return(&request) == 100);
        REQUIRE(!aio_read(&request) && !aio_suspend(&list, 1, nullptr) && aio_return(&request) == 100);
        request.aio_lio_opcode = LIO_READ;
        REQUIRE(!lio_listio(LIO_WAIT, &list, 1, nullptr) && aio_return(&request) == 100);
        aio_context_t context = 0;
        // A sandbox may lack the kernel's own interface.
        if (syscall(SYS_io_setup, 1, &context)) return;
        iocb block = {}, *blocks = &block;
        block.aio_fildes = file, block.aio_buf = (uintptr_t)pinned + 256, block.aio_nbytes = 100;
        io_event event;
        REQUIRE(syscall(SYS_io_submit, context, 1L, &blocks) == 1);
        REQUIRE(syscall(SYS_io_getevents, context, 1L, 1L, &event, nullptr) == 1 && event.res == 100);
    }},
    {"blocked-read", [] {
        static int ends[2];
        REQUIRE(!pipe(ends));
        std::thread reader([] { REQUIRE(read(ends[0], pinned + 512, 4) == 4); });
        usleep(50000);
        download(pinned, 256);
        REQUIRE(write(ends[1], "four", 4) == 4);
        reader.join();
        pthread_t cancelled;
        pthread_create(&cancelled, nullptr, [](void *) { return (void *)read(ends[0], pinned + 512, 4); }, nullptr);
        usleep(50000);
        REQUIRE(!pthread_cancel(cancelled) && !pthread_join(cancelled, nullptr));
    }},
    {"handlers", [] {
        download(pinned, 256);
        struct sigaction action = {}, old;
        action.sa_handler = recover;
        sigaction(SIGSEGV, &action, &old);
        REQUIRE(old.sa_handler == SIG_DFL);
        pinned[100] = 1;
        catch_own_fault();
        REQUIRE(signal(SIGSEGV, SIG_DFL) == recover);
        static volatile int traps;
        signal(SIGTRAP, [](int) { traps = traps + 1; });
        raise(SIGTRAP);
        action.sa_handler = [](int) { ((volatile int *)pinned)[200] = ((volatile int *)pinned)[200] + 1; };
        sigfillset(&action.sa_mask);
        sigaction(SIGALRM, &action, nullptr);
        itimerval timer = {{0, 500}, {0, 500}};
        setitimer(ITIMER_REAL, &timer, nullptr);
        while (((volatile int *)pinned)[200] < 100) download(pinned, 256);
        timer = {};
        setitimer(ITIMER_REAL, &timer, nullptr);
        REQUIRE(traps == 1);
    }},
    {"threads", [] {
        std::vector<std::thread> threads;
        for (int index = 0; index < 4; index++) {
            threads.emplace_back([own = managed + 64 * index] {
                hipStream_t stream;
                hipStreamCreateWithFlags(&stream, hipStreamNonBlocking);
                for (int round = 0; round < 50; round++) {
                    own[9] = -1;
                    number<<<1, 64, 0, stream>>>(own);
                    hipStreamSynchronize(stream);
                    REQUIRE(own[9] == 9);
                }
            });
        }
        for (auto &thread : threads) thread.join();
    }},

    // A real fault still ends the program.
    {"crash", [] {
        download(pinned);
        *(volatile int *)mmap(nullptr, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
    }},
};

int main(int count, char **words) {
    mended = count > 2;
    hipStreamCreateWithFlags(&work, hipStreamNonBlocking);
    hipStreamCreateWithFlags(&other, hipStreamNonBlocking);
    hipMalloc(&device, BYTES);
    hipMallocManaged(&managed, BYTES);
    memset(managed, 0, BYTES);
    pinned = new_pinned();
    number<<<COUNT / 256, 256>>>(device);
    hipDeviceSynchronize();
    CASES.at(words[1])();
    return hipDeviceSynchronize() != hipSuccess;
}
