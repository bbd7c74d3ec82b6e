/* `ebbtide doctor`: checks the installation, PyTorch, CUDA, gnuplot and the swap directory. Each
 * check writes its results as lines of tab-separated fields. */
#include "base/alloc.h"
#include "base/process.h"
#include "base/swap_file.h"
#include "base/units.h"
#include "base/version.h"
#include "protocol/doctor_result.h"
#include "tool/cli/commands/commands.h"
#include "tool/cli/common/environment.h"
#include "tool/cli/common/exit_status.h"
#include "tool/cli/common/install_dir.h"
#include "tool/cli/common/options.h"
#include "tool/report/output/json_writer.h"

#include <dlfcn.h>
#include <errno.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

enum { OPTION_PYTHON = EBB_OPTION_FIRST_LOCAL, EXIT_BROKEN = 1 };
enum { NAME, STATE, FOUND, REMEDY, FIELDS };

/* A line with this name is not a result: it gives the path of torch's own CUPTI. */
#define CUPTI_HINT "EBBTIDE_CUPTI"
#define OTHER_DIRECTORY                                                                            \
    "Set EBBTIDE_SWAP_DIR to a directory on a local disk; only CPU training needs it"

typedef struct {
    const char *python;
    bool json;
} doctor_options;

static error_t parse(int key, char *text, struct argp_state *state) {
    doctor_options *o = state->input;
    if (key == OPTION_PYTHON)
        o->python = text;
    else if (key == EBB_OPTION_JSON)
        o->json = true;
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static void check_install(FILE *file, const doctor_options *o) {
    ebb_error err;
    (void)o;
    if (ebb_check_install(&err) == EBB_OK)
        ebb_doctor_print(file, "ebbtide", EBB_DOCTOR_OK, "", "version " EBB_VERSION);
    else
        ebb_doctor_print(file, "ebbtide", EBB_DOCTOR_BROKEN, "Reinstall ebbtide", "%s",
                         err.message);
}

static void check_python(FILE *file, const doctor_options *o) {
    ebb_add_adapter_to_pythonpath();
    int status = ebb_run_subprocess((const char *[]){o->python, "-m", "ebbtide_torch.doctor", NULL},
                                    -1, fileno(file));
    if (status < 0)
        ebb_doctor_print(file, "torch", EBB_DOCTOR_MISSING,
                         "Pass --python with the Python that you train with", "cannot run %s: %s",
                         o->python, strerror(errno));
    else if (status)
        ebb_doctor_print(file, "torch", EBB_DOCTOR_BROKEN, "ebbtide needs Python 3.10 or later",
                         "%s failed during the check", o->python);
}

static void check_cuda(FILE *file, const doctor_options *o) {
    char *path = ebb_library_path();
    void *library = dlopen(path, RTLD_NOW);
    __typeof__(ebb_doctor_check_cuda) *check =
        library ? dlsym(library, "ebb_doctor_check_cuda") : NULL;
    (void)o;
    if (check)
        check(file);
    else
        ebb_doctor_print(file, "driver", EBB_DOCTOR_BROKEN, "Reinstall ebbtide", "%s", dlerror());
    free(path);
}

static void check_gnuplot(FILE *file, const doctor_options *o) {
    char version[128] = "";
    FILE *answer = tmpfile();
    (void)o;
    if (answer &&
        ebb_run_subprocess((const char *[]){"gnuplot", "--version", NULL}, -1, fileno(answer)) ==
            0 &&
        pread(fileno(answer), version, sizeof version - 1, 0) > 0)
        ebb_doctor_print(file, "gnuplot", EBB_DOCTOR_OK, "", "%.*s", (int)strcspn(version, "\n"),
                         version);
    else
        ebb_doctor_print(file, "gnuplot", EBB_DOCTOR_MISSING,
                         "Install gnuplot (gnuplot-nox on Debian)",
                         "it does not run, so reports have tables but no figures");
    if (answer)
        fclose(answer);
}

static void check_swap(FILE *file, const doctor_options *o) {
    const char *directory = ebb_swap_directory();
    struct statfs info;
    ebb_link link;
    ebb_error err;
    (void)o;
    if (ebb_measure_disk_bandwidth(&link, &err) != EBB_OK) {
        ebb_doctor_print(file, "swap", EBB_DOCTOR_BROKEN, OTHER_DIRECTORY, "%s", err.message);
    } else if (statfs(directory, &info) != 0) {
        ebb_doctor_print(file, "swap", EBB_DOCTOR_BROKEN, OTHER_DIRECTORY, "cannot check %s: %s",
                         directory, strerror(errno));
    } else if (info.f_type == TMPFS_MAGIC) {
        ebb_doctor_print(file, "swap", EBB_DOCTOR_MISSING, OTHER_DIRECTORY,
                         "%s is in RAM (tmpfs), so swapping there saves no memory", directory);
    } else {
        ebb_doctor_print(file, "swap", EBB_DOCTOR_OK, "", "%s, with %s free", directory,
                         ebb_size_text(info.f_bavail * (uint64_t)info.f_bsize).text);
        ebb_doctor_print(file, "swap link", EBB_DOCTOR_OK, "", "%s", ebb_describe_link(&link).text);
    }
}

static const struct {
    const char *name;
    void (*check)(FILE *file, const doctor_options *o);
} checks[] = {{"ebbtide", check_install},
              {"torch", check_python},
              {"driver", check_cuda},
              {"gnuplot", check_gnuplot},
              {"swap", check_swap}};

/* Prints one result line. Returns whether it reports a failure. */
static bool print_result(char *line, yajl_gen json) {
    static const char *const keys[FIELDS] = {"name", "state", "found", "remedy"};
    char *fields[FIELDS];
    for (int i = 0; i < FIELDS; i++)
        if (!(fields[i] = strsep(&line, "\t\n")) || !line)
            return false; /* something else that Python printed */
    if (strcmp(fields[NAME], CUPTI_HINT) == 0) {
        ebb_setenv(CUPTI_HINT, fields[FOUND]);
        return false;
    }
    if (json) {
        ebb_json_object(json, NULL);
        for (int i = 0; i < FIELDS; i++)
            ebb_json_text(json, keys[i], *fields[i] ? fields[i] : NULL);
        yajl_gen_map_close(json);
    } else {
        ebb_make_printable(fields[FOUND]);
        printf("%-8s %-13s %s\n", fields[STATE], fields[NAME], fields[FOUND]);
        if (*fields[REMEDY])
            printf("%23s%s.\n", "", fields[REMEDY]);
    }
    return strcmp(fields[STATE], EBB_DOCTOR_BROKEN) == 0;
}

/* Runs in a child process, since a broken driver may crash its caller. */
static bool run_check(size_t index, const doctor_options *o, FILE *results, yajl_gen json) {
    int status = -1;
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        checks[index].check(results, o);
        _exit(0);
    }
    if (child < 0 || waitpid(child, &status, 0) != child || status)
        ebb_doctor_print(results, checks[index].name, EBB_DOCTOR_BROKEN, "", "the check crashed");
    rewind(results);
    bool broken = false;
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, results) > 0;)
        broken |= print_result(line, json);
    free(line);
    return broken;
}

int ebb_command_doctor(int argc, char **argv) {
    static const struct argp_option own[] = {
        {"python", OPTION_PYTHON, "PROGRAM", 0, "The Python that you train with (default: python3)",
         0},
        EBB_JSON_OPTION,
        {0},
    };
    static const struct argp parser = {own, parse,
                                       .doc =
                                           "Check PyTorch, the CUDA driver, CUPTI, gnuplot and the "
                                           "swap directory, and say how to fix what is wrong."};
    doctor_options o = {.python = "python3"};
    ebb_parse_command(&parser, argc, argv, 0, &o);
    signal(SIGCHLD, SIG_DFL);

    ebb_error err;
    ebb_status status = EBB_OK;
    bool broken = false;
    yajl_gen json = o.json ? ebb_json_begin(stdout) : NULL;
    if (json)
        ebb_json_array(json, "checks");
    for (size_t i = 0; i < EBB_LENGTH(checks) && status == EBB_OK; i++) {
        FILE *results = tmpfile();
        if (results) {
            broken |= run_check(i, &o, results, json);
            fclose(results);
        } else {
            status = ebb_fail(&err, EBB_IO, "cannot make a temporary file: %s", strerror(errno));
        }
    }
    if (json) {
        yajl_gen_array_close(json);
        ebb_json_end(json);
    }
    int exit_status = ebb_finish_command(status, &err);
    return exit_status || !broken ? exit_status : EXIT_BROKEN;
}
