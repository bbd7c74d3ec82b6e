// c10d's collectives on CPU tensors. They go on after their operator has returned, on threads of
// the backend's, whose system calls read and write the tensors. So the tensors are lent until then.
#ifndef EBBTIDE_TORCH_CPU_COLLECTIVES_H
#define EBBTIDE_TORCH_CPU_COLLECTIVES_H

#include "operator_arguments.h"

#include <pthread.h>
#include <sys/prctl.h>

#include <atomic>
#include <chrono>
#include <cstring>
#include <list>
#include <mutex>
#include <thread>

// Its header would treble the time to compile, and a torch without distributed training lacks it.
namespace c10d {
class Work {
  public:
    __attribute__((weak, visibility("default"))) bool isCompleted();
};
} // namespace c10d

namespace ebbtide {

class Collectives {
    using Clock = std::chrono::steady_clock;
    static constexpr std::chrono::milliseconds LONGEST_WAIT{100};
    static constexpr int MOST_VAIN_WAITS = 3;

    // Holding the work means that its tensors are freed by the program's threads, at the same place
    // in every step, and not by whichever thread lets go of it last.
    struct Flight {
        std::vector<Span> buffers;
        c10::intrusive_ptr<torch::CustomClassHolder> work; // null if it is not known
        bool landed = false;
    };

    static inline thread_local const at::RecordFunction *open = nullptr;
    static inline thread_local std::vector<Span> open_buffers;
    static inline std::atomic<bool> any_flights{false}, forked{false};

    std::mutex mutex;
    std::list<Flight> flights;
    int vain_waits = 0; // in a row

    static void take_back(std::vector<Span> &buffers) {
        for (const Span &buffer : buffers)
            ebb_take_back(buffer.address, buffer.size_bytes);
        buffers.clear();
    }

    // The backend's thread, which has two references, wakes the program just before it lets go.
    void wait_for_backend(const Flight &flight) {
        const auto held = [&] { return flight.work.use_count() > 2; };
        if (vain_waits >= MOST_VAIN_WAITS)
            return;
        for (const auto end = Clock::now() + LONGEST_WAIT; held() && Clock::now() < end;)
            std::this_thread::sleep_for(std::chrono::microseconds(20));
        vain_waits = held() ? vain_waits + 1 : 0;
    }

    void check(Flight &flight) {
        if (!flight.landed && reinterpret_cast<c10d::Work *>(flight.work.get())->isCompleted()) {
            flight.landed = true;
            wait_for_backend(flight);
            take_back(flight.buffers);
        }
    }

    void settle_now() {
        std::list<Flight> over; // destroyed outside the lock, since that frees tensors
        const std::lock_guard lock(mutex);
        for (auto next = flights.begin(); next != flights.end();) {
            const auto flight = next++;
            check(*flight);
            if (flight->work.use_count() > 1)
                continue;
            take_back(flight->buffers);
            over.splice(over.end(), flights, flight);
        }
        any_flights = !flights.empty();
    }

    void take_off(c10::ArrayRef<c10::IValue> outputs) {
        Flight flight{std::exchange(open_buffers, {})};
        for (const c10::IValue &output : outputs) {
            if (output.isCustomClass() && output.toObjectRef().getSlot(0).isCapsule())
                flight.work = output.toObjectRef().getSlot(0).toCapsule();
        }
        if (!flight.work || flight.buffers.empty()) // it has ended, or it failed to begin
            return take_back(flight.buffers);
        const std::lock_guard lock(mutex);
        flights.push_back(std::move(flight));
        any_flights = true;
    }

  public:
    static Collectives &all() {
        static auto *const only = [] { // works outlive static destructors
            pthread_atfork(nullptr, nullptr, [] { forked = true; });
            return new Collectives;
        }();
        return *only;
    }

    // What the backend allocates for itself dies at a different moment every time, so no plan could
    // place it; and it is in flight too.
    static bool is_backend_at_work() {
        return open || is_backend_thread();
    }

    static bool is_backend_thread() {
        thread_local const bool answer = [] {
            char name[16] = "";
            prctl(PR_GET_NAME, name);
            return std::strncmp(name, "pt_gloo", 7) == 0 || std::strncmp(name, "gloo_", 5) == 0;
        }();
        return answer;
    }

    // Between the program's operators.
    static void settle() {
        if (any_flights && !forked)
            all().settle_now();
    }

    // Of one of c10d's operators, inside its op.
    static void begin(const at::RecordFunction &record, const Operator &op) {
        if (open || forked)
            return;
        Operands operands;
        operands.spans = &open_buffers;
        operands.add_inputs(record, op);
        for (const Span &buffer : open_buffers)
            ebb_lend(buffer.address, buffer.size_bytes);
        open = &record;
    }

    static void end(const at::RecordFunction &record) {
        if (open != &record)
            return;
        open = nullptr;
        all().take_off(record.outputs());
    }
};

} // namespace ebbtide

#endif
