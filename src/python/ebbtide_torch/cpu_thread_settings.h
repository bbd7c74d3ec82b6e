// The settings of a thread and of its OpenMP workers that can change the bits of an operator's
// results on the CPU: the number of workers, and whether each flushes denormal numbers to zero.
#ifndef EBBTIDE_TORCH_CPU_THREAD_SETTINGS_H
#define EBBTIDE_TORCH_CPU_THREAD_SETTINGS_H

#include <c10/macros/Export.h>
#include <c10/util/SmallVector.h>

#include <atomic>
#include <cstdint>

// Declared here, since its header is slow to compile.
namespace at {
C10_IMPORT int get_num_threads();
C10_IMPORT void set_num_threads(int count);
} // namespace at

// torch.set_num_threads changes the whole process for good, and these change one thread. Not every
// torch has OpenMP or MKL.
extern "C" {
#define EBB_WEAK __attribute__((weak, visibility("default")))
EBB_WEAK void omp_set_num_threads(int count);
EBB_WEAK int omp_get_thread_num();
EBB_WEAK void GOMP_parallel(void (*work)(void *), void *data, unsigned count, unsigned flags);
EBB_WEAK int MKL_Get_Max_Threads();
EBB_WEAK int MKL_Set_Num_Threads_Local(int count);
#undef EBB_WEAK
}

namespace ebbtide {

// A thread's rounding and flushing of floating-point numbers. 0 is the default.
struct FloatMode {
#if defined(__x86_64__)
    static constexpr unsigned MASK = 0xe040;
    static unsigned get() {
        return __builtin_ia32_stmxcsr() & MASK;
    }
    static void set(unsigned mode) {
        __builtin_ia32_ldmxcsr((__builtin_ia32_stmxcsr() & ~MASK) | mode);
    }
#else
    static unsigned get() {
        uint64_t mode = 0;
        asm volatile("mrs %0, fpcr" : "=r"(mode));
        return static_cast<unsigned>(mode);
    }
    static void set(unsigned mode) {
        asm volatile("msr fpcr, %0" : : "r"(uint64_t{mode}));
    }
#endif
};

class CpuThreadSettings {
    friend class CpuThreadSettingsGuard;
    using Modes = c10::SmallVector<unsigned, 1>;

    // A worker keeps the mode that its thread had on starting it. Asking is slow, so the workers
    // are taken to have the default until some thread is seen with another.
    static inline std::atomic<bool> modes_vary{false};

    int count = 0, mkl_count = 0;
    Modes modes; // by worker, the thread itself first; empty if all have the default

    // Calls `visit` on the thread and on each of its workers, with that one's entry.
    static void on_workers(Modes &entries, void (*visit)(unsigned &mode)) {
        struct Job {
            Modes &entries;
            void (*visit)(unsigned &);
        } job{entries, visit};
        const auto work = [](void *data) {
            const Job &job = *static_cast<Job *>(data);
            job.visit(job.entries[omp_get_thread_num()]);
        };
        if (GOMP_parallel)
            GOMP_parallel(work, &job, entries.size(), 0);
        else
            visit(entries[0]);
    }

  public:
    // Call before every operator that might start workers.
    static void watch() {
        if (FloatMode::get())
            modes_vary.store(true, std::memory_order_relaxed);
    }

    static CpuThreadSettings current() {
        CpuThreadSettings settings;
        settings.count = at::get_num_threads();
        settings.mkl_count = MKL_Get_Max_Threads ? MKL_Get_Max_Threads() : 0;
        if (modes_vary) {
            settings.modes.resize(settings.count);
            on_workers(settings.modes, [](unsigned &mode) { mode = FloatMode::get(); });
        }
        return settings;
    }
};

class CpuThreadSettingsGuard {
    const int count, count_before = at::get_num_threads();
    int mkl_count_before = -1; // if it was changed
    CpuThreadSettings::Modes modes;

    void swap_modes() {
        if (modes.empty())
            return;
        CpuThreadSettings::on_workers(modes, [](unsigned &mode) {
            const unsigned before = FloatMode::get();
            FloatMode::set(mode);
            mode = before;
        });
    }

    static void set_count(int count) {
        if (omp_set_num_threads)
            omp_set_num_threads(count);
        else
            at::set_num_threads(count);
    }

  public:
    explicit CpuThreadSettingsGuard(const CpuThreadSettings &wanted)
        : count(wanted.count), modes(wanted.modes) {
        if (count != count_before)
            set_count(count);
        if (wanted.mkl_count && MKL_Get_Max_Threads() != wanted.mkl_count)
            mkl_count_before = MKL_Set_Num_Threads_Local(wanted.mkl_count);
        CpuThreadSettings::watch();
        if (CpuThreadSettings::modes_vary)
            modes.resize(count);
        swap_modes();
    }

    ~CpuThreadSettingsGuard() {
        swap_modes();
        if (mkl_count_before >= 0)
            MKL_Set_Num_Threads_Local(mkl_count_before);
        if (count != count_before)
            set_count(count_before);
    }
};

} // namespace ebbtide

#endif
