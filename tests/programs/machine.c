// With no argument, lists the GPUs and what each may do with the first one's memory. With one, shares a signal and a
// handle of virtual memory with a child.
#include <hsa/hsa_ext_amd.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXPECT(condition) ((condition) ? 0 : (printf("line %d: %s\n", __LINE__, #condition), exit(9), 0))
#define OK(call) EXPECT((call) == HSA_STATUS_SUCCESS)
#define NEWER __attribute__((weak)) hsa_status_t

NEWER hsa_amd_vmem_address_reserve(void *, size_t, uint64_t, uint64_t);
NEWER hsa_amd_vmem_handle_create(hsa_amd_memory_pool_t, size_t, int, uint64_t, uint64_t *);
NEWER hsa_amd_vmem_map(void *, size_t, size_t, uint64_t, uint64_t);
NEWER hsa_amd_vmem_export_shareable_handle(int *, uint64_t, uint64_t);
NEWER hsa_amd_vmem_import_shareable_handle(int, uint64_t *);

enum { PAGE = 4096 };
static hsa_amd_memory_pool_t first_pool;

static hsa_status_t take_pool(hsa_amd_memory_pool_t pool, void *unused) {
    first_pool = pool;
    return HSA_STATUS_INFO_BREAK;
}

static hsa_status_t show(hsa_agent_t agent, void *unused) {
    hsa_device_type_t type;
    OK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
    if (type != HSA_DEVICE_TYPE_GPU) return HSA_STATUS_SUCCESS;
    if (!first_pool.handle) hsa_amd_agent_iterate_memory_pools(agent, take_pool, NULL);
    uint32_t node, location;
    hsa_amd_memory_pool_access_t access;
    hsa_amd_memory_pool_link_info_t link = {0};
    OK(hsa_agent_get_info(agent, HSA_AGENT_INFO_NODE, &node));
    OK(hsa_agent_get_info(agent, (hsa_agent_info_t)HSA_AMD_AGENT_INFO_BDFID, &location));
    OK(hsa_amd_agent_memory_pool_get_info(agent, first_pool, HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS, &access));
    OK(hsa_amd_agent_memory_pool_get_info(agent, first_pool, HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO, &link));
    const char *way = link.link_type == HSA_AMD_LINK_INFO_TYPE_XGMI ? "XGMI" : "PCIe";
    printf("node %u at %u: %s\n", node, location, access == HSA_AMD_MEMORY_POOL_ACCESS_ALLOWED_BY_DEFAULT ? "own" : way);
    return HSA_STATUS_SUCCESS;
}

static int *map(uint64_t handle) {
    int *address;
    OK(hsa_amd_vmem_address_reserve(&address, PAGE, 0, 0));
    OK(hsa_amd_vmem_map(address, PAGE, 0, handle, 0));
    return address;
}

static void await(hsa_signal_t signal, int value) {
    EXPECT(hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_EQ, value, 60e9, HSA_WAIT_STATE_BLOCKED) == value);
}

static void share(void) {
    struct {
        hsa_amd_ipc_signal_t signal;
        char path[64];
    } offer;
    int ends[2], file;
    uint64_t handle;
    hsa_signal_t signal;
    EXPECT(!pipe(ends));
    pid_t child = fork();
    OK(hsa_init());
    if (!child) {
        EXPECT(read(ends[0], &offer, sizeof offer) == sizeof offer);
        OK(hsa_amd_ipc_signal_attach(&offer.signal, &signal));
        EXPECT(hsa_amd_vmem_import_shareable_handle(ends[0], &handle) == HSA_STATUS_ERROR_INVALID_ARGUMENT);
        OK(hsa_amd_vmem_import_shareable_handle(fileno(fopen(offer.path, "r+")), &handle));
        *map(handle) += 1;
        hsa_signal_subtract_screlease(signal, 1);
        OK(hsa_signal_destroy(signal));
        return;
    }
    OK(hsa_iterate_agents(show, NULL));
    OK(hsa_amd_signal_create(1, 0, NULL, HSA_AMD_SIGNAL_IPC, &signal));
    OK(hsa_amd_ipc_signal_create(signal, &offer.signal));
    OK(hsa_amd_vmem_handle_create(first_pool, PAGE, 1, 0, &handle));
    int *shared = map(handle), status;
    *shared = 41;
    OK(hsa_amd_vmem_export_shareable_handle(&file, handle, 0));
    sprintf(offer.path, "/proc/%d/fd/%d", getpid(), file);
    EXPECT(write(ends[1], &offer, sizeof offer) == sizeof offer);
    await(signal, 0);
    EXPECT(wait(&status) == child && status == 0);
    OK(hsa_signal_destroy(signal));
    EXPECT(hsa_amd_ipc_signal_attach(&offer.signal, &signal) == HSA_STATUS_ERROR_INVALID_ARGUMENT);
    printf("shared %d\n", *shared);
}

int main(int count, char **words) {
    if (count > 1) return share(), 0;
    OK(hsa_init());
    OK(hsa_iterate_agents(show, NULL));
}
