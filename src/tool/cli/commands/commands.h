/* The subcommands of `ebbtide`, one file each. Each takes argv from its own name on, and returns
 * the exit status. */
#ifndef EBB_TOOL_CLI_COMMANDS_COMMANDS_H
#define EBB_TOOL_CLI_COMMANDS_COMMANDS_H

int ebb_command_record(int argc, char **argv);
int ebb_command_import(int argc, char **argv);
int ebb_command_info(int argc, char **argv);
int ebb_command_report(int argc, char **argv);
int ebb_command_plan(int argc, char **argv);
int ebb_command_run(int argc, char **argv);
int ebb_command_export(int argc, char **argv);
int ebb_command_ctl(int argc, char **argv);
int ebb_command_doctor(int argc, char **argv);
int ebb_command_plan_helper(int argc, char **argv);

#endif
