/* Modules, libraries and their kernels. */
#include "scheduler.h"

#include <unistd.h>

typedef struct {
    const dbl_definition *kernel;
    void *handle, *owner;
    dbl_kind kind;
    int attributes[CU_FUNC_ATTRIBUTE_MAX];
} function;

typedef EBB_VEC(function *) module;

/* Never freed: work and CUPTI's records borrow the names. */
static EBB_VEC(dbl_definition *) definitions;

static dbl_definition *definition_of(const char *name) {
    EBB_EACH (each, definitions)
        if (!strcmp((*each)->is.name, name))
            return *each;
    dbl_definition *made = EBB_NEW(dbl_definition, 1);
    made->is.name = ebb_format("%s", name);
    EBB_PUSH(definitions, made);
    return made;
}

void dbl_define(const cuda_double_kernel *kernel) {
    dbl_lock();
    dbl_definition *made = definition_of(kernel->name);
    cuda_double_param *params = EBB_NEW(cuda_double_param, kernel->param_count);
    free((void *)made->is.params);
    *made = (dbl_definition){
        {made->is.name, kernel->body, params, kernel->param_count, kernel->duration_ns},
        true,
        0,
        made->is_ready};
    for (size_t i = 0; i < kernel->param_count; i++) {
        params[i] = kernel->params[i];
        made->argument_bytes = EBB_MAX(made->argument_bytes, params[i].offset + params[i].size);
    }
    dbl_unlock();
}

void dbl_hold(const char *name, int (*is_ready)(const void *arguments)) {
    dbl_lock();
    definition_of(name)->is_ready = is_ready;
    dbl_unlock();
}

static CUresult load(dbl_kind kind, void **handle, const void *image) {
    DBL_REQUIRE(handle && image, INVALID_VALUE);
    *handle = dbl_handle_new(kind, EBB_NEW(module, 1));
    return CUDA_SUCCESS;
}

static CUresult unload(dbl_kind kind, void *handle) {
    module *found = dbl_handle_find(kind, handle);
    DBL_REQUIRE(found, INVALID_HANDLE);
    EBB_EACH (each, *found) {
        dbl_handle_drop((*each)->handle);
        free(*each);
    }
    dbl_handle_drop(handle);
    free(found->at);
    free(found);
    return CUDA_SUCCESS;
}

static CUresult get(dbl_kind owner_kind, void *owner, const char *name, dbl_kind kind,
                    void **handle) {
    module *found = dbl_handle_find(owner_kind, owner);
    DBL_REQUIRE(handle && name, INVALID_VALUE);
    DBL_REQUIRE(found, INVALID_HANDLE);
    const dbl_definition *kernel = definition_of(name);
    EBB_EACH (each, *found)
        if ((*each)->kernel == kernel && (*each)->kind == kind) {
            *handle = (*each)->handle;
            return CUDA_SUCCESS;
        }
    function *made = EBB_NEW(function, 1);
    *made = (function){
        kernel,
        dbl_handle_new(kind, made),
        owner,
        kind,
        {[CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = 1024, [CU_FUNC_ATTRIBUTE_NUM_REGS] = 32}};
    EBB_PUSH(*found, made);
    *handle = made->handle;
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuModuleLoadData, 2000, DBL_CONTEXT, (CUmodule * handle, const void *image),
          (handle, image)) {
    return load(DBL_A_MODULE, (void **)handle, image);
}

DBL_ENTRY(cuModuleLoad, 2000, DBL_CONTEXT, (CUmodule * handle, const char *path), (handle, path)) {
    DBL_REQUIRE(!path || !access(path, R_OK), FILE_NOT_FOUND);
    return load(DBL_A_MODULE, (void **)handle, path);
}

DBL_ENTRY(cuModuleUnload, 2000, DBL_CONTEXT, (CUmodule handle), (handle)) {
    return unload(DBL_A_MODULE, handle);
}

DBL_ENTRY(cuModuleGetFunction, 2000, DBL_INIT,
          (CUfunction * handle, CUmodule owner, const char *name), (handle, owner, name)) {
    return get(DBL_A_MODULE, owner, name, DBL_A_FUNCTION, (void **)handle);
}

DBL_ENTRY(cuLibraryLoadData, 12000, DBL_INIT,
          (CUlibrary * handle, const void *image, CUjit_option *jit, void **jit_values,
           unsigned jit_count, CUlibraryOption *options, void **values, unsigned count),
          (handle, image, jit, jit_values, jit_count, options, values, count)) {
    DBL_REQUIRE((!jit_count || (jit && jit_values)) && (!count || (options && values)),
                INVALID_VALUE);
    return load(DBL_A_LIBRARY, (void **)handle, image);
}

DBL_ENTRY(cuLibraryUnload, 12000, DBL_INIT, (CUlibrary handle), (handle)) {
    return unload(DBL_A_LIBRARY, handle);
}

DBL_ENTRY(cuLibraryGetKernel, 12000, DBL_INIT,
          (CUkernel * handle, CUlibrary owner, const char *name), (handle, owner, name)) {
    return get(DBL_A_LIBRARY, owner, name, DBL_A_KERNEL, (void **)handle);
}

DBL_ENTRY(cuKernelGetFunction, 12000, DBL_CONTEXT, (CUfunction * handle, CUkernel kernel),
          (handle, kernel)) {
    const function *found = dbl_handle_find(DBL_A_KERNEL, kernel);
    DBL_REQUIRE(found, INVALID_HANDLE);
    return get(DBL_A_LIBRARY, found->owner, found->kernel->is.name, DBL_A_FUNCTION,
               (void **)handle);
}

static CUresult get_param(const function *found, size_t index, size_t *offset, size_t *size) {
    DBL_REQUIRE(found, INVALID_HANDLE);
    DBL_REQUIRE(found->kernel->defined, NOT_SUPPORTED);
    DBL_REQUIRE(offset && index < found->kernel->is.param_count, INVALID_VALUE);
    *offset = found->kernel->is.params[index].offset;
    if (size)
        *size = found->kernel->is.params[index].size;
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuFuncGetParamInfo, 12040, DBL_INIT,
          (CUfunction handle, size_t index, size_t *offset, size_t *size),
          (handle, index, offset, size)) {
    return get_param(dbl_handle_find(DBL_A_FUNCTION, handle), index, offset, size);
}

DBL_ENTRY(cuKernelGetParamInfo, 12040, DBL_INIT,
          (CUkernel handle, size_t index, size_t *offset, size_t *size),
          (handle, index, offset, size)) {
    return get_param(dbl_handle_find(DBL_A_KERNEL, handle), index, offset, size);
}

static CUresult get_name(const function *found, const char **name) {
    DBL_REQUIRE(found, INVALID_HANDLE);
    DBL_REQUIRE(name, INVALID_VALUE);
    *name = found->kernel->is.name;
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuFuncGetName, 12030, DBL_INIT, (const char **name, CUfunction handle), (name, handle)) {
    return get_name(dbl_handle_find(DBL_A_FUNCTION, handle), name);
}

DBL_ENTRY(cuKernelGetName, 12030, DBL_INIT, (const char **name, CUkernel handle), (name, handle)) {
    return get_name(dbl_handle_find(DBL_A_KERNEL, handle), name);
}

const dbl_definition *dbl_find_kernel(CUfunction handle) {
    const function *found = dbl_handle_find(DBL_A_FUNCTION, handle);
    found = found ? found : dbl_handle_find(DBL_A_KERNEL, handle);
    return found ? found->kernel : NULL;
}

/* Attributes are stored but have no effect. */
static CUresult find_attribute(CUfunction handle, CUfunction_attribute attribute, int **value) {
    function *found = dbl_handle_find(DBL_A_FUNCTION, handle);
    DBL_REQUIRE(found, INVALID_HANDLE);
    DBL_REQUIRE(attribute < CU_FUNC_ATTRIBUTE_MAX, INVALID_VALUE);
    *value = &found->attributes[attribute];
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuFuncGetAttribute, 2020, DBL_INIT,
          (int *value, CUfunction_attribute attribute, CUfunction handle),
          (value, attribute, handle)) {
    int *kept;
    DBL_REQUIRE(value, INVALID_VALUE);
    DBL_TRY(find_attribute(handle, attribute, &kept));
    *value = *kept;
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuFuncSetAttribute, 9000, DBL_INIT,
          (CUfunction handle, CUfunction_attribute attribute, int value),
          (handle, attribute, value)) {
    int *kept;
    DBL_TRY(find_attribute(handle, attribute, &kept));
    *kept = value;
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuFuncSetCacheConfig, 3000, DBL_INIT, (CUfunction handle, CUfunc_cache config),
          (handle, config)) {
    DBL_REQUIRE(dbl_handle_find(DBL_A_FUNCTION, handle), INVALID_HANDLE);
    return config <= CU_FUNC_CACHE_PREFER_EQUAL ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
