/* Limits of a plan, by which both the library and the command size their arrays. */
#ifndef EBB_PROTOCOL_LIMITS_H
#define EBB_PROTOCOL_LIMITS_H

#define EBB_MAX_PARTS 8 /* the kinds of step, or of training thread, in one plan */

#endif
