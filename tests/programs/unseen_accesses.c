/* A job with recipes that uses its blocks outside ops: unseen_accesses STEPS [ROUTE FIRST LAST].
 *
 * It takes the route in steps FIRST to LAST, and prints a hash of all that it computed and read. A
 * route goes to every block of a kind, so it reaches whichever ones a plan drops or replays from.
 * No block's size is a multiple of a page.
 *
 * BLOCKED_BY names a way to block SIGSEGV for the route's work at the peak. ENABLE_PLAN is a plan
 * to give to ebb_enable. */
#include "blocked_faults.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <sys/wait.h>

enum { WORDS = 32 * 1024 - 9, BYTES = WORDS * 8, SMALL_WORDS = 25, NOISE_WORDS = 200, THREADS = 4 };

enum { INPUTS = 4 };

typedef struct {
    uint64_t *words;
    size_t count;
} tensor;

typedef struct {
    tensor in[INPUTS];
    uint64_t *out;
    bool updates;
    const char *name;
} op_call;

/* Each is called only in the steps that take the route. */
typedef struct {
    const char *name;
    void (*before_step)(void);
    void (*after_layer)(int layer);
    void (*at_peak)(void);
    void (*in_replay)(const op_call *call); /* of the backward pass, with half its result written */
    void (*after_step)(void);
} route;

static tensor x[LAYERS + 1], matrices[LAYERS], noise[LAYERS], gain, spare;
static uint64_t seen;             /* a hash of what routes have read */
static uint64_t sums[LAYERS + 1]; /* of each activation, when it was made */
static route taken;
static _Atomic bool strays, in_backward;
static int file;
static pthread_t reader;
static _Atomic bool has_reader, has_read;

static uint64_t mix(uint64_t a, uint64_t b) {
    return (a ^ a >> 29) * 1099511628211 + b;
}

/* ThreadSanitizer takes the library's remapping of a block for a write to it, and cannot see that a
 * fault orders threads. So it checks the library's own state, and not the blocks. */
#define UNCHECKED __attribute__((no_sanitize("thread"), noinline))

UNCHECKED static uint64_t sum_of(const uint64_t *words, size_t count) {
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum = mix(sum, words[i]);
    return sum;
}

static tensor new_tensor(size_t count) {
    tensor t = {ebb_alloc(count * 8), count};
    REQUIRE(t.words != NULL);
    return t;
}

/* It has no recipe, so a plan must keep it for the ops that read it. */
UNCHECKED static tensor random_tensor(size_t count) {
    static uint64_t state;
    ebb_op_begin("random", NULL, 0);
    tensor t = new_tensor(count);
    for (size_t i = 0; i < count; i++)
        t.words[i] = state = mix(state, 1);
    ebb_op_end();
    return t;
}

UNCHECKED static void compute(const op_call *call, size_t first, size_t end) {
    for (const tensor *in = call->in; in < call->in + INPUTS && in->words; in++)
        for (size_t i = first, k = first % in->count; i < end;
             i++, k = k + 1 < in->count ? k + 1 : 0)
            call->out[i] = mix(call->updates || in != call->in ? call->out[i] : 0, in->words[k]);
}

static bool is_route(const char *name) {
    return strays && strcmp(taken.name, name) == 0;
}

/* An OpenMP runtime has such a lock, which it holds across a fork. */
static pthread_mutex_t runtime_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_runtime(void) {
    pthread_mutex_lock(&runtime_lock);
}

static void unlock_runtime(void) {
    pthread_mutex_unlock(&runtime_lock);
}

/* Whichever name a plan replays first is the flawed one, and the others are left for the next. */
static bool has_flawed_name(const op_call *call) {
    static const char *flawed;
    flawed = flawed ? flawed : call->name;
    return call->name == flawed;
}

static int replay(void *context) {
    const op_call *original = context;
    op_call call = *original;
    for (int i = 0; i < INPUTS && call.in[i].words; i++)
        call.in[i].words = ebb_replay_address(call.in[i].words);
    call.out = call.updates ? ebb_replay_address(call.out) : ebb_alloc(BYTES);
    REQUIRE(call.out == ebb_replay_address(original->out));
    lock_runtime();
    compute(&call, 0, WORDS / 2);
    unlock_runtime();
    if (strays && in_backward && taken.in_replay)
        taken.in_replay(original);
    compute(&call, WORDS / 2, WORDS);
    if (is_route("nondeterministic") || (is_route("one_differs") && has_flawed_name(&call)))
        call.out[WORDS - 1]++;
    if (!call.updates)
        ebb_free(call.out);
    return is_route("failing") || (is_route("one_fails") && has_flawed_name(&call));
}

static tensor run_op(const char *name, op_call call) {
    call.name = name;
    ebb_op_begin(name,
                 (ebb_access[]){{call.in[0].words, EBB_READ},
                                {call.in[1].words, EBB_READ},
                                {call.in[2].words, EBB_READ},
                                {call.in[3].words, EBB_READ},
                                {call.out, EBB_READ_WRITE}},
                 INPUTS + 1);
    if (!call.updates) {
        call.out = new_tensor(WORDS).words;
        ebb_op_begin(NULL, &(ebb_access){call.out, EBB_WRITE}, 1);
        ebb_op_end();
    }
    compute(&call, 0, WORDS);
    if (ebb_op_offer_recipe()) {
        op_call *kept = malloc(sizeof *kept);
        REQUIRE(kept != NULL);
        *kept = call;
        ebb_op_set_recipe(&(ebb_recipe){replay, free, kept});
    }
    ebb_op_end();
    return (tensor){call.out, WORDS};
}

static pthread_mutex_t layers_lock = PTHREAD_MUTEX_INITIALIZER;
static int finished_layers;

static void set_finished_layers(int count) {
    pthread_mutex_lock(&layers_lock);
    finished_layers = count;
    pthread_mutex_unlock(&layers_lock);
}

static void train_with_recipes(void) {
    if (strays && taken.before_step)
        taken.before_step();
    x[0] = random_tensor(WORDS);
    for (int i = 0; i < LAYERS; i++) {
        bool is_other = i % 2 && (is_route("one_differs") || is_route("one_fails"));
        noise[i] = random_tensor(NOISE_WORDS);
        x[i + 1] = run_op(is_other ? "other linear" : "linear",
                          (op_call){{x[i], matrices[i], noise[i], gain}, .updates = false});
        run_op(is_other ? "other scale" : "scale",
               (op_call){{gain}, x[i + 1].words, .updates = true});
        sums[i + 1] = sum_of(x[i + 1].words, WORDS);
        set_finished_layers(i + 1);
        if (strays && taken.after_layer)
            taken.after_layer(i);
        ebb_free(noise[i].words);
    }
    tensor gradient = random_tensor(WORDS);
    if (strays && getenv("BLOCKED_BY"))
        run_with_faults_blocked(getenv("BLOCKED_BY"), taken.at_peak);
    else if (strays && taken.at_peak)
        taken.at_peak();
    in_backward = true;
    for (int i = LAYERS; i-- > 0;) {
        ebb_op_begin("backward",
                     (ebb_access[]){{x[i + 1].words, EBB_READ}, {gradient.words, EBB_READ_WRITE}},
                     2);
        compute(&(op_call){{x[i + 1]}, gradient.words, .updates = true}, 0, WORDS);
        ebb_op_end();
        if (atomic_exchange(&has_reader, false))
            pthread_join(reader, NULL);
        set_finished_layers(i);
        ebb_free(x[i + 1].words);
        x[i + 1].words = NULL;
    }
    for (int i = 0; i < LAYERS; i++) {
        ebb_op_begin(
            "update",
            (ebb_access[]){{gradient.words, EBB_READ}, {matrices[i].words, EBB_READ_WRITE}}, 2);
        compute(&(op_call){{gradient}, matrices[i].words, .updates = true}, 0, WORDS);
        ebb_op_end();
    }
    in_backward = false;
    seen = mix(seen, sum_of(gradient.words, WORDS));
    ebb_free(gradient.words);
    ebb_free(x[0].words);
    ebb_step();
}

static pthread_t start(void *(*run)(void *), void *argument) {
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, run, argument) == 0);
    return thread;
}

/* Reads and writes by the processor. */

static void check_activations(void) {
    for (int i = 1; i <= LAYERS; i++)
        REQUIRE(!x[i].words || sum_of(x[i].words, WORDS) == sums[i]);
}

static void *check_in_thread(void *argument) {
    check_activations();
    return argument;
}

static void read_in_threads(void) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        threads[i] = start(check_in_thread, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

/* It faults with a lock that the training thread needs, at whatever point that has reached. */
static void *read_until_step_ends(void *argument) {
    for (unsigned turn = (unsigned)getpid(); strays; turn++) {
        usleep((unsigned)(mix(turn, turn) % 2000));
        pthread_mutex_lock(&layers_lock);
        int layer = finished_layers ? 1 + (int)(turn % finished_layers) : 0;
        REQUIRE(!layer || sum_of(x[layer].words, WORDS) == sums[layer]);
        pthread_mutex_unlock(&layers_lock);
    }
    return argument;
}

static void read_at_any_time(void) {
    reader = start(read_until_step_ends, NULL);
}

static void stop_reading(void) {
    strays = false;
    pthread_join(reader, NULL);
}

static void read_in_every_other_step(void) {
    static bool skips;
    if (!skips)
        check_activations();
    skips = !skips;
}

static void write_matrices(void) {
    for (int i = 0; i < LAYERS; i++)
        matrices[i].words[WORDS / 2]++;
}

UNCHECKED static void *write_share(void *first) {
    for (int i = 0; i < LAYERS; i++)
        for (size_t k = (uintptr_t)first; k < WORDS; k += THREADS)
            matrices[i].words[k]++;
    return NULL;
}

static void write_in_threads(void) {
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        threads[i] = start(write_share, (void *)i);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void write_activations(void) {
    for (int i = 1; i <= LAYERS; i++)
        x[i].words[WORDS - 1]++;
}

static void write_new_activation(int layer) {
    x[layer + 1].words[WORDS - 1]++;
}

static void write_ends(tensor t) {
    t.words[0]++;
    t.words[t.count - 1]++;
}

static void write_edges(void) {
    write_ends(gain);
    for (int i = 0; i < LAYERS; i++)
        write_ends(matrices[i]);
}

static void write_gain(int layer) {
    (void)layer;
    write_ends(gain);
}

static void write_noise(int layer) {
    write_ends(noise[layer]);
}

static uint64_t additions;

static void *add_to_gain(void *argument) {
    gain.words[0]++;
    additions++;
    return argument;
}

/* A plain run has no replays, so these additions are undone at the end of the step. */
static void write_gain_in_replay(bool in_update, const op_call *call) {
    if (call->updates == in_update && !additions)
        pthread_join(start(add_to_gain, NULL), NULL);
}

static void write_in_replay(const op_call *call) {
    write_gain_in_replay(false, call);
}

static void write_in_update(const op_call *call) {
    write_gain_in_replay(true, call);
}

static void undo_additions(void) {
    gain.words[0] -= additions;
    additions = 0;
}

static void *read_activation(void *layer) {
    REQUIRE(sum_of(x[(uintptr_t)layer].words, WORDS) == sums[(uintptr_t)layer]);
    has_read = true;
    return NULL;
}

/* The reader should have to wait. It is given time to show that it does not. */
static void read_in_replay(const op_call *call) {
    for (uintptr_t i = 1; i <= LAYERS; i++) {
        if (x[i].words != call->out || has_reader || has_read)
            continue;
        reader = start(read_activation, (void *)i);
        has_reader = true;
        for (int waits = 0; waits < 50 && !has_read; waits++)
            usleep(1000);
    }
}

/* System calls. */

static void check_file(int layer, off_t offset_bytes) {
    static uint64_t words[WORDS];
    REQUIRE(pread(file, words, BYTES, offset_bytes) == BYTES);
    REQUIRE(sum_of(words, WORDS) == sums[layer]);
}

static void give_to_write(void) {
    for (int i = 1; i <= LAYERS && x[i].words; i++) {
        REQUIRE(pwrite(file, x[i].words, BYTES, 0) == BYTES);
        check_file(i, 0);
    }
}

static void give_to_fwrite(void) {
    FILE *stream = fdopen(dup(file), "w");
    REQUIRE(stream && setvbuf(stream, NULL, _IONBF, 0) == 0);
    for (int i = 1; i <= LAYERS; i++) {
        REQUIRE(fseek(stream, 0, SEEK_SET) == 0 && fwrite(x[i].words, BYTES, 1, stream) == 1);
        check_file(i, 0);
    }
    fclose(stream);
}

static void give_to_send(void) {
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    for (int i = 1; i <= LAYERS; i++) {
        uint64_t word = 0;
        REQUIRE(send(ends[0], x[i].words, 8, 0) == 8 && read(ends[1], &word, 8) == 8);
        seen = mix(seen, word);
    }
    close(ends[0]);
    close(ends[1]);
}

enum { PIECES = 40, PIECE_WORDS = 100 };

/* More buffers than the library lists one by one. The last are in other blocks than the first. */
static void list_pieces(struct iovec *vector, const tensor *tensors) {
    for (size_t i = 0; i < (size_t)LAYERS * PIECES; i++)
        vector[i] = (struct iovec){tensors[LAYERS - 1 - i / PIECES].words +
                                       (i % PIECES + 6) * 7 * PIECE_WORDS,
                                   (size_t)PIECE_WORDS * 8};
}

static void give_to_writev(void) {
    static uint64_t words[LAYERS * PIECES * PIECE_WORDS];
    struct iovec vector[LAYERS * PIECES];
    list_pieces(vector, &x[1]);
    REQUIRE(pwritev(file, vector, LAYERS * PIECES, 0) == sizeof words);
    REQUIRE(pread(file, words, sizeof words, 0) == sizeof words);
    seen = mix(seen, sum_of(words, sizeof words / 8));
}

static void give_to_readv(void) {
    struct iovec vector[LAYERS * PIECES];
    list_pieces(vector, matrices);
    REQUIRE(preadv(file, vector, LAYERS * PIECES, 0) == (ssize_t)LAYERS * PIECES * PIECE_WORDS * 8);
}

static void give_to_read(void) {
    for (int i = 0; i < LAYERS; i++)
        REQUIRE(pread(file, matrices[i].words, BYTES, 0) == BYTES);
}

/* Each of these calls is in progress from before the plan would drop or protect its block. */

typedef struct {
    int ends[2];
    uint64_t *words;
    pthread_t thread;
} transfer;

static transfer transfers[LAYERS];

static void *write_all(void *argument) {
    transfer *t = argument;
    REQUIRE(write(t->ends[1], t->words, BYTES) == BYTES);
    return NULL;
}

static void begin_long_write(int layer) {
    transfer *t = &transfers[layer];
    REQUIRE(pipe(t->ends) == 0 && fcntl(t->ends[1], F_SETPIPE_SZ, 1) > 0);
    t->words = x[layer + 1].words;
    t->thread = start(write_all, t);
    REQUIRE(poll(&(struct pollfd){t->ends[0], POLLIN, 0}, 1, -1) == 1);
}

static void end_transfer(const transfer *t) {
    pthread_join(t->thread, NULL);
    close(t->ends[0]);
    close(t->ends[1]);
}

static void end_long_writes(void) {
    static uint64_t words[WORDS];
    for (int i = 0; i < LAYERS; i++) {
        for (ssize_t done = 0, count; done < BYTES; done += count)
            REQUIRE((count = read(transfers[i].ends[0], (char *)words + done, BYTES - done)) > 0);
        REQUIRE(sum_of(words, WORDS) == sums[i + 1]);
        end_transfer(&transfers[i]);
    }
}

static void *receive_two_words(void *argument) {
    transfer *t = argument;
    REQUIRE(recv(t->ends[0], t->words, 16, MSG_WAITALL) == 16);
    return NULL;
}

static void begin_long_reads(void) {
    for (int i = 0; i < LAYERS; i++) {
        transfer *t = &transfers[i];
        t->words = matrices[i].words + WORDS / 2;
        uint64_t same = *t->words;
        REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, t->ends) == 0);
        REQUIRE(write(t->ends[1], &same, 8) == 8);
        t->thread = start(receive_two_words, t);
        for (int unread = 1; unread; usleep(100))
            REQUIRE(ioctl(t->ends[0], FIONREAD, &unread) == 0);
    }
}

static void end_long_reads(void) {
    for (int i = 0; i < LAYERS; i++) {
        REQUIRE(write(transfers[i].ends[1], &seen, 8) == 8);
        end_transfer(&transfers[i]);
    }
}

/* Pins. The library does not wrap uname, so that stands for a device. */

static void write_like_a_device(tensor t) {
    struct utsname *middle = (struct utsname *)&t.words[WORDS / 2];
    REQUIRE(uname(middle) == 0);
    memset(middle, 1, sizeof *middle);
}

static void use_lent(void (*lend)(const void *, size_t), const tensor *tensors) {
    for (int i = 0; i < LAYERS; i++) {
        lend(tensors[i].words + WORDS / 2, sizeof(struct utsname));
        write_like_a_device(tensors[i]);
        ebb_take_back(tensors[i].words + WORDS / 2, sizeof(struct utsname));
    }
}

static void lend_activations(void) {
    use_lent(ebb_lend, &x[1]);
}

static void lend_matrices(void) {
    use_lent(ebb_lend, matrices);
}

static void lend_to_device(void) {
    use_lent(ebb_lend_to_device, &x[1]);
}

static void begin_nested_loans(void) {
    for (int i = 0; i < LAYERS; i++) {
        ebb_lend(matrices[i].words + WORDS / 2, sizeof(struct utsname));
        ebb_lend(matrices[i].words + WORDS / 2, sizeof(struct utsname));
        ebb_take_back(matrices[i].words + WORDS / 2, sizeof(struct utsname));
    }
}

static void end_nested_loans(void) {
    for (int i = 0; i < LAYERS; i++) {
        write_like_a_device(matrices[i]);
        ebb_take_back(matrices[i].words + WORDS / 2, sizeof(struct utsname));
    }
}

static void pin_until_freed(tensor t) {
    int ends[2];
    REQUIRE(pipe(ends) == 0 && vmsplice(ends[1], &(struct iovec){t.words, 8}, 1, 0) == 8);
    close(ends[0]);
    close(ends[1]);
}

static void pin_activations(void) {
    for (int i = 1; i <= LAYERS; i++) {
        pin_until_freed(x[i]);
        write_like_a_device(x[i]);
    }
}

static void pin_matrices(void) {
    for (int i = 0; i < LAYERS; i++)
        pin_until_freed(matrices[i]);
}

static void write_pinned_matrices(void) {
    for (int i = 0; i < LAYERS; i++)
        write_like_a_device(matrices[i]);
}

static void lend_neighbor(void) {
    ebb_lend(spare.words, spare.count * 8);
}

static void escape_sources(void) {
    ebb_escape(gain.words);
    for (int i = 0; i < LAYERS; i++)
        ebb_escape(matrices[i].words);
}

/* Forks and signals. */

static void use_in_child(void) {
    pid_t child = fork();
    int status;
    if (child == 0) {
        check_activations();
        for (int i = 0; i < LAYERS; i++) {
            write_like_a_device(matrices[i]);
            write_like_a_device(x[i + 1]);
        }
        _exit(0);
    }
    REQUIRE(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

static void on_signal(int number) {
    if (number == SIGUSR1)
        give_to_write();
    else
        check_activations();
}

static void raise_once(int number) {
    static bool raised;
    if (raised)
        return;
    raised = true;
    REQUIRE(sigaction(number, &(struct sigaction){.sa_handler = on_signal}, NULL) == 0);
    raise(number);
}

static void write_in_handler(const op_call *call) {
    (void)call;
    raise_once(SIGUSR1);
}

static void read_in_handler(const op_call *call) {
    (void)call;
    raise_once(SIGUSR2);
}

/* As a library might, the first time that it runs on a thread. */
static void allocate_in_replay(const op_call *call) {
    (void)call;
    ebb_free(new_tensor((size_t)16 * WORDS).words);
}

static sigjmp_buf recovery;
static volatile char *own_page;

static void on_own_fault(int number, siginfo_t *info, void *context) {
    (void)number, (void)context;
    REQUIRE(info->si_addr == own_page);
    if (is_route("read_in_own_handler"))
        check_activations();
    siglongjmp(recovery, 1);
}

static void fault_and_recover(void) {
    if (!sigsetjmp(recovery, 1))
        REQUIRE(*own_page && false);
}

static void handle_own_faults(void) {
    struct sigaction action = {.sa_sigaction = on_own_fault, .sa_flags = SA_SIGINFO}, old, own;
    own_page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(sigaction(SIGSEGV, &action, &old) == 0);
    fault_and_recover();
    check_activations();
    fault_and_recover();
    REQUIRE(sigaction(SIGSEGV, &old, &own) == 0 && own.sa_sigaction == on_own_fault);
}

/* As Python's faulthandler does. */
static void report_crash(int number) {
    if (write(STDOUT_FILENO, "crashed\n", 8) != 8)
        _exit(1);
    signal(number, SIG_DFL);
    raise(number);
}

static void crash(void) {
    signal(SIGSEGV, report_crash);
    check_activations();
    REQUIRE(write(STDOUT_FILENO, "read\n", 5) == 5);
    own_page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *own_page = 1;
}

static const route routes[] = {
    {"read", .at_peak = check_activations},
    {"read_in_threads", .at_peak = read_in_threads},
    {"read_at_any_time", read_at_any_time, .after_step = stop_reading},
    {"read_in_every_other_step", .at_peak = read_in_every_other_step},
    {"write_source", .at_peak = write_matrices},
    {"write_in_threads", .at_peak = write_in_threads},
    {"write_dropped", .at_peak = write_activations},
    {"write_before_drop", .after_layer = write_new_activation},
    {"write_edges", .at_peak = write_edges},
    {"write_edges_between_ops", .after_layer = write_gain},
    {"write_edges_and_free", .after_layer = write_noise},
    {"write_edge_in_replay", .in_replay = write_in_replay, undo_additions},
    {"write_edge_in_update", .in_replay = write_in_update, undo_additions},
    {"read_in_replay", .in_replay = read_in_replay},
    {"write_call", .at_peak = give_to_write},
    {"fwrite_call", .at_peak = give_to_fwrite},
    {"send_call", .at_peak = give_to_send},
    {"writev_call", .at_peak = give_to_writev},
    {"read_call", .at_peak = give_to_read},
    {"readv_call", .at_peak = give_to_readv},
    {"long_write_call", .after_layer = begin_long_write, .at_peak = end_long_writes},
    {"long_read_call", begin_long_reads, .at_peak = end_long_reads},
    {"lend_dropped", .at_peak = lend_activations},
    {"lend_source", .at_peak = lend_matrices},
    {"lend_to_device", .at_peak = lend_to_device},
    {"lend_early", begin_nested_loans, .at_peak = end_nested_loans},
    {"pin_dropped", .at_peak = pin_activations},
    {"pin_early", pin_matrices, .at_peak = write_pinned_matrices},
    {"lend_neighbor", .before_step = lend_neighbor},
    {"escape", .at_peak = escape_sources},
    {"fork", .at_peak = use_in_child},
    {"write_call_in_handler", .in_replay = write_in_handler},
    {"read_in_handler", .in_replay = read_in_handler},
    {"allocate_in_replay", .in_replay = allocate_in_replay},
    {"own_faults", .at_peak = handle_own_faults},
    {"read_in_own_handler", .at_peak = handle_own_faults},
    {"crash", .at_peak = crash},
    {"nondeterministic", .at_peak = NULL},
    {"failing", .at_peak = NULL},
    {"one_differs", .at_peak = NULL},
    {"one_fails", .at_peak = NULL},
};

static bool in_main;

/* With SEALED_TABLES set, the library cannot rewrite the loader's tables as it is loaded. */
EBB_API int mprotect(void *addr, size_t len, int prot) {
    if (in_main || !getenv("SEALED_TABLES"))
        return (int)syscall(SYS_mprotect, addr, len, prot);
    errno = EPERM;
    return -1;
}

int main(int argc, char **argv) {
    in_main = true;
    pthread_atfork(lock_runtime, unlock_runtime, unlock_runtime);
    REQUIRE(argc == 2 || argc == 5);
    for (size_t i = 0; argc == 5 && i < sizeof routes / sizeof *routes; i++)
        taken = strcmp(routes[i].name, argv[2]) == 0 ? routes[i] : taken;
    REQUIRE(argc == 2 || taken.name);
    file = memfd_create("scratch", 0);
    REQUIRE(ftruncate(file, BYTES) == 0);
    if (getenv("ENABLE_PLAN")) {
        block_early();
        REQUIRE(ebb_enable(getenv("ENABLE_PLAN"), NULL, NULL) > 0);
    }
    ebb_use_recipes();
    gain = random_tensor(SMALL_WORDS);
    spare = random_tensor(SMALL_WORDS);
    for (int i = 0; i < LAYERS; i++)
        matrices[i] = random_tensor(WORDS);
    for (long step = 0; step < strtol(argv[1], NULL, 10); step++) {
        strays =
            taken.name && step >= strtol(argv[3], NULL, 10) && step <= strtol(argv[4], NULL, 10);
        train_with_recipes();
        if (strays && taken.after_step)
            taken.after_step();
    }
    for (int i = 0; i < LAYERS; i++)
        seen = mix(seen, sum_of(matrices[i].words, WORDS));
    printf("%016" PRIx64 "\n", seen);
    return 0;
}
