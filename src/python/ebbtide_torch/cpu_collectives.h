// Pins the CPU tensors of torch.distributed's collectives until they complete. A collective
// continues after its operator has returned, on the backend's threads, whose system calls read and
// write the tensors.
#ifndef EBBTIDE_TORCH_CPU_COLLECTIVES_H
#define EBBTIDE_TORCH_CPU_COLLECTIVES_H

#include "gloo_threads.h"
#include "operator_arguments.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <list>
#include <mutex>
#include <thread>

// Declared here, since its header would triple the compile time and a torch without distributed
// training lacks it.
namespace c10d {
class Work {
  public:
    __attribute__((weak, visibility("default"))) bool isCompleted();
};
} // namespace c10d

namespace ebbtide {

class CpuCollectives {
    using Clock = std::chrono::steady_clock;
    static constexpr std::chrono::milliseconds TIMEOUT{100};
    static constexpr int MAX_TIMEOUTS = 3;

    // Holding the work means that its tensors are freed by the program's threads, at the same place
    // in every step, and not by whichever thread drops the last reference.
    struct Pending {
        std::vector<Span> buffers;
        c10::intrusive_ptr<torch::CustomClassHolder> work; // null if it is not known
        bool completed = false;
    };

    static inline thread_local const at::RecordFunction *open = nullptr;
    static inline thread_local std::vector<Span> open_buffers;
    static inline std::atomic<bool> any_pending{false}, forked{false};

    std::mutex mutex;
    std::list<Pending> pending;
    int timeouts = 0; // in a row

    static void unpin(std::vector<Span> &buffers) {
        for (const Span &buffer : buffers)
            ebb_take_back(buffer.address, buffer.size_bytes);
        buffers.clear();
    }

    // The backend's thread, which has two references, wakes the program just before it drops them.
    void wait_for_backend(const Pending &collective) {
        const auto held = [&] { return collective.work.use_count() > 2; };
        if (timeouts >= MAX_TIMEOUTS)
            return;
        for (const auto end = Clock::now() + TIMEOUT; held() && Clock::now() < end;)
            std::this_thread::sleep_for(std::chrono::microseconds(20));
        timeouts = held() ? timeouts + 1 : 0;
    }

    void unpin_if_completed(Pending &collective) {
        if (!collective.completed &&
            reinterpret_cast<c10d::Work *>(collective.work.get())->isCompleted()) {
            collective.completed = true;
            wait_for_backend(collective);
            unpin(collective.buffers);
        }
    }

    void release_completed_now() {
        std::list<Pending> finished; // destroyed outside the lock, since that frees tensors
        const std::lock_guard lock(mutex);
        for (auto next = pending.begin(); next != pending.end();) {
            const auto collective = next++;
            unpin_if_completed(*collective);
            if (collective->work.use_count() > 1)
                continue;
            unpin(collective->buffers);
            finished.splice(finished.end(), pending, collective);
        }
        any_pending = !pending.empty();
    }

    void add_pending(c10::ArrayRef<c10::IValue> outputs) {
        Pending collective{std::exchange(open_buffers, {})};
        for (const c10::IValue &output : outputs) {
            if (output.isCustomClass() && output.toObjectRef().getSlot(0).isCapsule())
                collective.work = output.toObjectRef().getSlot(0).toCapsule();
        }
        if (!collective.work || collective.buffers.empty()) // it has ended, or it failed to begin
            return unpin(collective.buffers);
        const std::lock_guard lock(mutex);
        pending.push_back(std::move(collective));
        any_pending = true;
    }

  public:
    static CpuCollectives &all() {
        static auto *const instance = [] { // Work objects outlive static destructors
            pthread_atfork(nullptr, nullptr, [] { forked = true; });
            return new CpuCollectives;
        }();
        return *instance;
    }

    // What the backend allocates for itself is freed at a different moment every time, so no plan
    // could place it. It is also in use by system calls.
    static bool is_backend_running() {
        return open || is_backend_thread();
    }

    static bool is_backend_thread() {
        return is_gloo_thread();
    }

    // Called between the program's operators.
    static void release_completed() {
        if (any_pending && !forked)
            all().release_completed_now();
    }

    // Called as a c10d operator begins, inside its op.
    static void begin(const at::RecordFunction &record) {
        if (open || forked)
            return;
        Operands operands;
        operands.spans = &open_buffers;
        operands.add_all(record.inputs(), 0);
        for (const Span &buffer : open_buffers)
            ebb_lend(buffer.address, buffer.size_bytes);
        open = &record;
    }

    static void end(const at::RecordFunction &record) {
        if (open != &record)
            return;
        open = nullptr;
        all().add_pending(record.outputs());
    }
};

} // namespace ebbtide

#endif
