// Prints, as one line of JSON each, the waves that AMD's ROCdbgapi finds in a core file.

#include <amd-dbgapi/amd-dbgapi.h>
#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define CHECK(call) \
    do { \
        amd_dbgapi_status_t status = (call); \
        if (status) fprintf(stderr, "%s gave %d\n", #call, status), exit(1); \
    } while (0)
#define OF_WAVE(what, value) CHECK(amd_dbgapi_wave_get_info(wave, AMD_DBGAPI_WAVE_INFO_##what, sizeof value, &value))
#define OF_DISPATCH(what, value) \
    CHECK(amd_dbgapi_dispatch_get_info(dispatch, AMD_DBGAPI_DISPATCH_INFO_##what, sizeof value, &value))

static char *file;
static Elf64_Phdr *segments, *segments_end;

static amd_dbgapi_status_t describe(amd_dbgapi_client_process_id_t, amd_dbgapi_client_process_info_t query, size_t, void *value) {
    for (Elf64_Phdr *segment = segments; segment < segments_end; segment++) {
        if (query != AMD_DBGAPI_CLIENT_PROCESS_INFO_CORE_STATE || segment->p_type != PT_NOTE) continue;
        Elf64_Nhdr *note = (Elf64_Nhdr *)(file + segment->p_offset);
        void *copy = memcpy(malloc(note->n_descsz), (char *)(note + 1) + (note->n_namesz + 3) / 4 * 4, note->n_descsz);
        *(amd_dbgapi_core_state_data_t *)value = (amd_dbgapi_core_state_data_t){AMD_DBGAPI_ENDIAN_LITTLE, note->n_descsz, copy};
        return AMD_DBGAPI_STATUS_SUCCESS;
    }
    return AMD_DBGAPI_STATUS_ERROR_NOT_AVAILABLE;
}

static amd_dbgapi_status_t transfer(amd_dbgapi_client_process_id_t, amd_dbgapi_global_address_t address,
                                    amd_dbgapi_size_t *size, void *read, const void *written) {
    for (Elf64_Phdr *segment = segments; segment < segments_end; segment++) {
        size_t offset = address - segment->p_vaddr;
        if (segment->p_type != PT_LOAD || offset >= segment->p_filesz) continue;
        if (*size > segment->p_filesz - offset) *size = segment->p_filesz - offset;
        char *place = file + segment->p_offset + offset;
        memcpy(read ? read : place, read ? place : written, *size);
        return AMD_DBGAPI_STATUS_SUCCESS;
    }
    return AMD_DBGAPI_STATUS_ERROR_MEMORY_ACCESS;
}

static amd_dbgapi_status_t insert(amd_dbgapi_client_process_id_t, amd_dbgapi_global_address_t, amd_dbgapi_breakpoint_id_t) {
    return AMD_DBGAPI_STATUS_ERROR;
}

static amd_dbgapi_status_t take_out(amd_dbgapi_client_process_id_t, amd_dbgapi_breakpoint_id_t) {
    return AMD_DBGAPI_STATUS_ERROR;
}

static void complain(amd_dbgapi_log_level_t, const char *message) {
    fprintf(stderr, "%s\n", message);
}

static void print_words(const char *name, const uint32_t *words, size_t bytes) {
    printf("\"%s\": [", name);
    for (size_t index = 0; index < bytes / 4; index++) printf(index ? ",%u" : "%u", words[index]);
    printf("], ");
}

// `space` is DWARF's number for it.
static void print_memory(amd_dbgapi_process_id_t process, amd_dbgapi_wave_id_t wave, const char *name, int space, amd_dbgapi_size_t size) {
    static uint32_t words[1 << 18];
    amd_dbgapi_architecture_id_t architecture;
    amd_dbgapi_address_space_id_t id;
    OF_WAVE(ARCHITECTURE, architecture);
    CHECK(amd_dbgapi_dwarf_address_space_to_address_space(architecture, space, &id));
    if (size) CHECK(amd_dbgapi_read_memory(process, wave, AMD_DBGAPI_LANE_NONE, id, 0, &size, words));
    print_words(name, words, size);
}

static void print_wave(amd_dbgapi_process_id_t process, amd_dbgapi_wave_id_t wave) {
    amd_dbgapi_register_id_t *registers;
    size_t count, lanes;
    CHECK(amd_dbgapi_wave_register_list(wave, &count, &registers));
    printf("{");
    for (size_t index = 0; index < count; index++) {
        char *name;
        amd_dbgapi_size_t size;
        uint32_t words[64];
        CHECK(amd_dbgapi_register_get_info(registers[index], AMD_DBGAPI_REGISTER_INFO_NAME, sizeof name, &name));
        CHECK(amd_dbgapi_register_get_info(registers[index], AMD_DBGAPI_REGISTER_INFO_SIZE, sizeof size, &size));
        CHECK(amd_dbgapi_read_register(wave, registers[index], 0, size, words));
        print_words(name, words, size);
    }
    uint32_t group[3], grid[3], index;
    amd_dbgapi_wave_state_t state;
    amd_dbgapi_wave_stop_reasons_t reasons = 0;
    amd_dbgapi_dispatch_id_t dispatch;
    amd_dbgapi_size_t lds_bytes, private_bytes;
    OF_WAVE(WORKGROUP_COORD, group);
    OF_WAVE(WAVE_NUMBER_IN_WORKGROUP, index);
    OF_WAVE(STATE, state);
    if (state == AMD_DBGAPI_WAVE_STATE_STOP) OF_WAVE(STOP_REASON, reasons);
    OF_WAVE(LANE_COUNT, lanes);
    OF_WAVE(DISPATCH, dispatch);
    OF_DISPATCH(GRID_SIZES, grid);
    OF_DISPATCH(GROUP_SEGMENT_SIZE, lds_bytes);
    OF_DISPATCH(PRIVATE_SEGMENT_SIZE, private_bytes);
    print_words("workgroup", group, sizeof group);
    print_words("grid", grid, sizeof grid);
    print_memory(process, wave, "lds", 3, lds_bytes);
    print_memory(process, wave, "private", 6, private_bytes * lanes);
    printf("\"index\": %u, \"reasons\": %u, \"lanes\": %zu}\n", index, reasons, lanes);
}

int main(int, char **words) {
    struct stat about;
    int descriptor = open(words[1], O_RDONLY);
    if (descriptor < 0 || fstat(descriptor, &about)) return perror(words[1]), 1;
    // The library writes to the waves' TTMPs.
    file = mmap(NULL, about.st_size, PROT_READ | PROT_WRITE, MAP_PRIVATE, descriptor, 0);
    segments = (Elf64_Phdr *)(file + ((Elf64_Ehdr *)file)->e_phoff);
    segments_end = segments + ((Elf64_Ehdr *)file)->e_phnum;
    amd_dbgapi_callbacks_t callbacks = {malloc, free, describe, insert, take_out, transfer, complain};
    amd_dbgapi_process_id_t process;
    amd_dbgapi_wave_id_t *waves;
    amd_dbgapi_code_object_id_t *objects;
    size_t count;
    CHECK(amd_dbgapi_initialize(&callbacks));
    amd_dbgapi_set_log_level(AMD_DBGAPI_LOG_LEVEL_WARNING);
    CHECK(amd_dbgapi_process_attach((amd_dbgapi_client_process_id_t)file, &process));
    CHECK(amd_dbgapi_process_code_object_list(process, &count, &objects, NULL));
    for (size_t index = 0; index < count; index++) {
        char *uri;
        ptrdiff_t base;
        CHECK(amd_dbgapi_code_object_get_info(objects[index], AMD_DBGAPI_CODE_OBJECT_INFO_URI_NAME, sizeof uri, &uri));
        CHECK(amd_dbgapi_code_object_get_info(objects[index], AMD_DBGAPI_CODE_OBJECT_INFO_LOAD_ADDRESS, sizeof base, &base));
        printf("{\"name\": \"%s\", \"load_base\": \"%#tx\"}\n", uri, base);
    }
    CHECK(amd_dbgapi_process_wave_list(process, &count, &waves, NULL));
    // A wave counts as stopped only once its event has been fetched.
    for (;;) {
        amd_dbgapi_event_id_t event;
        amd_dbgapi_event_kind_t kind;
        CHECK(amd_dbgapi_process_next_pending_event(process, &event, &kind));
        if (kind == AMD_DBGAPI_EVENT_KIND_NONE) break;
        CHECK(amd_dbgapi_event_processed(event));
    }
    for (size_t index = 0; index < count; index++) print_wave(process, waves[index]);
    CHECK(amd_dbgapi_finalize());
}
