#include "tool/import/spool/directory.h"

#include "base/alloc.h"
#include "protocol/spool_format.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

char *ebb_spool_read_file(const char *directory, const char *name) {
    char *path = ebb_format("%s/%s", directory, name), *text = NULL;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat info;
    if (fd >= 0 && fstat(fd, &info) == 0 && info.st_size) {
        text = EBB_NEW(char, (size_t)info.st_size + 1);
        if (read(fd, text, (size_t)info.st_size) != info.st_size) {
            free(text);
            text = NULL;
        }
    }
    if (fd >= 0)
        close(fd);
    free(path);
    return text;
}

bool ebb_spool_is_partly_removed(const char *directory) {
    char *path = ebb_format("%s/" EBB_SPOOL_REMOVING, directory);
    bool partly_removed = access(path, F_OK) == 0;
    free(path);
    return partly_removed;
}

/* Avoids opendir, which allocates, because this also runs when memory is exhausted. */
void ebb_spool_remove(const char *directory) {
    int files = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (files < 0)
        return;
    renameat(files, EBB_SPOOL_COMMAND, files, EBB_SPOOL_REMOVING);
    _Alignas(struct dirent64) char entries[4096];
    for (ssize_t count; (count = getdents64(files, entries, sizeof entries)) > 0;)
        for (ssize_t at = 0; at < count;) {
            const struct dirent64 *entry = (const void *)(entries + at);
            if (strcmp(entry->d_name, EBB_SPOOL_REMOVING) != 0)
                unlinkat(files, entry->d_name, 0);
            at += entry->d_reclen;
        }
    unlinkat(files, EBB_SPOOL_REMOVING, 0);
    close(files);
    rmdir(directory);
}
