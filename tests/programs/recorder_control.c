/* Drives its own recorder through the C API, in the way that its argument names:
 *   threads   pauses, resumes and dumps while four threads allocate, and hand blocks to each other
 *   forks     the same, and forks meanwhile
 *   leave     ends by pthread_exit, with a thread still at work
 *   close     closes every descriptor, and then listens on a socket of its own
 *   calls     makes each call, and prints what comes back */
#include <ebbtide/control.h>

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 4, SLOTS = 64, ROUNDS = 100, BURST = 300, DURING_DUMP = 20000 };

#define CHECK(condition) check(condition, #condition)

static void check(bool met, const char *text) {
    if (met)
        return;
    fprintf(stderr, "failed: %s (%s)\n", text, ebb_ctl_error());
    _exit(1);
}

static void *_Atomic slots[SLOTS];
static _Atomic long allowance, live_bytes, made;

/* A block begins with its size. */
static void replace_one(unsigned *seed) {
    size_t size_bytes = 64 + 64 * (size_t)(rand_r(seed) % 4);
    ebb_op_begin("replace", NULL, 0);
    size_t *block = ebb_alloc(size_bytes);
    *block = size_bytes;
    ebb_op_end();
    block = atomic_exchange(&slots[rand_r(seed) % SLOTS], block);
    live_bytes += (long)size_bytes - (long)(block ? *block : 0);
    made++;
    ebb_free(block);
}

static void *churn(void *seed) {
    for (long left; (left = allowance) >= 0;)
        if (!left)
            usleep(50);
        else if (atomic_compare_exchange_weak(&allowance, &left, left - 1))
            replace_one(seed);
    return NULL;
}

static int count_sockets(void) {
    int count = 0;
    struct stat info;
    for (int fd = STDERR_FILENO + 1; fd < 256; fd++)
        count += fstat(fd, &info) == 0 && S_ISSOCK(info.st_mode);
    return count;
}

static void fork_once(void) {
    pid_t child = fork();
    if (!child) {
        ebb_free(ebb_alloc(1 << 20));
        ebb_step();
        _exit(count_sockets() || ebb_ctl_pause(NULL) || ebb_ctl_resume(NULL));
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void toggle(bool forking) {
    pthread_t threads[THREADS];
    unsigned seeds[THREADS] = {1, 2, 3, 4};
    CHECK(ebb_is_active() && count_sockets() == 2); /* the socket and its file */
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, churn, &seeds[i]) == 0);
    for (int round = 0; round < ROUNDS; round++) {
        const char *target = round % 3 ? NULL : "all";
        for (allowance = BURST; allowance > BURST / 2;)
            usleep(1);
        CHECK((round % 2 ? ebb_ctl_resume(target) : ebb_ctl_pause(target)) == 1);
        if (forking)
            fork_once();
    }
    allowance = DURING_DUMP;
    free(ebb_ctl_dump(NULL, "dump.db", false));
    allowance = -1;
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    printf("%ld %ld\n", (long)made, (long)live_bytes);
}

static void *outlast(void *unused) {
    usleep(1200000);
    CHECK(ebb_ctl_pause(NULL) == 1);
    puts("done");
    return unused;
}

/* Its socket takes the number that the recorder's had, which must not take its callers. */
static void close_all(void) {
    ebb_free(ebb_alloc(1));
    for (int fd = STDERR_FILENO + 1; fd < 64; fd++)
        close(fd);
    struct sockaddr_un address = {AF_UNIX, "own.socket"};
    int server = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    for (int fd = server + 1; fd < 32; fd++)
        dup2(server, fd);
    int client = socket(AF_UNIX, SOCK_STREAM, 0);
    CHECK(bind(server, (struct sockaddr *)&address, sizeof address) == 0 && listen(server, 1) == 0);
    CHECK(connect(client, (struct sockaddr *)&address, sizeof address) == 0);
    poll(NULL, 0, 1300);
    CHECK(accept(server, NULL, NULL) >= 0);
    CHECK(ebb_ctl_pause(NULL) == 1);
}

static void show(char *document) {
    CHECK(document);
    fputs(document, stdout);
    free(document);
}

static void make_calls(void) {
    int count = ebb_is_active();
    ebb_free(ebb_alloc(100));
    CHECK(ebb_ctl_pause("all") == count && ebb_ctl_pause("peers") == 0);
    CHECK(ebb_ctl_pause(NULL) == 0 && ebb_ctl_pause("rank:1") == -count);
    CHECK(ebb_ctl_set(NULL, "steps=9  resume-at=+2") == count);
    CHECK(ebb_ctl_set(NULL, "steps=1 colour=red") == -1 && strstr(ebb_ctl_error(), "colour"));
    CHECK(!ebb_ctl_status("rank:x") && strstr(ebb_ctl_error(), "not a target"));
    show(ebb_ctl_status(NULL));
    show(ebb_ctl_stats("all", true));
    show(ebb_ctl_dump("self", "-odd name.db", false));
}

int main(int argc, char **argv) {
    const char *way = argc > 1 ? argv[1] : "";
    pthread_t thread;
    if (strcmp(way, "leave") == 0) {
        ebb_free(ebb_alloc(1));
        CHECK(pthread_create(&thread, NULL, outlast, NULL) == 0);
        pthread_exit(NULL);
    }
    if (strcmp(way, "close") == 0)
        close_all();
    else if (strcmp(way, "calls") == 0)
        make_calls();
    else
        toggle(strcmp(way, "forks") == 0);
    return 0;
}
