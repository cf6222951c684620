/* uDAPL 1.2: the header that programs include. Link with -ldat. */
#include <dat/dat.h>

#include <dat2/udat.h>
