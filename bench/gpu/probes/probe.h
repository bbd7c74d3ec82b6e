/* Probes of behaviour that only a real driver can show. Each is a process of its own, without
 * ebbtide, and prints rows of status, item, figure and target, separated by tabs. */
#ifndef PROBE_H
#define PROBE_H

#include <cuda.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define MIB ((size_t)1 << 20)
#define PRINTF(n) __attribute__((format(printf, n, (n) + 1)))

/* The status of a probe that needs a function or a feature which is not there. */
enum { EXIT_LACKING = 3 };

extern bool tiny; /* small sizes and counts, for a double */
extern CUdevice device;
extern size_t granule_bytes;

/* A figure with a target, and one without. */
PRINTF(4) void judge(bool met, const char *item, const char *target, const char *figure, ...);
PRINTF(2) void note(const char *item, const char *figure, ...);
PRINTF(2) _Noreturn void quit(int status, const char *message, ...);

/* Both quit if it is not there. */
void *open_library(const char *soname);
void *find_symbol(const char *soname, const char *name);

/* The newest CUDA that both the driver and the headers know. */
int cuda_version(void);

/* The soname of one of CUDA's libraries, such as "cupti": the newest that is there and suits the
 * driver. It lasts until the next call. */
const char *toolkit_library(const char *name);

/* The first form, since the second came with CUDA 12.8. */
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *ms, CUevent start, CUevent end);

/* The headers turn a plain name into its current version, so it is expanded before it is quoted. */
#define QUOTE(name) #name
#define FUNCTION(soname, name)                                                                     \
    ({                                                                                             \
        static __typeof__(name) *found;                                                            \
        found ? found : (found = (__typeof__(name) *)find_symbol(soname, QUOTE(name)));            \
    })
#define TRY(name, ...) FUNCTION("libcuda.so.1", name)(__VA_ARGS__)
#define CU(name, ...) require(TRY(name, __VA_ARGS__), #name)
void require(CUresult result, const char *name);
const char *code_name(CUresult result);

double now_us(void);
double median(double *values, size_t count); /* sorts them */
int attribute(CUdevice_attribute which);
CUstream new_stream(void);
CUevent new_event(void);

CUresult create_pages(CUmemLocationType where, size_t size_bytes,
                      CUmemGenericAllocationHandle *handle);
CUmemGenericAllocationHandle device_pages(size_t size_bytes);
CUdeviceptr reserve(size_t size_bytes);
CUresult grant(CUdeviceptr address, size_t size_bytes);
CUdeviceptr map_anywhere(CUmemGenericAllocationHandle handle, size_t size_bytes);

/* kernels.c. Word i of a pattern is its seed + i. */
extern const char PLAIN_PTX[], DEPENDENT_PTX[];
typedef struct {
    CUfunction fill, check, bump;
    CUdeviceptr errors; /* counts the words that `check` found wrong */
    bool dependent;     /* each launch may start before the last has ended */
} kernels;
kernels load_kernels(bool dependent);
void fill(const kernels *k, CUstream stream, CUdeviceptr at, size_t size_bytes, uint32_t seed);
/* Reads the pattern at least once, and again until the time is up. */
void check(const kernels *k, CUstream stream, CUdeviceptr at, size_t size_bytes, uint32_t seed,
           uint64_t duration_ns);
/* Adds 1 to a word, atomically, from each of BUMPS threads. */
enum { BUMPS = 64 * 256 };
void bump(const kernels *k, CUstream stream, CUdeviceptr word);
/* Waits for the device, then reads and clears the count. */
uint32_t wrong_words(const kernels *k);

/* On the driver double, gives the kernels bodies in C. */
void define_double_kernels(void);

void probe_resolve(void);
void probe_correlation(void);
void probe_correlation_runtime(void);
void probe_pause(void);
void probe_layouts(void);
void probe_kernel_as_function(void);
void probe_function_as_kernel(void);
void probe_tma(void);
void probe_vmm_rules(void);
void probe_vmm_times(void);
void probe_alias_limit(void);
void probe_remap(void);
void probe_host(void);
void probe_host_numa(void);
void probe_aliases(void);
void probe_aliases_dependent(void);
void probe_copies(void);

#endif
