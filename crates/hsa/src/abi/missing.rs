//! The functions of AMD's runtime that we lack. They are exported, since some clients bind every symbol at load.

use wavetrap_run::client::messages;

use super::guard;
use crate::status::Status;

fn refuse(function: &str) -> Status {
    let _ = guard(|| {
        messages::warn(format!("wavetrap does not have {function}, so the program got an error from it"));
        Ok(())
    });
    Status::ERROR
}

/// In the C calling convention a function may ignore its arguments.
macro_rules! missing {
    ($($name:ident)+) => {$(
        #[unsafe(no_mangle)]
        pub extern "C" fn $name() -> Status {
            refuse(stringify!($name))
        }
    )+};
}

/// AMD's debug agent binds this `struct r_debug` to find the loaded code objects. With version 0, it has none to tell of.
#[unsafe(no_mangle)]
static _amdgpu_r_debug: [u64; 5] = [0; 5];

missing! {
    hsa_amd_agent_set_attribute hsa_amd_ais_file_read hsa_amd_ais_file_write hsa_amd_counted_queue_acquire
    hsa_amd_counted_queue_release hsa_amd_deregister_deallocation_callback hsa_amd_external_semaphore_handle_close
    hsa_amd_external_semaphore_handle_open hsa_amd_get_last_vm_fault_queue hsa_amd_image_create hsa_amd_image_create_v2
    hsa_amd_image_get_info_max_dim hsa_amd_interop_map_buffer hsa_amd_interop_map_buffer_with_size
    hsa_amd_interop_unmap_buffer hsa_amd_memory_migrate hsa_amd_memory_pool_can_migrate hsa_amd_portable_close_dmabuf
    hsa_amd_portable_export_dmabuf hsa_amd_portable_export_dmabuf_v2 hsa_amd_queue_cu_get_mask
    hsa_amd_queue_intercept_create hsa_amd_queue_intercept_register hsa_amd_queue_signal_external_semaphore
    hsa_amd_queue_wait_external_semaphore hsa_amd_register_deallocation_callback hsa_amd_signal_get_event_id
    hsa_amd_spm_acquire hsa_amd_spm_release hsa_amd_spm_set_dest_buffer hsa_amd_svm_discard_and_prefetch_batch_async
    hsa_amd_svm_discard_batch_async hsa_amd_vmem_export_fabric_handle hsa_amd_vmem_get_vmem_info
    hsa_amd_vmem_import_fabric_handle hsa_code_object_get_info hsa_code_object_get_symbol
    hsa_code_object_get_symbol_from_name hsa_code_object_iterate_symbols hsa_code_object_serialize
    hsa_code_symbol_get_info hsa_executable_load_program_code_object hsa_ext_image_create_v2
    hsa_ext_image_data_get_info_v2 hsa_ext_image_destroy_v2 hsa_ext_image_mipmap_array_get_level
    hsa_ext_program_add_module hsa_ext_program_create hsa_ext_program_destroy hsa_ext_program_finalize
    hsa_ext_program_get_info hsa_ext_program_iterate_modules hsa_extension_get_name hsa_isa_get_exception_policies
    hsa_isa_get_round_method hsa_soft_queue_create hsa_ven_amd_loader_executable_iterate_loaded_code_objects
    hsa_ven_amd_loader_loaded_code_object_get_info hsa_ven_amd_loader_query_segment_descriptors hsa_ven_amd_pcs_create
    hsa_ven_amd_pcs_create_from_id hsa_ven_amd_pcs_destroy hsa_ven_amd_pcs_flush hsa_ven_amd_pcs_iterate_configuration
    hsa_ven_amd_pcs_start hsa_ven_amd_pcs_stop
}
