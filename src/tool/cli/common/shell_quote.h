/* Quotes words for a POSIX shell, so that a suggested command can be pasted. Release the results
 * with free. */
#ifndef EBB_TOOL_CLI_COMMON_SHELL_QUOTE_H
#define EBB_TOOL_CLI_COMMON_SHELL_QUOTE_H

char *ebb_shell_quote(const char *word);
char *ebb_shell_join(char *const *words); /* at least one, ending in NULL */

#endif
