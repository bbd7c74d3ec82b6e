/* Runs gnuplot to render a figure as SVG, PNG or PDF. */
#include "base/process.h"
#include "tool/report/figures/figure.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static FILE *open_scratch(void) {
    int fd = memfd_create("ebbtide-figure", MFD_CLOEXEC);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "w+");
    if (!file && fd >= 0)
        close(fd);
    return file;
}

static ebb_status no_scratch(ebb_error *err) {
    return ebb_fail(err, EBB_NO_MEMORY, "cannot hold a figure in memory: %s", strerror(errno));
}

static ebb_status run_gnuplot(const ebb_figure *figure, const char *format, int width, FILE *script,
                              FILE *picture, ebb_error *err) {
    fprintf(script, "format = '%s'\nwidth = %d\n", format, width);
    ebb_figure_script(figure, script);
    if (fseek(script, 0, SEEK_SET) != 0 || ferror(script))
        return no_scratch(err);
    int status =
        ebb_run_subprocess((const char *[]){"gnuplot", "--default-settings", "/dev/stdin", NULL},
                           fileno(script), fileno(picture));
    if (status < 0)
        return ebb_fail(err, errno == ENOMEM ? EBB_NO_MEMORY : EBB_IO,
                        "figures need gnuplot, which did not start: %s", strerror(errno));
    return status
               ? ebb_fail(err, EBB_IO, "gnuplot could not draw '%s' as %s", figure->title, format)
               : EBB_OK;
}

static ebb_status copy(int picture, FILE *file, ebb_error *err) {
    char piece[BUFSIZ];
    ssize_t count;
    for (off_t at = 0; (count = pread(picture, piece, sizeof piece, at)) > 0; at += count)
        if (fwrite(piece, 1, (size_t)count, file) != (size_t)count)
            return ebb_fail(err, errno == ENOMEM ? EBB_NO_MEMORY : EBB_IO,
                            "cannot write a figure: %s", strerror(errno));
    return count ? no_scratch(err) : EBB_OK;
}

/* gnuplot does not report a full disk, so it draws into memory and we write the file. */
ebb_status ebb_figure_draw(const ebb_figure *figure, const char *format, int width, FILE *file,
                           ebb_error *err) {
    FILE *script = open_scratch(), *picture = script ? open_scratch() : NULL;
    ebb_status status =
        picture ? run_gnuplot(figure, format, width, script, picture, err) : no_scratch(err);
    if (status == EBB_OK)
        status = copy(fileno(picture), file, err);
    if (script)
        fclose(script);
    if (picture)
        fclose(picture);
    return status;
}
