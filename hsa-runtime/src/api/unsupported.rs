//! The calls that Coxa does not have. Each fails with its name and the reason. C lets a function
//! ignore the arguments that it does not declare.

use super::prelude::*;

pub fn hsa_amd_image_create() -> Result {
    Err(error!(
        NOT_SUPPORTED,
        "another driver's image can be mapped only through HIP"
    ))
}

#[doc(alias = "hsa_ext_program_add_module")]
#[doc(alias = "hsa_ext_program_destroy")]
#[doc(alias = "hsa_ext_program_finalize")]
#[doc(alias = "hsa_ext_program_get_info")]
#[doc(alias = "hsa_ext_program_iterate_modules")]
#[doc(alias = "hsa_executable_load_program_code_object")]
pub fn hsa_ext_program_create() -> Result {
    Err(error!(
        NOT_SUPPORTED,
        "Coxa has no finalizer of HSAIL, which no compiler makes any more"
    ))
}

#[doc(alias = "hsa_code_object_get_symbol")]
#[doc(alias = "hsa_code_object_get_symbol_from_name")]
#[doc(alias = "hsa_code_object_iterate_symbols")]
#[doc(alias = "hsa_code_symbol_get_info")]
pub fn hsa_code_object_get_info() -> Result {
    Err(error!(
        NOT_SUPPORTED,
        "load the code object into an executable, and ask that"
    ))
}

#[doc(alias = "hsa_amd_spm_release")]
#[doc(alias = "hsa_amd_spm_set_dest_buffer")]
#[doc(alias = "hsa_ven_amd_pcs_create")]
#[doc(alias = "hsa_ven_amd_pcs_create_from_id")]
#[doc(alias = "hsa_ven_amd_pcs_destroy")]
#[doc(alias = "hsa_ven_amd_pcs_flush")]
#[doc(alias = "hsa_ven_amd_pcs_iterate_configuration")]
#[doc(alias = "hsa_ven_amd_pcs_start")]
#[doc(alias = "hsa_ven_amd_pcs_stop")]
#[doc(alias = "hsa_amd_ais_file_read")]
#[doc(alias = "hsa_amd_ais_file_write")]
pub fn hsa_amd_spm_acquire() -> Result {
    Err(error!(
        NOT_SUPPORTED,
        "it needs an ioctl that only AMD's own driver has"
    ))
}

pub fn hsa_amd_memory_migrate() -> Result {
    Err(error!(
        NOT_SUPPORTED,
        "memory does not move between pools; copy it"
    ))
}

pub fn hsa_amd_coherency_set_type() -> Result {
    Err(error!(
        NOT_SUPPORTED,
        "a GPU's memory policy is fixed once it has queues; use a fine-grained pool"
    ))
}

pub fn hsa_amd_agent_set_async_scratch_limit() -> Result {
    Err(error!(
        NOT_SUPPORTED,
        "scratch has a fixed budget for each queue"
    ))
}

pub fn hsa_amd_enable_logging() -> Result {
    Err(error!(NOT_SUPPORTED, "set COXA_LOG instead"))
}
