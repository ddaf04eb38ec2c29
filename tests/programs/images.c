// The HSA interface's images and attributes of shared memory, as far as HIP does not use them. It needs HSA_XNACK=1.
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <hsa/hsa_ext_image.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define GIVES(status, call) \
    if ((call) != (status)) printf("line %d: %s does not give %s\n", __LINE__, #call, #status), exit(9)
#define OK(call) GIVES(HSA_STATUS_SUCCESS, call)
#define REQUIRE(condition) GIVES(1, condition)
#define BOTH_WAYS HSA_ACCESS_PERMISSION_RW

hsa_agent_t gpu;
hsa_region_t region;

hsa_status_t take_last(hsa_agent_t agent, void *unused) { return gpu = agent, HSA_STATUS_SUCCESS; }
hsa_status_t take_first(hsa_region_t found, void *unused) { return region = found, HSA_STATUS_INFO_BREAK; }

hsa_ext_image_t new_image(hsa_ext_images_1_pfn_t *functions, hsa_ext_image_descriptor_t *shape) {
    hsa_ext_image_data_info_t info;
    hsa_ext_image_t image;
    char *data;
    OK(functions->hsa_ext_image_data_get_info(gpu, shape, BOTH_WAYS, &info));
    OK(hsa_memory_allocate(region, info.size, (void **)&data));
    GIVES(HSA_STATUS_ERROR_INVALID_ARGUMENT, hsa_ext_image_create(gpu, shape, data + 4, BOTH_WAYS, &image));
    OK(functions->hsa_ext_image_create(gpu, shape, data, BOTH_WAYS, &image));
    return image;
}

void images(void) {
    hsa_ext_images_1_pfn_t functions;
    OK(hsa_system_get_major_extension_table(HSA_EXTENSION_IMAGES, 1, sizeof functions, &functions));
    hsa_ext_image_format_t format = {HSA_EXT_IMAGE_CHANNEL_TYPE_UNORM_INT8, HSA_EXT_IMAGE_CHANNEL_ORDER_R};
    hsa_ext_image_descriptor_t shape = {HSA_EXT_IMAGE_GEOMETRY_1DA, 3, 0, 0, 2, format};
    hsa_ext_image_t first = new_image(&functions, &shape), second = new_image(&functions, &shape);
    hsa_ext_image_region_t all = {{0, 0, 0}, {3, 2, 1}}, too_much = {{1, 0, 0}, {3, 2, 1}};
    unsigned char texels[6];
    OK(functions.hsa_ext_image_import(gpu, "abc.def", 0, 4, first, &all));
    OK(functions.hsa_ext_image_clear(gpu, second, (float[4]){'-' / 255.0f}, &all));
    OK(functions.hsa_ext_image_copy(gpu, first, &(hsa_dim3_t){0, 1}, second, &(hsa_dim3_t){1}, &(hsa_dim3_t){2, 1, 1}));
    OK(functions.hsa_ext_image_export(gpu, second, texels, 0, 0, &all));
    REQUIRE(memcmp(texels, "-de---", 6) == 0);

    GIVES(HSA_STATUS_ERROR_INVALID_ARGUMENT, hsa_ext_image_export(gpu, second, texels, 0, 0, &too_much));
    OK(functions.hsa_ext_image_destroy(gpu, first));
    GIVES(HSA_STATUS_ERROR_INVALID_ARGUMENT, hsa_ext_image_destroy(gpu, first));
    hsa_ext_image_data_info_t info;
    GIVES(HSA_EXT_STATUS_ERROR_IMAGE_PITCH_UNSUPPORTED,
          functions.hsa_ext_image_data_get_info_with_layout(gpu, &shape, BOTH_WAYS, 1, 2, 0, &info));
    shape.width = 0;
    GIVES(HSA_EXT_STATUS_ERROR_IMAGE_SIZE_UNSUPPORTED, hsa_ext_image_data_get_info(gpu, &shape, BOTH_WAYS, &info));
    uint32_t abilities;
    format.channel_order = HSA_EXT_IMAGE_CHANNEL_ORDER_SRGBA;
    OK(functions.hsa_ext_image_get_capability(gpu, HSA_EXT_IMAGE_GEOMETRY_2D, &format, &abilities));
    REQUIRE(abilities == HSA_EXT_IMAGE_CAPABILITY_READ_ONLY);
    hsa_ext_sampler_t sampler;
    GIVES(HSA_EXT_STATUS_ERROR_SAMPLER_DESCRIPTOR_UNSUPPORTED,
          functions.hsa_ext_sampler_create(gpu, &(hsa_ext_sampler_descriptor_t){0, 0, 9}, &sampler));
}

void shared_memory(void) {
    char *pages = aligned_alloc(4096, 8192);
    hsa_amd_svm_attribute_pair_t set[] = {{HSA_AMD_SVM_ATTRIB_GLOBAL_FLAG, HSA_AMD_SVM_GLOBAL_FLAG_COARSE_GRAINED},
                                          {HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE_IN_PLACE, gpu.handle}};
    OK(hsa_amd_svm_attributes_set(pages, 4096, set, 1));
    OK(hsa_amd_svm_attributes_set(pages, 8192, set + 1, 1));
    hsa_signal_t done;
    OK(hsa_signal_create(1, 0, NULL, &done));
    OK(hsa_amd_svm_prefetch_async(pages, 8192, gpu, 0, NULL, done));
    hsa_signal_wait_scacquire(done, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, HSA_WAIT_STATE_BLOCKED);
    hsa_amd_svm_attribute_pair_t got[] = {{HSA_AMD_SVM_ATTRIB_GLOBAL_FLAG},
                                          {HSA_AMD_SVM_ATTRIB_PREFETCH_LOCATION},
                                          {HSA_AMD_SVM_ATTRIB_ACCESS_QUERY, gpu.handle}};
    OK(hsa_amd_svm_attributes_get(pages, 8192, got, 3));
    REQUIRE(got[0].value == HSA_AMD_SVM_GLOBAL_FLAG_INDETERMINATE && got[1].value == gpu.handle);
    REQUIRE(got[2].attribute == HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE_IN_PLACE);
    GIVES(HSA_STATUS_ERROR_INVALID_ARGUMENT, hsa_amd_svm_attributes_set(pages, 4096, got + 1, 1));
}

int main(void) {
    OK(hsa_init());
    hsa_iterate_agents(take_last, NULL);
    hsa_agent_iterate_regions(gpu, take_first, NULL);
    images();
    shared_memory();
}
