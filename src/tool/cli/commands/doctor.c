#include "base/process.h"
#include "base/swap_file.h"
#include "base/version.h"
#include "protocol/doctor_result.h"
#include "tool/cli/common/install_dir.h"
#include "tool/cli/common/options.h"

#include <dlfcn.h>
#include <errno.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

enum { OPTION_PYTHON = EBB_OPTION_OWN, EXIT_BROKEN = 1 };
enum { NAME, STATE, FOUND, REMEDY, FIELDS };

/* A line with this name is no finding: it says where torch's own CUPTI is. */
#define CUPTI_HINT "EBBTIDE_CUPTI"
#define OTHER_DIRECTORY                                                                            \
    "Set EBBTIDE_SWAP_DIR to a directory on a local disk; only CPU training needs it"

typedef struct {
    const char *python;
    bool json;
} options;

static error_t parse(int key, char *text, struct argp_state *state) {
    options *o = state->input;
    if (key == OPTION_PYTHON)
        o->python = text;
    else if (key == EBB_OPTION_JSON)
        o->json = true;
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static void examine_home(FILE *file, const options *o) {
    ebb_error err;
    (void)o;
    if (ebb_check_home(&err) == EBB_OK)
        ebb_doctor_print(file, "ebbtide", EBB_DOCTOR_OK, "", "version " EBB_VERSION);
    else
        ebb_doctor_print(file, "ebbtide", EBB_DOCTOR_BROKEN, "Reinstall ebbtide", "%s",
                         err.message);
}

static void examine_python(FILE *file, const options *o) {
    ebb_offer_adapter();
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

static void examine_cuda(FILE *file, const options *o) {
    char *path = ebb_library_path();
    void *library = dlopen(path, RTLD_NOW);
    __typeof__(ebb_doctor_check_cuda) *examine =
        library ? dlsym(library, "ebb_doctor_check_cuda") : NULL;
    (void)o;
    if (examine)
        examine(file);
    else
        ebb_doctor_print(file, "driver", EBB_DOCTOR_BROKEN, "Reinstall ebbtide", "%s", dlerror());
    free(path);
}

static void examine_gnuplot(FILE *file, const options *o) {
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

static void examine_swap(FILE *file, const options *o) {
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
    void (*examine)(FILE *file, const options *o);
} probes[] = {{"ebbtide", examine_home},
              {"torch", examine_python},
              {"driver", examine_cuda},
              {"gnuplot", examine_gnuplot},
              {"swap", examine_swap}};

/* Returns whether it is broken. */
static bool show(char *line, yajl_gen json) {
    static const char *const keys[FIELDS] = {"name", "state", "found", "remedy"};
    char *fields[FIELDS];
    for (int i = 0; i < FIELDS; i++)
        if (!(fields[i] = strsep(&line, "\t\n")) || !line)
            return false; /* something else that Python printed */
    if (strcmp(fields[NAME], CUPTI_HINT) == 0) {
        ebb_set_variable(CUPTI_HINT, fields[FOUND]);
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

/* In a child, since a driver that is broken may crash whoever calls it. */
static bool run_probe(size_t index, const options *o, FILE *findings, yajl_gen json) {
    int status = -1;
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        probes[index].examine(findings, o);
        _exit(0);
    }
    if (child < 0 || waitpid(child, &status, 0) != child || status)
        ebb_doctor_print(findings, probes[index].name, EBB_DOCTOR_BROKEN, "", "the check crashed");
    rewind(findings);
    bool broken = false;
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, findings) > 0;)
        broken |= show(line, json);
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
    options o = {.python = "python3"};
    ebb_parse_command(&parser, argc, argv, 0, &o);
    signal(SIGCHLD, SIG_DFL);

    ebb_error err;
    ebb_status status = EBB_OK;
    bool broken = false;
    yajl_gen json = o.json ? ebb_json_begin(stdout) : NULL;
    if (json)
        ebb_json_array(json, "checks");
    for (size_t i = 0; i < EBB_LENGTH(probes) && status == EBB_OK; i++) {
        FILE *findings = tmpfile();
        if (findings) {
            broken |= run_probe(i, &o, findings, json);
            fclose(findings);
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
