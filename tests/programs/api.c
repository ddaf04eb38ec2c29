// Calls the HSA interface through AMD's own headers, rightly and wrongly. The argument is a build of api.cl.
#include <fcntl.h>
#include <hsa/amd_hsa_queue.h>
#include <hsa/amd_hsa_signal.h>
#include <hsa/hsa_ext_amd.h>
#include <hsa/hsa_ven_amd_loader.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "newer_hsa.h"

#define EXPECT(condition) ((condition) ? 0 : (printf("line %d: %s\n", __LINE__, #condition), exit(9), 0))
#define OK(call) EXPECT((call) == HSA_STATUS_SUCCESS)
#define FAILS(error, call) EXPECT((int)(call) == HSA_STATUS_ERROR_##error)
#define BAD(type) ((type){0x1234})

static hsa_agent_t cpu, gpu;
static hsa_amd_memory_pool_t host_pool, device_pool;
static hsa_executable_t executable;

static hsa_status_t take_pool(hsa_amd_memory_pool_t pool, void *first) {
    *(hsa_amd_memory_pool_t *)first = pool;
    return HSA_STATUS_INFO_BREAK;
}

static hsa_status_t take_agent(hsa_agent_t agent, void *unused) {
    hsa_device_type_t type;
    OK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
    *(type == HSA_DEVICE_TYPE_GPU ? &gpu : &cpu) = agent;
    hsa_amd_memory_pool_t *pool = type == HSA_DEVICE_TYPE_GPU ? &device_pool : &host_pool;
    EXPECT(hsa_amd_agent_iterate_memory_pools(agent, take_pool, pool) == HSA_STATUS_INFO_BREAK);
    return HSA_STATUS_SUCCESS;
}

// The GPU must write exactly as many bytes as the attribute's type has: two fillings agree just that far.
static void expect_size(int attribute, size_t size) {
    unsigned char zeros[256] = {0}, ones[256];
    memset(ones, 0xff, sizeof ones);
    OK(hsa_agent_get_info(gpu, attribute, zeros));
    OK(hsa_agent_get_info(gpu, attribute, ones));
    EXPECT(!memcmp(zeros, ones, size) && zeros[size] != ones[size]);
}

static hsa_status_t collect_flags(hsa_amd_memory_pool_t pool, void *all) {
    uint32_t flags;
    OK(hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, &flags));
    *(uint32_t *)all |= flags;
    return HSA_STATUS_SUCCESS;
}

static void agents(void) {
    OK(hsa_iterate_agents(take_agent, NULL));
    char name[64];
    OK(hsa_agent_get_info(gpu, HSA_AGENT_INFO_NAME, name));
    puts(name);
    expect_size(HSA_AGENT_INFO_VENDOR_NAME, 64);
    expect_size(HSA_AGENT_INFO_FAST_F16_OPERATION, sizeof(bool));
    expect_size(HSA_AGENT_INFO_WORKGROUP_MAX_DIM, sizeof(uint16_t[3]));
    expect_size(HSA_AGENT_INFO_GRID_MAX_DIM, sizeof(hsa_dim3_t));
    expect_size(HSA_AGENT_INFO_GRID_MAX_SIZE, sizeof(uint32_t));
    expect_size(HSA_AGENT_INFO_CACHE_SIZE, sizeof(uint32_t[4]));
    expect_size(HSA_AGENT_INFO_ISA, sizeof(hsa_isa_t));
    expect_size(HSA_AGENT_INFO_EXTENSIONS, 128);
    expect_size(HSA_AGENT_INFO_VERSION_MINOR, sizeof(uint16_t));
    expect_size(HSA_AMD_AGENT_INFO_HDP_FLUSH, sizeof(hsa_amd_hdp_flush_t));
    expect_size(HSA_AMD_AGENT_INFO_COOPERATIVE_QUEUES, sizeof(bool));
    hsa_amd_memory_pool_link_info_t link;
    OK(hsa_amd_agent_memory_pool_get_info(gpu, host_pool, HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO, &link));
    EXPECT(link.atomic_support_64bit && link.link_type == HSA_AMD_LINK_INFO_TYPE_PCIE);
    // Kernel arguments, fine-grained, coarse-grained, and the extended scope that HIP calls uncached.
    uint32_t flags = 0;
    OK(hsa_amd_agent_iterate_memory_pools(cpu, collect_flags, &flags));
    EXPECT(flags == 15);
    FAILS(INVALID_AGENT, hsa_agent_get_info(BAD(hsa_agent_t), HSA_AGENT_INFO_NAME, name));
    FAILS(INVALID_ARGUMENT, hsa_agent_get_info(gpu, 9999, name));
    FAILS(INVALID_ARGUMENT, hsa_agent_get_info(gpu, HSA_AGENT_INFO_NAME, NULL));
    FAILS(INVALID_ARGUMENT, hsa_iterate_agents(NULL, NULL));
    FAILS(INVALID_ISA, hsa_isa_get_info_alt(BAD(hsa_isa_t), HSA_ISA_INFO_NAME, name));
    for (int i = 0; i < 2; i++) EXPECT(hsa_amd_interop_unmap_buffer(name) == HSA_STATUS_ERROR);
}

static hsa_signal_t new_signal(hsa_signal_value_t value) {
    hsa_signal_t signal;
    OK(hsa_signal_create(value, 0, NULL, &signal));
    return signal;
}

static bool reaches_zero(hsa_signal_t signal, uint64_t nanoseconds) {
    return !hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_EQ, 0, nanoseconds, HSA_WAIT_STATE_BLOCKED);
}
#define ENDS(signal) EXPECT(reaches_zero(signal, UINT64_MAX))
#define WAITS(signal) EXPECT(!reaches_zero(signal, 5000000))

static bool pass_on(hsa_signal_value_t value, void *other) {
    hsa_signal_subtract_screlease(*(hsa_signal_t *)other, value);
    return false;
}

static void signals(void) {
    hsa_signal_t signal = new_signal(6), other = new_signal(4);
    amd_signal_t *inside = (amd_signal_t *)signal.handle;
    EXPECT(inside->kind == AMD_SIGNAL_KIND_USER && inside->value == 6 && inside->event_mailbox_ptr);
    hsa_signal_xor_relaxed(signal, 3);
    EXPECT(hsa_signal_cas_scacq_screl(signal, 5, 9) == 5 && hsa_signal_exchange_relaxed(signal, 8) == 9);
    OK(hsa_amd_signal_async_handler(signal, HSA_SIGNAL_CONDITION_LT, 5, pass_on, &other));
    WAITS(other);
    hsa_signal_store_screlease(signal, 4);
    ENDS(other);
    OK(hsa_signal_destroy(signal));
    FAILS(INVALID_SIGNAL, hsa_signal_destroy(signal));
    FAILS(INVALID_SIGNAL, hsa_signal_destroy(BAD(hsa_signal_t)));
    FAILS(INVALID_ARGUMENT, hsa_signal_destroy((hsa_signal_t){0}));
    ENDS(BAD(hsa_signal_t));
}

static void memory(void) {
    int *device, host[16] = {1, 2, 3}, back[16] = {0};
    void *pinned;
    OK(hsa_amd_memory_pool_allocate(device_pool, sizeof host, 0, (void **)&device));
    hsa_amd_pointer_info_t info = {.size = sizeof info};
    OK(hsa_amd_pointer_info(device + 3, &info, NULL, NULL, NULL));
    EXPECT(info.type == HSA_EXT_POINTER_TYPE_HSA && info.agentBaseAddress == device);
    EXPECT(info.sizeInBytes == sizeof host && info.agentOwner.handle == gpu.handle);
    OK(hsa_amd_memory_lock(host, sizeof host, NULL, 0, &pinned));
    OK(hsa_amd_memory_fill(device, 7, 16));

    hsa_signal_t gate = new_signal(1), done = new_signal(2);
    OK(hsa_amd_memory_async_copy(device, gpu, pinned, cpu, 8, 1, &gate, done));
    OK(hsa_amd_memory_async_copy(device + 1, gpu, host + 2, cpu, 4, 0, NULL, done));
    WAITS(done);
    hsa_signal_store_screlease(gate, 0);
    ENDS(done);
    OK(hsa_memory_copy(back, device, sizeof back));
    EXPECT(back[0] == 1 && back[1] == 3 && back[2] == 7 && back[15] == 7);

    FAILS(INVALID_ARGUMENT, hsa_memory_copy(device + 1, host, sizeof host));
    FAILS(INVALID_ARGUMENT, hsa_memory_copy(back, (void *)64, 4));
    FAILS(INVALID_ALLOCATION, hsa_amd_memory_pool_allocate(device_pool, SIZE_MAX, 0, &pinned));
    FAILS(INVALID_ARGUMENT, hsa_amd_memory_pool_allocate(device_pool, 0, 0, &pinned));
    FAILS(INVALID_MEMORY_POOL, hsa_amd_memory_pool_allocate(BAD(hsa_amd_memory_pool_t), 8, 0, &pinned));
    FAILS(INVALID_ALLOCATION, hsa_amd_memory_pool_free(device + 1));
    OK(hsa_amd_memory_pool_free(device));
    FAILS(INVALID_ALLOCATION, hsa_amd_memory_pool_free(device));
    FAILS(INVALID_ARGUMENT, hsa_memory_copy(device, host, 4));
    OK(hsa_amd_memory_unlock(host));
    FAILS(INVALID_ARGUMENT, hsa_amd_memory_unlock(host));
}

static uint64_t address_of(const char *name, hsa_executable_symbol_info_t attribute) {
    hsa_executable_symbol_t symbol;
    uint64_t address;
    OK(hsa_executable_get_symbol_by_name(executable, name, &gpu, &symbol));
    OK(hsa_executable_symbol_get_info(symbol, attribute, &address));
    return address;
}

static void load(const char *path) {
    hsa_code_object_reader_t reader, garbage;
    hsa_executable_symbol_t symbol;
    OK(hsa_code_object_reader_create_from_file(open(path, O_RDONLY), &reader));
    OK(hsa_code_object_reader_create_from_memory("no ELF file", 11, &garbage));
    FAILS(INVALID_FILE, hsa_code_object_reader_create_from_file(-1, &garbage));
    OK(hsa_executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_NEAR, NULL, &executable));
    FAILS(INVALID_CODE_OBJECT, hsa_executable_load_agent_code_object(executable, gpu, garbage, NULL, NULL));
    OK(hsa_executable_load_agent_code_object(executable, gpu, reader, NULL, NULL));
    OK(hsa_executable_freeze(executable, NULL));
    FAILS(FROZEN_EXECUTABLE, hsa_executable_load_agent_code_object(executable, gpu, reader, NULL, NULL));
    FAILS(INVALID_EXECUTABLE, hsa_executable_freeze(BAD(hsa_executable_t), NULL));
    FAILS(INVALID_SYMBOL_NAME, hsa_executable_get_symbol_by_name(executable, "absent", &gpu, &symbol));
    OK(hsa_code_object_reader_destroy(reader));
    FAILS(INVALID_CODE_OBJECT_READER, hsa_code_object_reader_destroy(reader));

    hsa_ven_amd_loader_1_01_pfn_t loader;
    hsa_executable_t owner;
    int *offset = (int *)address_of("offset", HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS), value = 200;
    OK(hsa_system_get_major_extension_table(HSA_EXTENSION_AMD_LOADER, 1, sizeof loader, &loader));
    OK(loader.hsa_ven_amd_loader_query_executable(offset, &owner));
    EXPECT(owner.handle == executable.handle);
    OK(hsa_memory_copy(offset, &value, sizeof value));
}

static void note_error(hsa_status_t status, hsa_queue_t *queue, void *noted) { *(hsa_status_t *)noted = status; }

static hsa_queue_t *new_queue(hsa_status_t *error) {
    hsa_queue_t *queue;
    OK(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, note_error, error, UINT32_MAX, UINT32_MAX, &queue));
    return queue;
}

static void submit(hsa_queue_t *queue, const void *packet) {
    uint64_t index = hsa_queue_add_write_index_screlease(queue, 1);
    while (index - hsa_queue_load_read_index_scacquire(queue) >= queue->size) usleep(100);
    char *slot = (char *)queue->base_address + index % queue->size * 64;
    memcpy(slot + 4, (const char *)packet + 4, 60);
    __atomic_store_n((uint32_t *)slot, *(const uint32_t *)packet, __ATOMIC_RELEASE);
    hsa_signal_store_screlease(queue->doorbell_signal, index);
}

static hsa_kernel_dispatch_packet_t dispatch_of(const char *name, int *buffer) {
    int **arguments;
    OK(hsa_amd_memory_pool_allocate(host_pool, 512, 0, (void **)&arguments));
    *arguments = buffer;
    return (hsa_kernel_dispatch_packet_t){HSA_PACKET_TYPE_KERNEL_DISPATCH, 1, 8, 1, 1, 0, 8, 1, 1,
        .kernel_object = address_of(name, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT),
        .kernarg_address = arguments, .completion_signal = new_signal(1)};
}

static void expect_refusal(hsa_kernel_dispatch_packet_t packet, hsa_status_t expected) {
    hsa_status_t error = HSA_STATUS_SUCCESS;
    hsa_queue_t *queue = new_queue(&error);
    packet.completion_signal = new_signal(2);
    submit(queue, &packet);
    submit(queue, &packet);
    ENDS(packet.completion_signal);
    EXPECT(error == expected);
    OK(hsa_queue_destroy(queue));
}

static void queues(void) {
    hsa_status_t error = HSA_STATUS_SUCCESS;
    hsa_queue_t *queue = new_queue(&error), *refused;
    FAILS(INVALID_ARGUMENT, hsa_queue_create(gpu, 100, HSA_QUEUE_TYPE_MULTI, NULL, NULL, 0, 0, &refused));
    FAILS(INVALID_QUEUE_CREATION, hsa_queue_create(cpu, 64, HSA_QUEUE_TYPE_MULTI, NULL, NULL, 0, 0, &refused));
    FAILS(INVALID_QUEUE, hsa_queue_destroy((hsa_queue_t *)&error));
    int *out;
    OK(hsa_amd_memory_pool_allocate(host_pool, 10 * sizeof(int), 0, (void **)&out));
    out[8] = out[9] = 0;

    hsa_signal_t first = new_signal(1), second = new_signal(1), passed = new_signal(1);
    hsa_kernel_dispatch_packet_t count = dispatch_of("count.kd", out), changed;
    submit(queue, &(hsa_barrier_or_packet_t){HSA_PACKET_TYPE_BARRIER_OR, .dep_signal = {first, second}, 0, passed});
    submit(queue, &(hsa_barrier_and_packet_t){HSA_PACKET_TYPE_BARRIER_AND, .dep_signal = {first, {0}, second}});
    submit(queue, &count);
    WAITS(passed);
    hsa_signal_store_screlease(second, 0);
    ENDS(passed);
    WAITS(count.completion_signal);
    hsa_signal_store_screlease(first, 0);
    ENDS(count.completion_signal);
    EXPECT(out[0] == 200 && out[7] == 207);
    uint64_t now;
    hsa_amd_profiling_dispatch_time_t times;
    OK(hsa_amd_profiling_get_dispatch_time(gpu, count.completion_signal, &times));
    OK(hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP, &now));
    EXPECT(0 < times.start && times.start < times.end && times.end <= now);

    // Three times round the ring.
    hsa_signal_store_relaxed(count.completion_signal, 200);
    for (int i = 0; i < 200; i++) submit(queue, &count);
    ENDS(count.completion_signal);
    amd_queue_t *inside = (amd_queue_t *)queue;
    EXPECT(inside->read_dispatch_id == 203 && inside->write_dispatch_id == 203);
    EXPECT(inside->group_segment_aperture_base_hi && inside->private_segment_aperture_base_hi);

    changed = count, changed.header = 77, expect_refusal(changed, HSA_STATUS_ERROR_INVALID_PACKET_FORMAT);
    changed = count, changed.setup = 0, expect_refusal(changed, HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS);
    changed = count, changed.workgroup_size_x = 0, expect_refusal(changed, HSA_STATUS_ERROR_INVALID_ARGUMENT);
    changed = count, changed.group_segment_size = -1, expect_refusal(changed, HSA_STATUS_ERROR_INVALID_ALLOCATION);
    changed = count, changed.kernel_object += 8, expect_refusal(changed, HSA_STATUS_ERROR_INVALID_CODE_OBJECT);

    if (!fork()) _exit(hsa_init() != HSA_STATUS_ERROR_NOT_INITIALIZED || !reaches_zero(passed, UINT64_MAX));
    int status;
    EXPECT(wait(&status) > 0 && status == 0);

    // Destroying a queue ends a kernel that never would.
    changed = dispatch_of("spin.kd", out + 8);
    submit(queue, &changed);
    while (!__atomic_load_n(&out[9], __ATOMIC_ACQUIRE)) usleep(100);
    WAITS(changed.completion_signal);
    OK(hsa_queue_destroy(queue));
    FAILS(INVALID_QUEUE, hsa_queue_destroy(queue));
    EXPECT(error == HSA_STATUS_SUCCESS);
}

static void described_queues(void) {
    hsa_status_t error = HSA_STATUS_SUCCESS;
    uint32_t mask = 3;
    // As HIP describes a queue: a ring of 128 packets in device memory, with high priority and a mask.
    hsa_amd_queue_create_desc_t good = {.version = 1, .flags = 1, .queue_size_bytes = 128 * 64, .priority = 2,
        .callback = note_error, .callback_data = &error, .queue = (hsa_queue_t *)1,
        .engine.compute = {.cu_mask = &mask, .cu_mask_count = 32, .private_segment_size = UINT32_MAX}};
    hsa_amd_queue_create_desc_t several[] = {good, good, good, good}, bad;
    several[1].engine_type = 1;
    several[2].version = 2;
    several[3].engine.compute.type = HSA_QUEUE_TYPE_COOPERATIVE;
    FAILS(INVALID_QUEUE_CREATION, hsa_amd_queue_create(gpu, several, 4));
    hsa_queue_t *queue = several[0].queue;
    EXPECT(queue->size == 128 && queue->type == HSA_QUEUE_TYPE_MULTI && !several[1].queue && !several[2].queue);
    EXPECT(several[3].queue->type == HSA_QUEUE_TYPE_COOPERATIVE);

    int *out;
    OK(hsa_amd_memory_pool_allocate(host_pool, 8 * sizeof(int), 0, (void **)&out));
    hsa_kernel_dispatch_packet_t count = dispatch_of("count.kd", out);
    submit(queue, &count);
    ENDS(count.completion_signal);
    EXPECT(out[7] == 207 && error == HSA_STATUS_SUCCESS);
    count.setup = 0, count.completion_signal = new_signal(1);
    submit(queue, &count);
    ENDS(count.completion_signal);
    EXPECT(error == HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS);
    OK(hsa_queue_destroy(queue));

#define REFUSED(field, value) \
    bad = good, bad.field = value, FAILS(INVALID_ARGUMENT, hsa_amd_queue_create(gpu, &bad, 1)), EXPECT(!bad.queue)
    REFUSED(queue_size_bytes, 32);
    REFUSED(queue_size_bytes, 3 * 64);
    REFUSED(priority, 3);
    REFUSED(engine_type, 3);
    REFUSED(engine.compute.type, 3);
    REFUSED(engine.compute.cu_mask_count, 5);
    REFUSED(engine.compute.cu_mask, NULL);
    REFUSED(engine.compute.reserved[2], 1);
    REFUSED(traffic_class, 1);
    REFUSED(reserved[19], 1);
#undef REFUSED
    FAILS(INVALID_ARGUMENT, hsa_amd_queue_create(gpu, &good, 0));
    FAILS(INVALID_ARGUMENT, hsa_amd_queue_create(gpu, NULL, 1));
    FAILS(INVALID_AGENT, hsa_amd_queue_create(BAD(hsa_agent_t), &good, 1));
    FAILS(INVALID_QUEUE_CREATION, hsa_amd_queue_create(cpu, &good, 1));
}

static void batches(void) {
    enum { LINEAR, BROADCAST, SWAP, INDIRECT_SOURCE, INDIRECT_TARGET, INDIRECT_BOTH, WAIT_EQUAL = 3, SIGNAL_ADD = 2 };
    int *device, host[] = {1, 2, 3, 4}, back[10];
    OK(hsa_amd_memory_pool_allocate(device_pool, sizeof back, 0, (void **)&device));
    OK(hsa_amd_memory_fill(device, 0, 10));
    void *sources[] = {host + 2, host}, *targets[] = {device + 1, device + 2}, *copies[] = {device + 4, device + 5};
    void *late_source = NULL, *late_target = device + 8, *last_target = device + 9;
    size_t sizes[] = {4, 8};
    hsa_agent_t agents[] = {gpu, gpu};
    hsa_signal_t gate = new_signal(1), done = new_signal(7);
    hsa_amd_memory_copy_op_t plain = {.version = 1, .completion_signal = done, .src = host + 3, .src_agent = cpu,
        .dst_agent = gpu, .dst = device, .size = 4};
    hsa_amd_memory_copy_op_t all[] = {plain, plain, plain, plain, plain, plain, plain}, bad[2] = {plain};
    all[1].num_entries = 2, all[1].src = sources, all[1].dst = targets;
    all[1].dst_agent_list = agents, all[1].size_list = sizes;
    all[2].type = BROADCAST, all[2].num_entries = 2, all[2].dst = copies, all[2].dst_agent_list = agents;
    all[3].type = SWAP, all[3].src = device + 2, all[3].dst = device + 6, all[3].dst_size = 4;
    all[4].type = INDIRECT_SOURCE, all[4].src = &late_source, all[4].dst = device + 7;
    all[5].type = INDIRECT_TARGET, all[5].dst = &late_target;
    all[6].type = INDIRECT_BOTH, all[6].src = &late_source, all[6].dst = &last_target;
    OK(hsa_amd_memory_async_batch_copy(all, 7, 1, &gate));
    // The lists are read at the call, and an indirect address when its copy is made.
    sources[0] = NULL, late_source = host + 1;
    WAITS(done);
    hsa_signal_store_screlease(gate, 0);
    ENDS(done);
    OK(hsa_memory_copy(back, device, sizeof back));
    EXPECT(!memcmp(back, (int[]){4, 3, 0, 2, 4, 4, 1, 2, 4, 2}, sizeof back));

    uint64_t awaited = 0x10, announced = 5;
    hsa_amd_memory_copy_op_t flagged = plain;
    flagged.src = host, flagged.completion_signal = new_signal(1);
    flagged.wait.function = WAIT_EQUAL, flagged.wait.addr = &awaited, flagged.wait.value = 2, flagged.wait.mask = 0xf;
    flagged.signal.operation = SIGNAL_ADD, flagged.signal.addr = &announced, flagged.signal.data = 3;
    OK(hsa_amd_memory_async_batch_copy(&flagged, 1, 0, NULL));
    WAITS(flagged.completion_signal);
    __atomic_store_n(&awaited, 0x12, __ATOMIC_SEQ_CST);
    ENDS(flagged.completion_signal);
    EXPECT(announced == 8);

#define REFUSED(field, value) \
    bad[1] = plain, bad[1].field = value, FAILS(INVALID_ARGUMENT, hsa_amd_memory_async_batch_copy(bad, 2, 0, NULL))
    REFUSED(version, 0);
    REFUSED(type, 6);
    REFUSED(type, BROADCAST);
    REFUSED(type, SWAP);
    REFUSED(src, NULL);
    REFUSED(dst, device + 10);
    REFUSED(completion_signal.handle, 0);
    REFUSED(wait.function, WAIT_EQUAL);
    REFUSED(reserved1[0], 1);
#undef REFUSED
    FAILS(INVALID_ARGUMENT, hsa_amd_memory_async_batch_copy(NULL, 0, 0, NULL));
    // The valid first copy of those batches was not made either.
    OK(hsa_memory_copy(back, device, sizeof back));
    EXPECT(back[0] == 1 && hsa_signal_load_relaxed(done) == 0);
}

static void constants(void) {
    hsa_status_t error = HSA_STATUS_SUCCESS;
    int *table = (int *)address_of("table", HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS), back[8];
    hsa_kernel_dispatch_packet_t fill = dispatch_of("__amd_rocclr_fill.kd", table);
    submit(new_queue(&error), &fill);
    ENDS(fill.completion_signal);
    OK(hsa_memory_copy(back, table, sizeof back));
    EXPECT(error == HSA_STATUS_SUCCESS && back[0] == 9 && back[7] == 9);
}

// Debian's headers are older than these functions.
typedef struct {
    hsa_access_permission_t permission;
    hsa_agent_t agent;
} access_t;
hsa_status_t hsa_amd_vmem_address_reserve(void *, size_t, uint64_t, uint64_t) __attribute__((weak));
hsa_status_t hsa_amd_vmem_address_free(void *, size_t) __attribute__((weak));
hsa_status_t hsa_amd_vmem_handle_create(hsa_amd_memory_pool_t, size_t, int, uint64_t, uint64_t *) __attribute__((weak));
hsa_status_t hsa_amd_vmem_handle_release(uint64_t) __attribute__((weak));
hsa_status_t hsa_amd_vmem_map(void *, size_t, size_t, uint64_t, uint64_t) __attribute__((weak));
hsa_status_t hsa_amd_vmem_unmap(void *, size_t) __attribute__((weak));
hsa_status_t hsa_amd_vmem_set_access(void *, size_t, const access_t *, size_t) __attribute__((weak));
uint32_t hsa_amd_signal_wait_all(uint32_t, hsa_signal_t *, hsa_signal_condition_t *, hsa_signal_value_t *, uint64_t,
    hsa_wait_state_t, hsa_signal_value_t *) __attribute__((weak));

static void mappings(void) {
    enum { PAGE = 4096 };
    char *range;
    int back[8];
    uint64_t parts[2];
    access_t access = {HSA_ACCESS_PERMISSION_RW, gpu};
    FAILS(INVALID_ARGUMENT, hsa_amd_vmem_address_reserve(&range, 100, 0, 0));
    OK(hsa_amd_vmem_address_reserve(&range, 4 * PAGE, 0, 0));
    for (int i = 0; i < 2; i++) {
        OK(hsa_amd_vmem_handle_create(device_pool, PAGE, 1, 0, &parts[i]));
        OK(hsa_amd_vmem_map(range + i * PAGE, PAGE, 0, parts[i], 0));
        OK(hsa_amd_vmem_set_access(range + i * PAGE, PAGE, &access, 1));
    }
    FAILS(INVALID_ARGUMENT, hsa_amd_vmem_map(range + PAGE, PAGE, 0, parts[0], 0));
    FAILS(INVALID_ARGUMENT, hsa_amd_vmem_map(range + 4 * PAGE, PAGE, 0, parts[0], 0));
    FAILS(INVALID_ARGUMENT, hsa_memory_copy(back, range + 2 * PAGE - 4, 8));
    FAILS(RESOURCE_FREE, hsa_amd_vmem_address_free(range, 4 * PAGE));

    // The kernel writes across the two, and the second takes its content elsewhere.
    OK(hsa_amd_memory_fill(range, 0, 2 * PAGE / 4));
    hsa_status_t error = HSA_STATUS_SUCCESS;
    hsa_kernel_dispatch_packet_t count = dispatch_of("count.kd", (int *)(range + PAGE) - 4);
    hsa_signal_t signals[] = {new_signal(5), count.completion_signal};
    hsa_signal_condition_t conditions[] = {HSA_SIGNAL_CONDITION_GTE, HSA_SIGNAL_CONDITION_EQ};
    hsa_signal_value_t operands[] = {2, 0}, seen[] = {9, 9};
    EXPECT(hsa_amd_signal_wait_all(2, signals, conditions, operands, 1000, HSA_WAIT_STATE_BLOCKED, seen) == UINT32_MAX);
    submit(new_queue(&error), &count);
    EXPECT(!hsa_amd_signal_wait_all(2, signals, conditions, operands, UINT64_MAX, HSA_WAIT_STATE_BLOCKED, seen));
    EXPECT(error == HSA_STATUS_SUCCESS && seen[0] == 5 && seen[1] == 0);
    OK(hsa_amd_vmem_unmap(range, 2 * PAGE));
    OK(hsa_amd_vmem_map(range + 3 * PAGE, PAGE, 0, parts[1], 0));
    OK(hsa_amd_vmem_handle_release(parts[1]));
    FAILS(INVALID_ALLOCATION, hsa_amd_vmem_handle_release(parts[1]));
    OK(hsa_amd_vmem_set_access(range + 3 * PAGE, PAGE, &access, 1));
    OK(hsa_memory_copy(back, range + 3 * PAGE, sizeof back));
    EXPECT(back[0] == 204 && back[3] == 207 && back[4] == 0);
    OK(hsa_amd_vmem_unmap(range + 3 * PAGE, PAGE));
    OK(hsa_amd_vmem_address_free(range, 4 * PAGE));
}

static void sharing(void) {
    int *own, *imported, *wrong, back[3];
    hsa_amd_ipc_memory_t handle, nonsense = {{1}};
    OK(hsa_amd_memory_pool_allocate(device_pool, sizeof back, 0, (void **)&own));
    OK(hsa_amd_memory_fill(own, 7, 3));
    FAILS(INVALID_ARGUMENT, hsa_amd_ipc_memory_create(own, 4, &handle));
    FAILS(INVALID_ARGUMENT, hsa_amd_ipc_memory_create(back, sizeof back, &handle));
    OK(hsa_amd_ipc_memory_create(own, sizeof back, &handle));
    FAILS(INVALID_ARGUMENT, hsa_amd_ipc_memory_attach(&nonsense, sizeof back, 0, NULL, (void **)&wrong));
    FAILS(INVALID_ARGUMENT, hsa_amd_ipc_memory_attach(&handle, 1 << 20, 0, NULL, (void **)&wrong));
    OK(hsa_amd_ipc_memory_attach(&handle, sizeof back, 1, &gpu, (void **)&imported));
    FAILS(INVALID_ARGUMENT, hsa_amd_ipc_memory_detach(own));
    OK(hsa_amd_memory_fill(own, 8, 1));
    OK(hsa_amd_memory_pool_free(own));
    OK(hsa_memory_copy(back, imported, sizeof back));
    EXPECT(back[0] == 8 && back[2] == 7);
    OK(hsa_amd_ipc_memory_detach(imported));
    FAILS(INVALID_ARGUMENT, hsa_amd_ipc_memory_detach(imported));
    FAILS(INVALID_ARGUMENT, hsa_amd_ipc_memory_attach(&handle, sizeof back, 0, NULL, (void **)&wrong));
}

int main(int argc, char **argv) {
    FAILS(NOT_INITIALIZED, hsa_iterate_agents(take_agent, NULL));
    OK(hsa_init());
    OK(hsa_init());
    OK(hsa_shut_down());
    agents();
    signals();
    memory();
    load(argv[1]);
    queues();
    described_queues();
    batches();
    constants();
    mappings();
    sharing();
    OK(hsa_executable_destroy(executable));
    OK(hsa_shut_down());
    FAILS(NOT_INITIALIZED, hsa_shut_down());
    puts("all as specified");
}
