#include "wsrun/binding/unserved.h"

#include "wsrun/base/report.h"

/* Only a program that has looked an entry up with dlsym() can get here. */
void unserved_entry(void)
{
    report_fatal("it calls for OpenACC or offloading through dlsym(); run it without wsrun");
}

/* Exports that function under each of the names, which are separated by commas. */
#define UNSERVED(version, ...)                                                                     \
    __asm__(".irp name, " #__VA_ARGS__ "\n"                                                        \
            ".globl unserved_\\name\n"                                                             \
            ".set unserved_\\name, unserved_entry\n"                                               \
            ".symver unserved_\\name, \\name" version "\n"                                         \
            ".endr")

UNSERVED("@@GOACC_2.0", GOACC_data_end, GOACC_data_start, GOACC_enter_exit_data,
         GOACC_get_num_threads, GOACC_get_thread_num, GOACC_parallel, GOACC_update, GOACC_wait);
UNSERVED("@@GOACC_2.0.1", GOACC_declare, GOACC_parallel_keyed);
UNSERVED("@@GOACC_2.0.2", GOACC_enter_data, GOACC_exit_data);
UNSERVED("@@GOMP_4.0.1", GOMP_offload_register, GOMP_offload_unregister);
UNSERVED("@@GOMP_4.5", GOMP_offload_register_ver, GOMP_offload_unregister_ver);
UNSERVED("@@GOMP_5.1.3", GOMP_interop, omp_get_interop_int, omp_get_interop_name,
         omp_get_interop_name_, omp_get_interop_ptr, omp_get_interop_rc_desc,
         omp_get_interop_rc_desc_, omp_get_interop_str, omp_get_interop_str_,
         omp_get_interop_type_desc, omp_get_interop_type_desc_, omp_get_num_interop_properties);
UNSERVED("@@GOMP_6.0", omp_get_device_from_uid, omp_get_device_from_uid_, omp_get_uid_from_device,
         omp_get_uid_from_device_, omp_get_uid_from_device_8_);
UNSERVED("@@GOMP_PLUGIN_1.0", GOMP_PLUGIN_acc_thread, GOMP_PLUGIN_async_unmap_vars,
         GOMP_PLUGIN_debug, GOMP_PLUGIN_error, GOMP_PLUGIN_fatal, GOMP_PLUGIN_malloc,
         GOMP_PLUGIN_malloc_cleared, GOMP_PLUGIN_realloc);
UNSERVED("@@GOMP_PLUGIN_1.1", GOMP_PLUGIN_target_task_completion);
UNSERVED("@@GOMP_PLUGIN_1.2", GOMP_PLUGIN_acc_default_dim);
UNSERVED("@@GOMP_PLUGIN_1.3", GOMP_PLUGIN_goacc_profiling_dispatch, GOMP_PLUGIN_goacc_thread);
UNSERVED("@@GOMP_PLUGIN_1.4", GOMP_PLUGIN_target_rev);
UNSERVED("@@OACC_2.0", acc_async_test, acc_async_test_all, acc_async_test_all_h_, acc_async_test_h_,
         acc_copyin, acc_copyin_32_h_, acc_copyin_64_h_, acc_copyin_array_h_, acc_copyout,
         acc_copyout_32_h_, acc_copyout_64_h_, acc_copyout_array_h_, acc_create, acc_create_32_h_,
         acc_create_64_h_, acc_create_array_h_, acc_delete, acc_delete_32_h_, acc_delete_64_h_,
         acc_delete_array_h_, acc_deviceptr, acc_free, acc_get_cuda_stream,
         acc_get_current_cuda_context, acc_get_current_cuda_device, acc_get_device_num,
         acc_get_device_num_h_, acc_get_device_type, acc_get_device_type_h_, acc_get_num_devices,
         acc_get_num_devices_h_, acc_hostptr, acc_init, acc_init_h_, acc_is_present,
         acc_is_present_32_h_, acc_is_present_64_h_, acc_is_present_array_h_, acc_malloc,
         acc_map_data, acc_memcpy_from_device, acc_memcpy_to_device, acc_on_device,
         acc_on_device_h_, acc_present_or_copyin, acc_present_or_copyin_32_h_,
         acc_present_or_copyin_64_h_, acc_present_or_copyin_array_h_, acc_present_or_create,
         acc_present_or_create_32_h_, acc_present_or_create_64_h_, acc_present_or_create_array_h_,
         acc_set_cuda_stream, acc_set_device_num, acc_set_device_num_h_, acc_set_device_type,
         acc_set_device_type_h_, acc_shutdown, acc_shutdown_h_, acc_unmap_data, acc_update_device,
         acc_update_device_32_h_, acc_update_device_64_h_, acc_update_device_array_h_,
         acc_update_self, acc_update_self_32_h_, acc_update_self_64_h_, acc_update_self_array_h_,
         acc_wait, acc_wait_all, acc_wait_all_async, acc_wait_all_async_h_, acc_wait_all_h_,
         acc_wait_async, acc_wait_async_h_, acc_wait_h_);
UNSERVED("@@OACC_2.0.1", acc_async_wait, acc_async_wait_all, acc_pcopyin, acc_pcreate);
UNSERVED("@@OACC_2.5", acc_copyin_async, acc_copyin_async_32_h_, acc_copyin_async_64_h_,
         acc_copyin_async_array_h_, acc_copyout_async, acc_copyout_async_32_h_,
         acc_copyout_async_64_h_, acc_copyout_async_array_h_, acc_copyout_finalize,
         acc_copyout_finalize_32_h_, acc_copyout_finalize_64_h_, acc_copyout_finalize_array_h_,
         acc_copyout_finalize_async, acc_create_async, acc_create_async_32_h_,
         acc_create_async_64_h_, acc_create_async_array_h_, acc_delete_async,
         acc_delete_async_32_h_, acc_delete_async_64_h_, acc_delete_async_array_h_,
         acc_delete_finalize, acc_delete_finalize_32_h_, acc_delete_finalize_64_h_,
         acc_delete_finalize_array_h_, acc_delete_finalize_async, acc_memcpy_from_device_async,
         acc_memcpy_to_device_async, acc_update_device_async, acc_update_device_async_32_h_,
         acc_update_device_async_64_h_, acc_update_device_async_array_h_, acc_update_self_async,
         acc_update_self_async_32_h_, acc_update_self_async_64_h_, acc_update_self_async_array_h_);
UNSERVED("@@OACC_2.5.1", acc_prof_lookup, acc_prof_register, acc_prof_unregister,
         acc_register_library);
UNSERVED("@@OACC_2.6", acc_attach, acc_attach_async, acc_detach, acc_detach_async,
         acc_detach_finalize, acc_detach_finalize_async, acc_get_property, acc_get_property_h_,
         acc_get_property_string, acc_get_property_string_h_);
UNSERVED("@@OACC_2.6.1", acc_copyout_finalize_async_32_h_, acc_copyout_finalize_async_64_h_,
         acc_copyout_finalize_async_array_h_, acc_delete_finalize_async_32_h_,
         acc_delete_finalize_async_64_h_, acc_delete_finalize_async_array_h_, acc_memcpy_device,
         acc_memcpy_device_async);
UNSERVED("@OMP_1.0", omp_destroy_lock, omp_destroy_lock_, omp_destroy_nest_lock,
         omp_destroy_nest_lock_, omp_init_lock, omp_init_lock_, omp_init_nest_lock,
         omp_init_nest_lock_, omp_set_lock, omp_set_lock_, omp_set_nest_lock, omp_set_nest_lock_,
         omp_test_lock, omp_test_lock_, omp_test_nest_lock, omp_test_nest_lock_, omp_unset_lock,
         omp_unset_lock_, omp_unset_nest_lock, omp_unset_nest_lock_);
