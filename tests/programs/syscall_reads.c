/* syscall_reads HOW [BUDGET]: system calls fill a block that is not lent, while the program trains.
 * HOW is a way of reading, which a thread repeats, or one of the cases in main. It exits with 1 if
 * a call fails or a byte is wrong. With BUDGET it calls ebb_enable. */
#include "training.h"

#include <aio.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <time.h>

enum { INBOX_BYTES = 3 * LAYER_BYTES, READ_BYTES = 32 << 10, PIECES = 32, UNIT = 4096 };
enum { STEPS = 7, SOURCE_BYTES = READ_BYTES + 7 * UNIT };

static _Alignas(UNIT) char source[SOURCE_BYTES];
static char *inbox;
static int file, direct, ends[2], sockets[2];
static FILE *stream;
static aio_context_t context;
static ssize_t (*looked_up)(int, void *, size_t, off_t);
static atomic_bool stop;

/* Hardened programs call this in place of pread. */
ssize_t checked_pread(int fd, void *to, size_t size, off_t at, size_t room) __asm__("__pread_chk");

static void pause_for(long microseconds) {
    nanosleep(&(struct timespec){0, microseconds * 1000}, NULL);
}

static ssize_t await_request(struct aiocb *request) {
    REQUIRE(aio_read(request) == 0);
    REQUIRE(aio_suspend((const struct aiocb *[]){request}, 1, NULL) == 0);
    return aio_return(request);
}

static ssize_t await_kernel_request(struct iocb *request) {
    struct io_event event;
    REQUIRE(syscall(SYS_io_submit, context, 1L, &request) == 1);
    REQUIRE(syscall(SYS_io_getevents, context, 1L, 1L, &event, NULL) == 1);
    return event.res;
}

/* Reads the source from `at` on. */
static ssize_t fill(const char *how, char *to, off_t at) {
    struct iovec pieces[PIECES];
    for (size_t i = 0; i < PIECES; i++)
        pieces[i] = (struct iovec){to + i * (READ_BYTES / PIECES), READ_BYTES / PIECES};
    if (strcmp(how, "pread") == 0)
        return pread(file, to, READ_BYTES, at);
    if (strcmp(how, "checked") == 0)
        return checked_pread(file, to, READ_BYTES, at, READ_BYTES);
    if (strcmp(how, "dlsym") == 0)
        return looked_up(file, to, READ_BYTES, at);
    if (strcmp(how, "syscall") == 0)
        return syscall(SYS_pread64, file, to, (size_t)READ_BYTES, at);
    if (strcmp(how, "direct") == 0)
        return pread(direct, to, READ_BYTES, at);
    if (strcmp(how, "preadv") == 0)
        return preadv(file, pieces, PIECES, at);
    if (strcmp(how, "fread") == 0)
        return fseek(stream, at, SEEK_SET) ? -1 : 4 * (ssize_t)fread(to, 4, READ_BYTES / 4, stream);
    if (strcmp(how, "process") == 0)
        return process_vm_readv(getpid(), pieces, PIECES, &(struct iovec){source + at, READ_BYTES},
                                1, 0);
    if (strcmp(how, "getrandom") == 0)
        return getrandom(to, READ_BYTES, 0);
    if (strcmp(how, "aio") == 0)
        return await_request(&(struct aiocb){
            .aio_fildes = file, .aio_buf = to, .aio_nbytes = READ_BYTES, .aio_offset = at});
    if (strcmp(how, "io_submit") == 0)
        return await_kernel_request(&(struct iocb){.aio_fildes = direct,
                                                   .aio_buf = (uintptr_t)to,
                                                   .aio_nbytes = READ_BYTES,
                                                   .aio_offset = at});
    bool piped = strncmp(how, "read", 4) == 0;
    REQUIRE(write(piped ? ends[1] : sockets[1], source + at, READ_BYTES) == READ_BYTES);
    if (strcmp(how, "read") == 0)
        return read(ends[0], to, READ_BYTES);
    if (strcmp(how, "readv") == 0)
        return readv(ends[0], pieces, PIECES);
    if (strcmp(how, "recv") == 0)
        return recv(sockets[0], to, READ_BYTES, MSG_WAITALL);
    REQUIRE(strcmp(how, "recvmsg") == 0);
    return recvmsg(sockets[0], &(struct msghdr){.msg_iov = pieces, .msg_iovlen = PIECES},
                   MSG_WAITALL);
}

/* ThreadSanitizer takes a remapping for a write, though it changes no byte. */
__attribute__((no_sanitize("thread"))) static bool has_source(const volatile char *bytes,
                                                              off_t at) {
    for (size_t i = 0; i < READ_BYTES; i += 61)
        if (bytes[i] != source[at + i])
            return false;
    return true;
}

static char *part_of_inbox(unsigned round) {
    char *aligned = inbox + -(uintptr_t)inbox % UNIT;
    return aligned + (size_t)(round % (INBOX_BYTES / READ_BYTES - 1)) * READ_BYTES;
}

static void *keep_reading(void *how) {
    for (unsigned round = 0; !stop; round++) {
        off_t at = (off_t)(round % 7) * UNIT;
        REQUIRE(fill(how, part_of_inbox(round), at) == READ_BYTES);
        REQUIRE(strcmp(how, "getrandom") == 0 || has_source(part_of_inbox(round), at));
        pause_for(20);
    }
    return NULL;
}

static void read_in_handler(int number) {
    static unsigned round;
    (void)number;
    off_t at = (off_t)(++round % 7) * UNIT;
    if (pread(file, part_of_inbox(round), READ_BYTES, at) != READ_BYTES ||
        !has_source(part_of_inbox(round), at))
        _exit(1);
}

static void train_from(int first, int end) {
    for (int step = first; step < end; step++) {
        name_in_op(inbox);
        train(step, NULL);
    }
}

static sigjmp_buf way_out;
static _Atomic pid_t waiter;

static void jump_out(int number) {
    siglongjmp(way_out, number);
}

static void *wait_in_read(void *nothing) {
    waiter = gettid();
    if (!sigsetjmp(way_out, 1))
        REQUIRE(read(ends[0], inbox, INBOX_BYTES) == READ_BYTES);
    return nothing;
}

static bool is_waiting(void) {
    char path[64], state[256] = "";
    snprintf(path, sizeof path, "/proc/self/task/%d/stat", waiter);
    FILE *status = waiter ? fopen(path, "re") : NULL;
    bool asleep = status && fgets(state, sizeof state, status) && strstr(state, ") S ");
    if (status)
        fclose(status);
    return asleep;
}

/* A read waits through several steps, on a block that leaves their ops too little of the budget. */
static void wait_and_end(const char *how) {
    pthread_t thread;
    train_from(0, 3);
    name_in_op(inbox);
    backing before = backing_of(inbox + UNIT);
    REQUIRE(before.in_frames && pthread_create(&thread, NULL, wait_in_read, NULL) == 0);
    while (!is_waiting())
        pause_for(1000);
    for (int step = 3; step < 6; step++) {
        train(step, NULL);
        REQUIRE(has_stayed(inbox + UNIT, before));
    }
    signal(SIGUSR1, jump_out);
    if (strcmp(how, "cancelled") == 0)
        pthread_cancel(thread);
    else if (strcmp(how, "jumped") == 0)
        pthread_kill(thread, SIGUSR1);
    else
        REQUIRE(write(ends[1], source, READ_BYTES) == READ_BYTES);
    pthread_join(thread, NULL);
    train(6, NULL);
    REQUIRE(is_on_disk(inbox + UNIT));
    REQUIRE(strcmp(how, "answered") != 0 || has_source(inbox, 0));
}

/* The pipe holds the block's own pages until it is read. The next block there is not lent. */
static void splice_and_free(void) {
    static char received[READ_BYTES];
    name_in_op(inbox);
    memcpy(inbox, source, READ_BYTES);
    REQUIRE(vmsplice(ends[1], &(struct iovec){inbox, READ_BYTES}, 1, 0) == READ_BYTES);
    train(0, NULL);
    REQUIRE(read(ends[0], received, READ_BYTES) == READ_BYTES && has_source(received, 0));
    uintptr_t address = (uintptr_t)inbox;
    ebb_free(inbox);
    inbox = filled(INBOX_BYTES, 0);
    train(1, NULL);
    REQUIRE((uintptr_t)inbox == address && is_on_disk(inbox + UNIT));
}

static void open_sources(void) {
    for (size_t i = 0; i < SOURCE_BYTES; i++)
        source[i] = (char)(i * 7 + i / UNIT);
    file = open("source", O_RDWR | O_CREAT | O_TRUNC, 0600);
    REQUIRE(write(file, source, SOURCE_BYTES) == SOURCE_BYTES);
    direct = open("source", O_RDONLY | O_DIRECT);
    direct = direct < 0 ? file : direct;
    REQUIRE((stream = fopen("source", "re")) != NULL && unlink("source") == 0);
    REQUIRE(pipe(ends) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    looked_up = dlsym(dlopen("libc.so.6", RTLD_LAZY), "pread");
}

int main(int argc, char **argv) {
    char *how = argc > 1 ? argv[1] : "";
    REQUIRE(argc < 3 || ebb_enable(NULL, argv[2], NULL) > 0);
    open_sources();
    REQUIRE(strcmp(how, "io_submit") != 0 || syscall(SYS_io_setup, 1L, &context) == 0);
    inbox = filled(INBOX_BYTES, 0);
    make_weights();
    if (strcmp(how, "answered") == 0 || strcmp(how, "cancelled") == 0 ||
        strcmp(how, "jumped") == 0) {
        wait_and_end(how);
    } else if (strcmp(how, "spliced") == 0) {
        splice_and_free();
    } else if (strcmp(how, "handler") == 0) {
        sigaction(SIGALRM,
                  &(struct sigaction){.sa_handler = read_in_handler, .sa_flags = SA_RESTART}, NULL);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 300}, {0, 300}}, NULL);
        train_from(0, STEPS);
        setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    } else {
        pthread_t thread;
        REQUIRE(pthread_create(&thread, NULL, keep_reading, how) == 0);
        train_from(0, STEPS);
        stop = true;
        pthread_join(thread, NULL);
    }
    return 0;
}
