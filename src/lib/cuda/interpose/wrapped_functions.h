/* Every driver function that we wrap, as HOOK(name, handler, stream argument, other fields of its
 * ebb_hook). The includer defines HOOK; there is no guard. Names are the driver's symbols, so
 * cuda.h must not turn them into their current versions. */
#undef cuDevicePrimaryCtxReset
#undef cuGetProcAddress
#undef cuGraphAddKernelNode
#undef cuGraphAddNode
#undef cuGraphExecKernelNodeSetParams
#undef cuGraphKernelNodeSetParams
#undef cuMemHostRegister
#undef cuMemcpy3DBatchAsync
#undef cuMemcpyBatchAsync
#undef cuStreamBatchMemOp
#undef cuStreamBeginCapture
#undef cuStreamWaitValue32
#undef cuStreamWaitValue64
#undef cuStreamWriteValue32
#undef cuStreamWriteValue64

#define ARG(number) (1U << (number))
#define NO_STREAM EBB_NO_STREAM

/* Also wraps the variant in which a NULL stream is the per-thread stream. */
#define ASYNC(name, ...)                                                                           \
    HOOK(name, __VA_ARGS__, .per_thread = false) HOOK(name##_ptsz, __VA_ARGS__, .per_thread = true)
#define SYNC(name, handler, ...)                                                                   \
    HOOK(name, handler, NO_STREAM, __VA_ARGS__)                                                    \
    HOOK(name##_ptds, handler, NO_STREAM, __VA_ARGS__, .per_thread = true)
#define COPY(name, async_name, handler, operands)                                                  \
    SYNC(name, handler, operands) ASYNC(async_name, handler, 3, operands)
#define PLAIN(name, handler) HOOK(name, handler, NO_STREAM, .per_thread = false)

#define BOTH .addresses = (ARG(0) | ARG(1))
#define ONE(number) .addresses = ARG(number)
#define STRUCT(type) .arrays = ARG(0), .item_bytes = sizeof(type)
#define ARRAY(number, type, counted_by)                                                            \
    .arrays = ARG(number), .item_bytes = sizeof(type), .count = 1 + (counted_by)
#define PAIRS .arrays = (ARG(0) | ARG(1)), .item_bytes = sizeof(CUdeviceptr), .count = 1 + 3
#define OPERATIONS ARRAY(2, CUstreamBatchMemOpParams, 1), .narrow_count = true

// clang-format off
PLAIN(cuGetProcAddress, get_proc_address)
PLAIN(cuGetProcAddress_v2, get_proc_address)
PLAIN(cuMemHostRegister, host_register)
PLAIN(cuMemHostRegister_v2, host_register)
PLAIN(cuMemHostUnregister, host_unregister)
PLAIN(cuInit, init)

ASYNC(cuLaunchKernel, launch, 8)
ASYNC(cuLaunchKernelEx, launch_ex, NO_STREAM)
ASYNC(cuLaunchCooperativeKernel, launch_cooperative, 8)
ASYNC(cuGraphLaunch, launch_graph, 1)
PLAIN(cuLaunch, unknown)
PLAIN(cuLaunchGrid, unknown)
PLAIN(cuLaunchGridAsync, unknown)
PLAIN(cuLaunchCooperativeKernelMultiDevice, unknown)

COPY(cuMemcpy, cuMemcpyAsync, copy, BOTH)
COPY(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, device_copy, BOTH)
COPY(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, upload, ONE(0))
SYNC(cuMemcpyPeer, transfer, .addresses = ARG(0) | ARG(2))
SYNC(cuMemcpyDtoH_v2, download, ONE(1))
SYNC(cuMemcpyDtoA_v2, download, ONE(2))
SYNC(cuMemcpyAtoD_v2, transfer, ONE(0))
SYNC(cuMemcpy2D_v2, copy_2d, STRUCT(CUDA_MEMCPY2D))
SYNC(cuMemcpy2DUnaligned_v2, copy_2d, STRUCT(CUDA_MEMCPY2D))
SYNC(cuMemcpy3D_v2, copy_3d, STRUCT(CUDA_MEMCPY3D))
SYNC(cuMemcpy3DPeer, copy_3d, STRUCT(CUDA_MEMCPY3D_PEER))
ASYNC(cuMemcpyPeerAsync, transfer, 5, .addresses = ARG(0) | ARG(2))
ASYNC(cuMemcpyDtoHAsync_v2, download, 3, ONE(1))
ASYNC(cuMemcpy2DAsync_v2, copy_2d, 1, STRUCT(CUDA_MEMCPY2D))
ASYNC(cuMemcpy3DAsync_v2, copy_3d, 1, STRUCT(CUDA_MEMCPY3D))
ASYNC(cuMemcpy3DPeerAsync, copy_3d, 1, STRUCT(CUDA_MEMCPY3D_PEER))
ASYNC(cuMemcpyBatchAsync, copy_batch, 8, PAIRS)
ASYNC(cuMemcpyBatchAsync_v2, copy_batch, 7, PAIRS)
ASYNC(cuMemcpy3DBatchAsync, copy_3d_batch, 4, ARRAY(1, CUDA_MEMCPY3D_BATCH_OP, 0))
ASYNC(cuMemcpy3DBatchAsync_v2, copy_3d_batch, 3, ARRAY(1, CUDA_MEMCPY3D_BATCH_OP, 0))
ASYNC(cuMemBatchDecompressAsync, transfer, 4, ARRAY(0, CUmemDecompressParams, 1))

SYNC(cuMemsetD8_v2, transfer, ONE(0))
SYNC(cuMemsetD16_v2, transfer, ONE(0))
SYNC(cuMemsetD32_v2, transfer, ONE(0))
SYNC(cuMemsetD2D8_v2, transfer, ONE(0))
SYNC(cuMemsetD2D16_v2, transfer, ONE(0))
SYNC(cuMemsetD2D32_v2, transfer, ONE(0))
ASYNC(cuMemsetD8Async, transfer, 3, ONE(0))
ASYNC(cuMemsetD16Async, transfer, 3, ONE(0))
ASYNC(cuMemsetD32Async, transfer, 3, ONE(0))
ASYNC(cuMemsetD2D8Async, transfer, 5, ONE(0))
ASYNC(cuMemsetD2D16Async, transfer, 5, ONE(0))
ASYNC(cuMemsetD2D32Async, transfer, 5, ONE(0))
ASYNC(cuStreamWriteValue32, transfer, 0, ONE(1))
ASYNC(cuStreamWriteValue64, transfer, 0, ONE(1))
ASYNC(cuStreamWaitValue32, wait_value, 0, ONE(1))
ASYNC(cuStreamWaitValue64, wait_value, 0, ONE(1))
ASYNC(cuStreamWriteValue32_v2, transfer, 0, ONE(1))
ASYNC(cuStreamWriteValue64_v2, transfer, 0, ONE(1))
ASYNC(cuStreamWaitValue32_v2, wait_value, 0, ONE(1))
ASYNC(cuStreamWaitValue64_v2, wait_value, 0, ONE(1))
ASYNC(cuStreamBatchMemOp, wait_value, 0, OPERATIONS)
ASYNC(cuStreamBatchMemOp_v2, wait_value, 0, OPERATIONS)

ASYNC(cuEventRecord, event_record, 1)
ASYNC(cuEventRecordWithFlags, event_record, 1)
ASYNC(cuStreamWaitEvent, event_wait, 0)
ASYNC(cuLaunchHostFunc, host_dep, 0)
ASYNC(cuStreamAddCallback, host_dep, 0)
ASYNC(cuWaitExternalSemaphoresAsync, host_dep, 3)

PLAIN(cuMemAlloc_v2, alloc)
ASYNC(cuMemAllocAsync, alloc, 2)
PLAIN(cuMemAllocPitch_v2, alloc_pitch)
PLAIN(cuMemAllocManaged, alloc_other)
ASYNC(cuMemAllocFromPoolAsync, alloc_other, 3)
PLAIN(cuMemHostAlloc, alloc_pinned)
PLAIN(cuMemAllocHost_v2, alloc_pinned)
PLAIN(cuMemFree_v2, free)
ASYNC(cuMemFreeAsync, free, 1)
PLAIN(cuMemCreate, handle_create)
PLAIN(cuMemRelease, handle_release)
PLAIN(cuMemGetAddressRange_v2, address_range)
PLAIN(cuPointerGetAttribute, pointer_attribute)
PLAIN(cuPointerGetAttributes, pointer_attributes)
PLAIN(cuCtxEnablePeerAccess, peer)
PLAIN(cuMemPoolSetAccess, pool_access)

PLAIN(cuIpcGetMemHandle, export)
PLAIN(cuMemRetainAllocationHandle, export)
PLAIN(cuMemGetHandleForAddressRange, export)
HOOK(cuTensorMapEncodeTiled, tensor_map, NO_STREAM, ONE(3))
HOOK(cuTensorMapEncodeIm2col, tensor_map, NO_STREAM, ONE(3))
HOOK(cuTensorMapEncodeIm2colWide, tensor_map, NO_STREAM, ONE(3))
HOOK(cuTensorMapReplaceAddress, tensor_map, NO_STREAM, ONE(1))
PLAIN(cuTexObjectCreate, texture_object)
PLAIN(cuTexRefSetAddress_v2, texture_reference)
PLAIN(cuTexRefSetAddress2D_v2, texture_reference)
PLAIN(cuTexRefSetAddress2D_v3, texture_reference)

ASYNC(cuStreamBeginCapture, capture_begin, 0)
ASYNC(cuStreamBeginCapture_v2, capture_begin, 0)
ASYNC(cuStreamBeginCaptureToGraph, capture_begin, 0)
ASYNC(cuStreamEndCapture, capture_end, 0)
PLAIN(cuGraphAddNode, graph_node)
PLAIN(cuGraphAddNode_v2, graph_node)
PLAIN(cuGraphAddKernelNode, graph_node)
PLAIN(cuGraphAddKernelNode_v2, graph_node)
PLAIN(cuGraphAddMemcpyNode, graph_node)
PLAIN(cuGraphAddMemsetNode, graph_node)
PLAIN(cuGraphAddBatchMemOpNode, graph_node)
PLAIN(cuGraphNodeSetParams, graph_node)
PLAIN(cuGraphKernelNodeSetParams, graph_node)
PLAIN(cuGraphKernelNodeSetParams_v2, graph_node)
PLAIN(cuGraphMemcpyNodeSetParams, graph_node)
PLAIN(cuGraphMemsetNodeSetParams, graph_node)
PLAIN(cuGraphBatchMemOpNodeSetParams, graph_node)
PLAIN(cuGraphExecNodeSetParams, graph_node)
PLAIN(cuGraphExecKernelNodeSetParams, graph_node)
PLAIN(cuGraphExecKernelNodeSetParams_v2, graph_node)
PLAIN(cuGraphExecMemcpyNodeSetParams, graph_node)
PLAIN(cuGraphExecMemsetNodeSetParams, graph_node)
PLAIN(cuGraphExecBatchMemOpNodeSetParams, graph_node)

HOOK(cuStreamDestroy_v2, stream_destroy, 0, .per_thread = false)
PLAIN(cuModuleUnload, unload)
PLAIN(cuLibraryUnload, unload)
PLAIN(cuCtxDestroy_v2, context_destroy)
PLAIN(cuDevicePrimaryCtxReset, device_reset)
PLAIN(cuDevicePrimaryCtxReset_v2, device_reset)
// clang-format on
