// Asks the dispatcher for the results of one call. Keeping them takes time, and only the callback
// that sees the call's arguments can tell whether they are needed.
#ifndef EBBTIDE_TORCH_OPERATOR_RESULTS_H
#define EBBTIDE_TORCH_OPERATOR_RESULTS_H

#include "private_member.h"

#include <ATen/record_function.h>

namespace ebbtide {

struct RecordCallbacks {
    friend auto member_of(RecordCallbacks);
};
template struct PrivateMember<RecordCallbacks, &at::RecordFunction::step_callbacks_>;

// Call as the operator begins.
inline void keep_results(const at::RecordFunction &record) {
    (const_cast<at::RecordFunction &>(record).*member_of(RecordCallbacks{})).needs_outputs_ = true;
}

} // namespace ebbtide

#endif
