/* The op by which a recording or a plan shows that its optimizer steps were split into chunks. The
 * PyTorch adapter includes this file too. */
#ifndef EBB_BASE_SPLIT_MARKER_H
#define EBB_BASE_SPLIT_MARKER_H

#define EBB_SPLIT_MARKER_OP "ebbtide::split_lists" /* stored in files */

#endif
