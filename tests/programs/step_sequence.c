/* step_sequence WORD...: a client of the C API that trains as the words say, in order, and checks
 * every block that it reads. It exits with 99 at a wrong byte.
 *
 *   a12, b5, c1   so many steps of one of three shapes, each with other ops and sizes
 *   v20           so many steps of shape a, each with its own sizes
 *   u             steps of shape a until the planner has ended; prints how many
 *   unmarked, marked, thrice   from here on, a step has no mark, one, or three near its end
 *   close         closes the memory recording's descriptors, and opens the file "mine" in its place
 *   ignore        ignores SIGCHLD
 *   fork          a child trains for a while, and is waited for
 */
#include <ebbtide/ebbtide.h>

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LAYERS = 8, WEIGHT_BYTES = 200000, ACTIVATION_BYTES = 256 << 10, STRIDE = 1021 };

static char *weights[LAYERS], *moments[LAYERS], *gradients[LAYERS];
static int step, marks = 1;

static void require(int condition) {
    if (!condition)
        _exit(99);
}

static char *filled(size_t size_bytes, int value) {
    char *block = ebb_alloc(size_bytes);
    require(block != NULL);
    return memset(block, value, size_bytes);
}

static void check(const char *block, size_t size_bytes, int value) {
    for (size_t i = 0; i < size_bytes; i += STRIDE)
        require(block[i] == (char)value);
}

/* The optimizer's state is born in the first step, and gradients live into the next. */
static void update(int layer) {
    ebb_op_begin("update",
                 (ebb_access[]){{weights[layer], EBB_READ_WRITE},
                                {moments[layer], EBB_READ_WRITE},
                                {gradients[layer], EBB_READ}},
                 3);
    moments[layer] = moments[layer] ? moments[layer] : filled(WEIGHT_BYTES, -step);
    check(gradients[layer], WEIGHT_BYTES, 3 * layer + step);
    check(moments[layer], WEIGHT_BYTES, -step);
    memset(moments[layer], -step - 1, WEIGHT_BYTES);
    memset(weights[layer], layer + step + 1, WEIGHT_BYTES);
    ebb_op_end();
}

static void train(char shape) {
    static const char *const names[][2] = {{"fa", "ba"}, {"fb", "bb"}, {"fc", "bc"}};
    int kind = shape == 'v' ? 0 : shape - 'a';
    size_t size_bytes = ACTIVATION_BYTES + (size_t)kind * 40000;
    size_bytes -= shape == 'v' ? (size_t)(step * 37 % 101) * 640 : 0;
    char *x[LAYERS];
    for (int i = 0; i < LAYERS; i++) {
        ebb_free(gradients[i]);
        ebb_op_begin(names[kind][0], (ebb_access[]){{weights[i], EBB_READ}}, 1);
        check(weights[i], WEIGHT_BYTES, i + step);
        x[i] = filled(size_bytes, 2 * i + step);
        ebb_op_end();
    }
    for (int i = LAYERS - 1; i >= 0; i--) {
        ebb_op_begin(names[kind][1], (ebb_access[]){{weights[i], EBB_READ}, {x[i], EBB_READ}}, 2);
        check(x[i], size_bytes, 2 * i + step);
        gradients[i] = filled(WEIGHT_BYTES, 3 * i + step);
        ebb_op_end();
        ebb_free(x[i]);
    }
    for (int i = 0; i < LAYERS; i++) {
        update(i);
        if (i >= LAYERS - marks)
            ebb_step();
    }
    step++;
}

static int has_planner_thread(void) {
    glob_t names;
    int found = 0;
    require(glob("/proc/self/task/*/comm", 0, NULL, &names) == 0);
    for (size_t i = 0; i < names.gl_pathc; i++) {
        char name[32] = "";
        int fd = open(names.gl_pathv[i], O_RDONLY);
        found |= fd >= 0 && read(fd, name, sizeof name - 1) > 0 && strstr(name, "ebbtide-plan");
        close(fd);
    }
    globfree(&names);
    return found;
}

/* The planner is a child process, and a thread then hands over its answer. */
static void train_until_planned(void) {
    int began = step;
    for (struct rusage usage = {0}; !usage.ru_minflt; getrusage(RUSAGE_CHILDREN, &usage))
        train('a');
    while (has_planner_thread())
        usleep(1000);
    printf("%d\n", step - began);
}

static void replace_recordings(void) {
    int mine = open("mine", O_RDWR | O_CREAT, 0600), replaced = 0;
    for (int fd = 3; fd < 64; fd++) {
        char path[32], target[64] = "";
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
        if (readlink(path, target, sizeof target - 1) > 0 && strstr(target, "ebbtide-recording"))
            replaced += dup2(mine, fd) == fd;
    }
    require(replaced && write(mine, "mine", 4) == 4);
}

static void fork_and_train(void) {
    int status;
    pid_t child = fork();
    for (int i = 0; child == 0 && i < 20; i++)
        train('b');
    if (child == 0)
        _exit(0);
    require(waitpid(child, &status, 0) == child && status == 0);
}

int main(int argc, char **argv) {
    for (int i = 0; i < LAYERS; i++)
        weights[i] = filled(WEIGHT_BYTES, i);
    for (char **word = argv + 1; word < argv + argc; word++) {
        if (strcmp(*word, "unmarked") == 0)
            marks = 0;
        else if (strcmp(*word, "marked") == 0)
            marks = 1;
        else if (strcmp(*word, "thrice") == 0)
            marks = 3;
        else if (strcmp(*word, "close") == 0)
            replace_recordings();
        else if (strcmp(*word, "ignore") == 0)
            signal(SIGCHLD, SIG_IGN);
        else if (strcmp(*word, "fork") == 0)
            fork_and_train();
        else if (strcmp(*word, "u") == 0)
            train_until_planned();
        else
            for (long count = strtol(*word + 1, NULL, 10); count > 0; count--)
                train(**word);
    }
    return 0;
}
