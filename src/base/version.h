/* ebbtide's version, which the build and the packages read from here. */
#ifndef EBB_BASE_VERSION_H
#define EBB_BASE_VERSION_H

#define EBB_VERSION "0.1.0"

#endif
