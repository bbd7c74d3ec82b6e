#include "lib/host/failure_text.h"

#include "base/swap_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* One call may need several mappings, and other threads may have removed some since. */
enum { MAPPINGS_MARGIN = 32 };

/* These use no stdio, whose buffers may need a mapping. They return 0 on failure. */
static long mappings_limit(void) {
    char text[32] = "";
    int fd = open("/proc/sys/vm/max_map_count", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    ssize_t length = read(fd, text, sizeof text - 1);
    close(fd);
    return length > 0 ? strtol(text, NULL, 10) : 0;
}

static long count_mappings(void) {
    char text[2048];
    long count = 0;
    int fd = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    for (ssize_t length; (length = read(fd, text, sizeof text)) > 0;)
        for (ssize_t i = 0; i < length; i++)
            count += text[i] == '\n';
    close(fd);
    return count;
}

ebb_error ebb_host_failure_text(int cause) {
    ebb_error text;
    long limit = cause == ENOMEM ? mappings_limit() : 0;
    if (limit && count_mappings() + MAPPINGS_MARGIN >= limit)
        ebb_error_set(&text,
                      "the process has reached its limit of %ld memory mappings; raise it with "
                      "'sysctl vm.max_map_count=%ld'",
                      limit, 4 * limit);
    else if (cause == ENOMEM)
        ebb_error_set(&text, "%s", strerror(cause));
    else
        ebb_error_set(&text, "%s (the swap directory is %s)", strerror(cause),
                      ebb_swap_directory());
    return text;
}
