/* Reads a file into traces, as every command begins by doing. Prints the processor time, and the
 * kernel's account of the process before and after, as bench/reading.py does for Python. */
#include "tool/import/input.h"

#include <stdio.h>
#include <time.h>

static void print_status(void) {
    FILE *file = fopen("/proc/self/status", "r");
    if (!file)
        return;
    for (char line[256]; fgets(line, sizeof line, file);)
        fputs(line, stdout);
    fclose(file);
}

int main(int argc, char **argv) {
    ebb_traces traces = {0};
    ebb_error err;
    print_status();
    clock_t began = clock();
    ebb_status status = ebb_input_traces((const char *const *)argv + 1, (size_t)argc - 1,
                                         (ebb_trace_filter){.every_device = true}, &traces, &err);
    printf("Seconds: %.6f\n", (double)(clock() - began) / CLOCKS_PER_SEC);
    print_status();
    if (status != EBB_OK)
        ebb_log("%s", err.message);
    ebb_traces_free(&traces);
    return status != EBB_OK;
}
