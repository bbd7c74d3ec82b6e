/* fork handlers for host memory. The child gets a private copy of the blocks, none of them dropped
 * or protected, and uses malloc from then on. */
#ifndef EBB_LIB_SESSION_HOST_FORK_H
#define EBB_LIB_SESSION_HOST_FORK_H

/* Has dropped blocks rebuilt ahead of the fork handlers that have been registered so far. Call it
 * with no lock held. Later calls do nothing. */
void ebb_host_rebuild_before_forks(void);

#endif
