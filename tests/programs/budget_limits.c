/* Ordinary things that a program may do under a budget. Usage: budget_limits CASE [ARGUMENT] */
#include "training.h"

#include <dirent.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum { MIB = 1 << 20, PAGE_BYTES = 16 << 10 }; /* the runtime's page under a small budget */

static long count_mappings(void) {
    FILE *maps = fopen("/proc/self/maps", "re");
    long count = 0;
    REQUIRE(maps != NULL);
    for (int c; (c = getc(maps)) != EOF;)
        count += c == '\n';
    fclose(maps);
    return count;
}

/* Every other block is freed, while swapped out or just after a use. */
static void many_small(const char *how) {
    enum { COUNT = 2000 };
    static char *blocks[COUNT];
    long before = count_mappings();
    for (int i = 0; i < COUNT; i++)
        blocks[i] = filled(PAGE_BYTES, i);
    for (int i = 0; i < COUNT; i += 2) {
        if (strcmp(how, "used") == 0)
            name_in_op(blocks[i]);
        ebb_free(blocks[i]);
    }
    printf("%ld\n", count_mappings() - before);
    for (int i = 0; i < COUNT; i += 4)
        blocks[i] = filled(PAGE_BYTES, i);
    for (int i = 0; i < COUNT; i++)
        REQUIRE(i % 4 == 2 || is_all(blocks[i], PAGE_BYTES, i));
}

/* Neighbouring mappings differ in protection, so that the kernel cannot join them. */
static void no_mappings_left(const char *unused) {
    (void)unused;
    make_weights();
    for (int i = 0; mmap(NULL, 1, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
                         0) != MAP_FAILED;)
        i++;
    train(0, NULL);
}

/* The swap directory must be named "swap". */
static long swap_file_bytes(void) {
    DIR *directory = opendir("/proc/self/fd");
    long bytes = 0;
    REQUIRE(directory != NULL);
    for (const struct dirent *entry; (entry = readdir(directory));) {
        char target[4096] = "";
        struct stat info;
        if (readlinkat(dirfd(directory), entry->d_name, target, sizeof target - 1) > 0 &&
            strstr(target, "/swap/") && fstatat(dirfd(directory), entry->d_name, &info, 0) == 0)
            bytes += info.st_blocks * 512;
    }
    closedir(directory);
    return bytes;
}

/* The sizes make neighbours share pages. One block in eight is kept. */
static void free_swapped(const char *how) {
    enum { COUNT = 64, BYTES = LAYER_BYTES + 4160 };
    char *blocks[COUNT];
    for (int i = 0; i < COUNT; i++)
        blocks[i] = filled(BYTES, i + 1);
    printf("%ld ", swap_file_bytes());
    for (int i = 0; i < COUNT; i++) {
        if (strcmp(how, "used") == 0)
            name_in_op(blocks[i]);
        if (i % 8)
            ebb_free(blocks[i]);
    }
    printf("%ld\n", swap_file_bytes());
    make_weights();
    for (int step = 0; step < 3; step++)
        train(step, NULL);
    for (int i = 0; i < COUNT; i += 8)
        REQUIRE(is_all(blocks[i], BYTES, i + 1));
}

/* Frees every other block, and then the rest. */
static void free_small(const char *unused) {
    (void)unused;
    enum { COUNT = 256, BYTES = 64 << 10 };
    char *blocks[COUNT];
    for (int i = 0; i < COUNT; i++)
        blocks[i] = filled(BYTES, i);
    for (int first = 0; first < 2; first++) {
        printf("%ld ", swap_file_bytes());
        for (int i = first; i < COUNT; i += 2) {
            REQUIRE(is_all(blocks[i], BYTES, i));
            ebb_free(blocks[i]);
        }
    }
    printf("%ld\n", swap_file_bytes());
}

static pthread_barrier_t all_in_ops;

/* Each op fits in 1 MiB, no two do, and all are open at once. */
static void *run_large_ops(void *value) {
    enum { BYTES = 400 << 10 };
    for (int i = 0; i < 4; i++) {
        ebb_op_begin("large", NULL, 0);
        char *first = filled(BYTES, *(int *)value + i);
        pthread_barrier_wait(&all_in_ops);
        char *second = filled(BYTES, 0);
        pthread_barrier_wait(&all_in_ops);
        memcpy(second, first, BYTES);
        ebb_op_end();
        REQUIRE(is_all(second, BYTES, *(int *)value + i));
        ebb_free(first);
        ebb_free(second);
    }
    return NULL;
}

static void overlapping_ops(const char *unused) {
    (void)unused;
    int values[] = {10, 20, 30};
    pthread_t threads[3];
    pthread_barrier_init(&all_in_ops, NULL, 3);
    for (int i = 0; i < 3; i++)
        REQUIRE(pthread_create(&threads[i], NULL, run_large_ops, &values[i]) == 0);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
}

static struct sigaction displaced;
static atomic_bool reports;

/* As Python's faulthandler does. */
static void report_and_raise(int number) {
    if (!reports)
        return;
    REQUIRE(write(STDOUT_FILENO, "reported\n", 9) == 9);
    sigaction(number, &displaced, NULL);
    raise(number);
}

static void set_reporting(bool on) {
    const struct sigaction action = {.sa_handler = report_and_raise, .sa_flags = SA_NODEFER};
    reports = on;
    sigaction(SIGSEGV, on ? &action : &displaced, on ? &displaced : NULL);
}

/* As Python's subprocess does. */
static void reset_handler_in_child(void) {
    pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (!child) {
        signal(SIGSEGV, SIG_DFL); // NOLINT(clang-analyzer-unix.Vfork)
        _exit(0);
    }
    REQUIRE(waitpid(child, NULL, 0) == child);
}

/* Each letter is a step (s), turns the handler on (e) or off (d), starts a child (v), or makes the
 * fault: at a low address (n), or in the runtime's own range (w). */
static void segfault(const char *script) {
    make_weights();
    for (int step = 0; *script; script++) {
        if (*script == 's')
            train(step++, NULL);
        else if (*script == 'e' || *script == 'd')
            set_reporting(*script == 'e');
        else if (*script == 'v')
            reset_handler_in_child();
        else
            *(volatile char *)(*script == 'n' ? 8 : (uintptr_t)weights[0] + (UINT64_C(1) << 32)) =
                1;
    }
}

/* After this many steps, an op reads one block twice, and makes one that does not fit beside it. */
static void large_op(const char *steps) {
    make_weights();
    int count = (int)strtol(steps, NULL, 10);
    for (int step = 0; step < count; step++)
        train(step, NULL);
    for (int i = 0; !count && i < 5 * LAYERS; i++) { /* repeats that are not steps */
        ebb_op_begin("layer", &(ebb_access){weights[0], EBB_READ}, 1);
        ebb_free(filled(LAYER_BYTES, 0));
        ebb_op_end();
    }
    char *input = filled(3 * MIB / 4, 1);
    ebb_op_begin("widen", (ebb_access[]){{input, EBB_READ}, {input + 64, EBB_READ}}, 2);
    ebb_free(filled(MIB / 8, 0));
    void *output = ebb_alloc(MIB / 2);
    ebb_op_end();
    if (!output)
        puts(ebb_alloc_error());
    if (!output && !strstr(steps, "caught"))
        exit(1);
    ebb_free(output);
    ebb_free(input);
    for (int step = count; step < count + 4; step++)
        train(step, NULL);
}

void *ebb_alloc_any_size(size_t size_bytes); /* as the PyTorch adapter copies a mapped weight */

/* Makes one op. Each word is a letter and a size in KiB: an input (i), a mapped one (m), or an
 * allocation (a). Prints whether the op had room. */
static void one_op(const char *words) {
    enum { MOST = 8 };
    ebb_access inputs[MOST];
    size_t sizes[MOST], count = 0;
    char *blocks[MOST], *rest = (char *)words;
    bool open = false;
    for (; *rest && count < MOST; count++) {
        char kind = *rest;
        sizes[count] = strtoul(rest + 1, &rest, 10) << 10;
        if (kind == 'a' && !open)
            ebb_op_begin("one", inputs, count);
        open = kind == 'a';
        blocks[count] = (kind == 'm' ? ebb_alloc_any_size : ebb_alloc)(sizes[count]);
        if (!blocks[count]) {
            puts("fails");
            return;
        }
        inputs[count] = (ebb_access){memset(blocks[count], (int)count + 1, sizes[count]), EBB_READ};
    }
    for (size_t i = 0; i < count; i++)
        REQUIRE(is_all(blocks[i], sizes[i], (int)i + 1));
    ebb_op_end();
    puts("works");
}

static void large_block(const char *unused) {
    (void)unused;
    REQUIRE(ebb_alloc((size_t)2 * MIB) != NULL);
}

/* Each letter is a step: the usual one (s), or one that ends before its first op (x). */
static void steps(const char *script) {
    make_weights();
    for (int step = 0; *script; script++)
        if (*script == 's')
            train(step++, NULL);
        else
            ebb_step();
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(const char *argument);
    } cases[] = {{"many_small", many_small},     {"no_mappings_left", no_mappings_left},
                 {"free_swapped", free_swapped}, {"overlapping_ops", overlapping_ops},
                 {"segfault", segfault},         {"large_op", large_op},
                 {"large_block", large_block},   {"steps", steps},
                 {"free_small", free_small},     {"one_op", one_op}};
    for (size_t i = 0; argc > 1 && i < sizeof cases / sizeof *cases; i++)
        if (strcmp(argv[1], cases[i].name) == 0) {
            cases[i].run(argc > 2 ? argv[2] : "");
            return 0;
        }
    return 2;
}
