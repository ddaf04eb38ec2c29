// The layouts of ROCm 10's queue creation and batched copies, for headers that are older than those.
#ifndef HSA_AMD_QUEUE_CREATE_DESC_VERSION
typedef struct {
    uint16_t version, flags;
    uint8_t engine_type, reserved_header[3];
    uint32_t queue_size_bytes, priority;
    void (*callback)(hsa_status_t, hsa_queue_t *, void *);
    void *callback_data;
    hsa_queue_t *queue;
    struct {
        struct {
            const uint32_t *cu_mask;
            uint32_t type, private_segment_size, cu_mask_count, reserved[3];
        } compute;
    } engine;
    uint32_t traffic_class;
    uint8_t reserved[20];
} hsa_amd_queue_create_desc_t;
hsa_status_t hsa_amd_queue_create(hsa_agent_t, hsa_amd_queue_create_desc_t *, uint32_t);

typedef struct {
    uint16_t version, type, num_entries, traffic_class;
    hsa_signal_t completion_signal;
    void *src;
    hsa_agent_t src_agent;
    union { hsa_agent_t dst_agent, *dst_agent_list; };
    void *dst;
    union { size_t size, *size_list; };
    size_t dst_size;
    struct { uint16_t function, scope; uint32_t reserved; void *addr; uint64_t value, mask; } wait;
    struct { uint16_t operation, scope; uint32_t reserved; void *addr; uint64_t data; } signal;
    uint64_t reserved1[1];
} hsa_amd_memory_copy_op_t;
hsa_status_t hsa_amd_memory_async_batch_copy(const hsa_amd_memory_copy_op_t *, uint32_t, uint32_t, const hsa_signal_t *);
#endif
#pragma weak hsa_amd_queue_create
#pragma weak hsa_amd_memory_async_batch_copy
