#include "base/process.h"
#include "figures/figure.h"

#include <errno.h>
#include <string.h>

ebb_status ebb_figure_draw(const ebb_figure *figure, const char *format, int width, FILE *file,
                           ebb_error *err) {
    FILE *script = tmpfile();
    if (!script)
        return ebb_fail(err, EBB_IO, "cannot make a temporary file: %s", strerror(errno));
    fprintf(script, "format = '%s'\nwidth = %d\n", format, width);
    ebb_figure_script(figure, script);
    if (fseek(script, 0, SEEK_SET) != 0 || ferror(script) || fflush(file) != 0) {
        int cause = errno;
        fclose(script);
        return ebb_fail(err, EBB_IO, "cannot write a temporary file: %s", strerror(cause));
    }
    int status =
        ebb_run_helper((const char *[]){"gnuplot", "--default-settings", "/dev/stdin", NULL},
                       fileno(script), fileno(file));
    int cause = errno;
    fclose(script);
    if (status < 0)
        return ebb_fail(err, EBB_IO, "figures need gnuplot, which did not start: %s",
                        strerror(cause));
    return status
               ? ebb_fail(err, EBB_IO, "gnuplot could not draw '%s' as %s", figure->title, format)
               : EBB_OK;
}
