#include "protocol/control/message.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_DIGITS = 14 };

const char *const ebb_ctl_setting_names[] = {"steps", "pause-at", "resume-at"};
const char *const ebb_recorder_state_names[] = {"recording", "paused", "finished", "failed"};

ebb_status ebb_ctl_parse_setting(ebb_ctl_request *request, const char *text, ebb_error *err) {
    size_t length = strcspn(text, "="), setting = 0;
    while (setting < EBB_SETTING_COUNT &&
           (strlen(ebb_ctl_setting_names[setting]) != length ||
            strncmp(ebb_ctl_setting_names[setting], text, length) != 0))
        setting++;
    if (setting == EBB_SETTING_COUNT || !text[length])
        return ebb_fail(err, EBB_BAD_INPUT,
                        "'%s' is not a setting; give steps=N, pause-at=N or resume-at=N", text);
    const char *value = text + length + 1, *digits = value + (*value == '+');
    size_t count = strspn(digits, "0123456789");
    ebb_ctl_value parsed = {strtoull(digits, NULL, 10), true, *value == '+'};
    if (strcmp(value, "none") != 0 && (digits[count] || count > MAX_DIGITS || !parsed.value))
        return ebb_fail(err, EBB_BAD_INPUT,
                        "%s: '%s' is not a number of steps from 1, +N for N from now, or none",
                        ebb_ctl_setting_names[setting], value);
    request->values[setting] = parsed;
    return EBB_OK;
}
