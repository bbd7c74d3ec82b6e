/* A thread that writes to a write-protected page waits in our fault handler, but a system call
 * fails or transfers too little. Direct I/O also keeps using the physical pages after their address
 * has been remapped. So a buffer in a block is pinned during the call. A call that only copies from
 * its buffer needs no pin, but would fail on a dropped block. */
#include "lib/session/syscall_wrappers.h"

#include "base/symbol_redirect.h"
#include "lib/recompute/capture.h"
#include "lib/session/host_pins.h"
#include "lib/session/syscall_pins.h"

#include <aio.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/aio_abi.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

/* How the arguments describe the buffers: a pointer, usually followed by a count. */
typedef enum {
    BYTES,
    ITEMS,         /* as in fread: a size and a count */
    CHECKED_ITEMS, /* the same, after the size of the whole buffer */
    SECOND_BYTES,  /* the count is two arguments after the pointer */
    TYPED_BYTES,   /* a long, followed by that many bytes */
    VECTOR,
    MESSAGE,
    MESSAGES,
    REQUEST,         /* a struct aiocb */
    REQUESTS,        /* pointers to them */
    KERNEL_REQUESTS, /* pointers to struct iocb, after their count */
} layout;

typedef enum {
    IN_CALL,
    NEVER,         /* the kernel only copies from them */
    IF_DIRECT,     /* during the call, if its descriptor has O_DIRECT; else as NEVER */
    CROSS_PROCESS, /* during the call; other processes probably access our memory too */
    UNTIL_FREED,   /* the kernel or a libc thread uses them after the call returns */
    IF_ZERO_COPY,  /* until freed, if the flags that follow have MSG_ZEROCOPY; else as NEVER */
} pin_duration;

enum { NO_NUMBER = -1 };

/* Columns: name, number for syscall(), layout, index of the pointer argument, pin duration. */
// clang-format off
#define CALLS(X)                                                           \
    X(read, SYS_read, BYTES, 1, IN_CALL)                                   \
    X(__read_chk, NO_NUMBER, BYTES, 1, IN_CALL)                            \
    X(pread, SYS_pread64, BYTES, 1, IN_CALL)                               \
    X(pread64, NO_NUMBER, BYTES, 1, IN_CALL)                               \
    X(__pread_chk, NO_NUMBER, BYTES, 1, IN_CALL)                           \
    X(__pread64_chk, NO_NUMBER, BYTES, 1, IN_CALL)                         \
    X(readv, SYS_readv, VECTOR, 1, IN_CALL)                                \
    X(preadv, SYS_preadv, VECTOR, 1, IN_CALL)                              \
    X(preadv64, NO_NUMBER, VECTOR, 1, IN_CALL)                             \
    X(preadv2, SYS_preadv2, VECTOR, 1, IN_CALL)                            \
    X(preadv64v2, NO_NUMBER, VECTOR, 1, IN_CALL)                           \
    X(recv, NO_NUMBER, BYTES, 1, IN_CALL)                                  \
    X(__recv_chk, NO_NUMBER, BYTES, 1, IN_CALL)                            \
    X(recvfrom, SYS_recvfrom, BYTES, 1, IN_CALL)                           \
    X(__recvfrom_chk, NO_NUMBER, BYTES, 1, IN_CALL)                        \
    X(recvmsg, SYS_recvmsg, MESSAGE, 1, IN_CALL)                           \
    X(recvmmsg, SYS_recvmmsg, MESSAGES, 1, IN_CALL)                        \
    X(mq_receive, NO_NUMBER, BYTES, 1, IN_CALL)                            \
    X(mq_timedreceive, SYS_mq_timedreceive, BYTES, 1, IN_CALL)             \
    X(msgrcv, SYS_msgrcv, TYPED_BYTES, 1, IN_CALL)                         \
    X(fread, NO_NUMBER, ITEMS, 0, IN_CALL)                                 \
    X(fread_unlocked, NO_NUMBER, ITEMS, 0, IN_CALL)                        \
    X(__fread_chk, NO_NUMBER, CHECKED_ITEMS, 0, IN_CALL)                   \
    X(__fread_unlocked_chk, NO_NUMBER, CHECKED_ITEMS, 0, IN_CALL)          \
    X(getrandom, SYS_getrandom, BYTES, 0, IN_CALL)                         \
    X(getentropy, NO_NUMBER, BYTES, 0, IN_CALL)                            \
    X(arc4random_buf, NO_NUMBER, BYTES, 0, IN_CALL)                        \
    X(process_vm_readv, SYS_process_vm_readv, VECTOR, 1, CROSS_PROCESS)       \
    X(process_vm_writev, SYS_process_vm_writev, VECTOR, 1, CROSS_PROCESS)     \
    X(write, SYS_write, BYTES, 1, IF_DIRECT)                               \
    X(pwrite, SYS_pwrite64, BYTES, 1, IF_DIRECT)                           \
    X(pwrite64, NO_NUMBER, BYTES, 1, IF_DIRECT)                            \
    X(writev, SYS_writev, VECTOR, 1, IF_DIRECT)                            \
    X(pwritev, SYS_pwritev, VECTOR, 1, IF_DIRECT)                          \
    X(pwritev64, NO_NUMBER, VECTOR, 1, IF_DIRECT)                          \
    X(pwritev2, SYS_pwritev2, VECTOR, 1, IF_DIRECT)                        \
    X(pwritev64v2, NO_NUMBER, VECTOR, 1, IF_DIRECT)                        \
    X(fwrite, NO_NUMBER, ITEMS, 0, NEVER)                                  \
    X(fwrite_unlocked, NO_NUMBER, ITEMS, 0, NEVER)                         \
    X(mq_send, NO_NUMBER, BYTES, 1, NEVER)                                 \
    X(mq_timedsend, SYS_mq_timedsend, BYTES, 1, NEVER)                     \
    X(msgsnd, SYS_msgsnd, TYPED_BYTES, 1, NEVER)                           \
    X(send, NO_NUMBER, BYTES, 1, IF_ZERO_COPY)                             \
    X(sendto, SYS_sendto, BYTES, 1, IF_ZERO_COPY)                          \
    X(sendmsg, SYS_sendmsg, MESSAGE, 1, IF_ZERO_COPY)                      \
    X(sendmmsg, SYS_sendmmsg, MESSAGES, 1, IF_ZERO_COPY)                   \
    X(vmsplice, SYS_vmsplice, VECTOR, 1, UNTIL_FREED)                         \
    X(setvbuf, NO_NUMBER, SECOND_BYTES, 1, UNTIL_FREED)                       \
    X(aio_read, NO_NUMBER, REQUEST, 0, UNTIL_FREED)                           \
    X(aio_read64, NO_NUMBER, REQUEST, 0, UNTIL_FREED)                         \
    X(aio_write, NO_NUMBER, REQUEST, 0, UNTIL_FREED)                          \
    X(aio_write64, NO_NUMBER, REQUEST, 0, UNTIL_FREED)                        \
    X(lio_listio, NO_NUMBER, REQUESTS, 1, UNTIL_FREED)                        \
    X(lio_listio64, NO_NUMBER, REQUESTS, 1, UNTIL_FREED)                      \
    X(io_submit, SYS_io_submit, KERNEL_REQUESTS, 2, UNTIL_FREED)
// clang-format on

typedef struct {
    long number;
    layout layout;
    int pointer;
    pin_duration pin_duration;
} call;

#define INDEX(name, ...) CALL_##name,
enum { CALLS(INDEX) CALL_COUNT, CALL_syscall = CALL_COUNT };

#define DESCRIPTION(name, ...) {__VA_ARGS__},
static const call calls[] = {CALLS(DESCRIPTION)};

static void add(ebb_syscall_pins *pins, const void *address, size_t size_bytes) {
    if (ebb_is_host_block_address(address))
        ebb_syscall_pins_add(pins, address, size_bytes);
}

/* The kernel rejects a vector longer than IOV_MAX without reading it. */
static void add_vector(ebb_syscall_pins *pins, const struct iovec *vector, size_t count) {
    for (size_t i = 0; vector && count <= IOV_MAX && i < count; i++)
        add(pins, vector[i].iov_base, vector[i].iov_len);
}

static void add_message(ebb_syscall_pins *pins, const struct msghdr *message) {
    if (message)
        add_vector(pins, message->msg_iov, message->msg_iovlen);
}

static void add_request(ebb_syscall_pins *pins, const struct aiocb *request) {
    if (request)
        add(pins, (const void *)request->aio_buf, request->aio_nbytes);
}

static void add_kernel_request(ebb_syscall_pins *pins, const struct iocb *request) {
    int kind = request ? request->aio_lio_opcode : IOCB_CMD_NOOP;
    if (kind == IOCB_CMD_PREAD || kind == IOCB_CMD_PWRITE)
        add(pins, (const void *)request->aio_buf, request->aio_nbytes);
    else if (kind == IOCB_CMD_PREADV || kind == IOCB_CMD_PWRITEV)
        add_vector(pins, (const struct iovec *)request->aio_buf, request->aio_nbytes);
}

/* `at` points to the pointer argument. The upper half of an int's word may hold anything. */
static void add_buffers(ebb_syscall_pins *pins, layout how, const uintptr_t *at) {
    const void *pointer = (const void *)at[0];
    switch (how) {
    case BYTES:
        add(pins, pointer, at[1]);
        break;
    case ITEMS:
        add(pins, pointer, at[1] * at[2]);
        break;
    case CHECKED_ITEMS:
        add(pins, pointer, at[2] * at[3]);
        break;
    case SECOND_BYTES:
        add(pins, pointer, at[2]);
        break;
    case TYPED_BYTES:
        add(pins, pointer, sizeof(long) + at[1]);
        break;
    case VECTOR:
        add_vector(pins, pointer, (unsigned)at[1]);
        break;
    case MESSAGE:
        add_message(pins, pointer);
        break;
    case MESSAGES:
        for (unsigned i = 0; pointer && i < EBB_MIN((unsigned)at[1], IOV_MAX); i++)
            add_message(pins, &((const struct mmsghdr *)pointer)[i].msg_hdr);
        break;
    case REQUEST:
        add_request(pins, pointer);
        break;
    case REQUESTS:
        for (int i = 0; pointer && i < (int)at[1]; i++)
            add_request(pins, ((const struct aiocb *const *)pointer)[i]);
        break;
    case KERNEL_REQUESTS:
        for (long i = 0; pointer && i < (long)at[-1]; i++)
            add_kernel_request(pins, ((const struct iocb *const *)pointer)[i]);
        break;
    }
}

static bool is_direct(int fd) {
    int saved_errno = errno, flags = fcntl(fd, F_GETFL);
    errno = saved_errno;
    return flags >= 0 && flags & O_DIRECT;
}

/* Lists the buffers to pin during the call, and pins those that need it for longer. */
static void find_buffers(ebb_syscall_pins *pins, const call *c, const uintptr_t *arguments) {
    const uintptr_t *at = &arguments[c->pointer];
    pin_duration duration = c->pin_duration;
    if (duration == IF_ZERO_COPY && !(at[c->layout == MESSAGE ? 1 : 2] & MSG_ZEROCOPY))
        duration = NEVER;
    if (duration == NEVER && !ebb_uses_recipes)
        return;
    if (duration == CROSS_PROCESS)
        ebb_host_has_readers = true;
    pins->permanent = duration >= UNTIL_FREED;
    pins->mode = duration == NEVER || duration == IF_DIRECT ? EBB_READ : EBB_READ_WRITE;
    add_buffers(pins, c->layout, at);
    pins->may_move = duration == NEVER ||
                     (duration == IF_DIRECT && pins->count && !is_direct((int)arguments[0]));
    if (pins->may_move && !ebb_uses_recipes)
        pins->count = 0;
}

/* Every function here takes only integers and pointers, and syscall takes the most. Words that the
 * caller did not give are never used. */
#define WORDS(X) X(0), X(1), X(2), X(3), X(4), X(5), X(6)
#define PARAMETER(i) uintptr_t word##i
#define ARGUMENT(i) word##i
#define ELEMENT(i) words[i]

typedef uintptr_t function(WORDS(PARAMETER));

/* Unlike pthread_cleanup_push's handlers, these also run if a signal handler leaves by longjmp. */
void push_cleanup(struct _pthread_cleanup_buffer *buffer, void (*handler)(void *),
                  void *argument) __asm__("_pthread_cleanup_push");
void pop_cleanup(struct _pthread_cleanup_buffer *buffer,
                 int execute) __asm__("_pthread_cleanup_pop");

static const call *call_numbered(long number) {
    for (const call *c = calls; number != NO_NUMBER && c < calls + CALL_COUNT; c++)
        if (c->number == number)
            return c;
    return NULL;
}

static ebb_redirection redirections[CALL_COUNT + 1];

static uintptr_t dispatch(int index, const uintptr_t *words) {
    function *real = (function *)redirections[index].real;
    bool numbered = index == CALL_syscall;
    const call *c = numbered ? call_numbered((long)words[0]) : &calls[index];
    ebb_syscall_pins pins;
    pins.count = 0;
    pins.defers_moves = pins.listed = false;
    if (c)
        find_buffers(&pins, c, words + numbered);
    if (!pins.count)
        return real(WORDS(ELEMENT));
    struct _pthread_cleanup_buffer cleanup;
    push_cleanup(&cleanup, ebb_syscall_pins_end, &pins);
    ebb_syscall_pins_begin(&pins);
    uintptr_t result = real(WORDS(ELEMENT));
    ebb_syscall_pins_end(&pins);
    pop_cleanup(&cleanup, 0);
    return result;
}

#define WRAPPER(name, ...)                                                                         \
    static uintptr_t wrap_##name(WORDS(PARAMETER)) {                                               \
        return dispatch(CALL_##name, (uintptr_t[]){WORDS(ARGUMENT)});                              \
    }
CALLS(WRAPPER)

static uintptr_t wrap_syscall(WORDS(PARAMETER)) {
    uintptr_t result = dispatch(CALL_syscall, (uintptr_t[]){WORDS(ARGUMENT)});
    if (word0 == SYS_rt_sigprocmask && !ebb_is_vfork_child())
        ebb_kernel_block_faults(false);
    return result;
}

#define REDIRECTION(name, ...) {#name, (void *)wrap_##name, NULL},
static ebb_redirection redirections[] = {CALLS(REDIRECTION) REDIRECTION(syscall)};

static int failure; /* an errno */

static void redirect(void) {
    if (!ebb_redirect(redirections, EBB_LENGTH(redirections)))
        failure = errno;
}

static pthread_once_t once = PTHREAD_ONCE_INIT;

bool ebb_wrap_syscalls(void) {
    ebb_wrap_syscalls_quietly();
    if (failure)
        ebb_log("warning: cannot intercept the program's system calls (%s), so blocks whose "
                "addresses escape will not be swapped",
                strerror(failure));
    return !failure;
}

void ebb_wrap_syscalls_quietly(void) {
    pthread_once(&once, redirect);
}
