// Where the kernel that an operator would run was registered. torch 2.8 tells that only in a dump
// of the operator's whole table, which is too slow for every call.
#ifndef EBBTIDE_TORCH_KERNEL_ORIGIN_H
#define EBBTIDE_TORCH_KERNEL_ORIGIN_H

#include "private_member.h"

#include <ATen/core/dispatch/Dispatcher.h>

namespace ebbtide {

#ifdef LACKS_getComputedKernelForDispatchKey
struct Definition {
    friend auto member_of(Definition);
};
struct FindKernel {
    friend auto member_of(FindKernel);
};
template struct PrivateMember<Definition, &c10::OperatorHandle::operatorDef_>;
template struct PrivateMember<FindKernel,
                              &c10::impl::OperatorEntry::computeDispatchTableEntryWithDebug>;
#endif

// Such as "registered at FILE:LINE". The operator must have a kernel for the key.
inline std::string kernel_origin(const c10::OperatorHandle &handle, c10::DispatchKey key) {
#ifdef LACKS_getComputedKernelForDispatchKey
    const c10::impl::OperatorEntry &entry = (handle.*member_of(Definition{}))->op;
    return (entry.*member_of(FindKernel{}))(c10::Dispatcher::singleton(), key).first.debug;
#else
    return handle.getComputedKernelForDispatchKey(key).debug();
#endif
}

} // namespace ebbtide

#endif
