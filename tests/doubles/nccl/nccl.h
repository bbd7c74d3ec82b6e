/* A double of NCCL on the driver double, for one rank whose peers hold the same bytes as it does:
 * a reduction gives what was put in, and what is sent comes back.
 *
 * As in NCCL, a kernel's arguments do not name its buffers, and within a group nothing is launched
 * before the end. The driver double then runs it as late as is legal.
 *
 * torch's kernels write nothing on the doubles, so reading their results would break the driver
 * double's window rule. NCCL_DOUBLE_UNWRITTEN_FLOATS has a kernel count as writing such inputs. */
#ifndef NCCL_DOUBLE_H
#define NCCL_DOUBLE_H

#include <cuda.h>
#include <stddef.h>

#pragma GCC visibility push(default)

enum { NCCL_BYTE = 1, NCCL_MAX = 2, NCCL_INVALID_USAGE = 5 };

typedef struct nccl_comm nccl_comm;
typedef struct {
    char bytes[128];
} nccl_id;

int ncclGetVersion(int *version);
int ncclGetUniqueId(nccl_id *id);
int ncclCommInitRank(nccl_comm **comm, int count, nccl_id id, int rank);
int ncclCommInitRankConfig(nccl_comm **comm, int count, nccl_id id, int rank, void *config);
int ncclCommInitAll(nccl_comm **comms, int count, const int *devices);
int ncclCommGetAsyncError(nccl_comm *comm, int *error);
int ncclCommFinalize(nccl_comm *comm);
int ncclCommDestroy(nccl_comm *comm);
int ncclCommAbort(nccl_comm *comm);

/* The handle is the buffer. */
int ncclCommRegister(nccl_comm *comm, CUdeviceptr buffer, size_t size, void **handle);
int ncclCommWindowRegister(nccl_comm *comm, CUdeviceptr buffer, size_t size, void **window,
                           int flags);

int ncclGroupStart(void);
int ncclGroupEnd(void);

int ncclAllReduce(CUdeviceptr from, CUdeviceptr to, size_t count, int type, int op, nccl_comm *comm,
                  CUstream stream);
int ncclReduce(CUdeviceptr from, CUdeviceptr to, size_t count, int type, int op, int root,
               nccl_comm *comm, CUstream stream);
int ncclReduceScatter(CUdeviceptr from, CUdeviceptr to, size_t count, int type, int op,
                      nccl_comm *comm, CUstream stream);
int ncclAllGather(CUdeviceptr from, CUdeviceptr to, size_t count, int type, nccl_comm *comm,
                  CUstream stream);
int ncclAlltoAll(CUdeviceptr from, CUdeviceptr to, size_t count, int type, nccl_comm *comm,
                 CUstream stream);
int ncclGather(CUdeviceptr from, CUdeviceptr to, size_t count, int type, int root, nccl_comm *comm,
               CUstream stream);
int ncclScatter(CUdeviceptr from, CUdeviceptr to, size_t count, int type, int root, nccl_comm *comm,
                CUstream stream);
int ncclBroadcast(CUdeviceptr from, CUdeviceptr to, size_t count, int type, int root,
                  nccl_comm *comm, CUstream stream);
int ncclBcast(CUdeviceptr buffer, size_t count, int type, int root, nccl_comm *comm,
              CUstream stream);
int ncclSend(CUdeviceptr from, size_t count, int type, int peer, nccl_comm *comm, CUstream stream);
int ncclRecv(CUdeviceptr to, size_t count, int type, int peer, nccl_comm *comm, CUstream stream);

#pragma GCC visibility pop

#endif
