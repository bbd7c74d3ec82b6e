/* Error handling: status codes, the message that goes with a failure, and logging to standard
 * error. */
#ifndef EBB_BASE_ERROR_H
#define EBB_BASE_ERROR_H

typedef enum { EBB_OK, EBB_BAD_INPUT, EBB_IO, EBB_NO_FIT, EBB_NO_MEMORY } ebb_status;

/* The exit status when a program cannot be recorded or run, since the usual statuses belong to the
 * program. */
enum { EBB_EXIT_NOT_STARTED = 125 };

typedef struct {
    char message[1024];
} ebb_error;

/* Formats the message into err. An argument may be err's own message, to add context to it. */
void ebb_error_set(ebb_error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Sets the message and yields the status. */
#define ebb_fail(err, status, ...) (ebb_error_set(err, __VA_ARGS__), (status))

/* Returns from the calling function on any status but EBB_OK. */
#define EBB_TRY(call)                                                                              \
    do {                                                                                           \
        ebb_status tried_status = (call);                                                          \
        if (tried_status != EBB_OK)                                                                \
            return tried_status;                                                                   \
    } while (0)

/* Writes "ebbtide: MESSAGE" to standard error in one write, with control characters replaced. */
void ebb_log(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Set while a line of progress may be on the terminal, so that a message takes its place. */
extern _Atomic _Bool ebb_log_erases_line;
#define EBB_ERASE_LINE "\033[K" /* from the cursor on */

/* Replaces control characters, so that text from a trace cannot drive a terminal. */
void ebb_make_printable(char *text);

#endif
