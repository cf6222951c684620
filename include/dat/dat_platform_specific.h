/* DAT's basic types on Linux, with the system headers that programs for DAT 1.2 expect to get. */
#include <dat2/dat_platform_specific.h>
#include <inttypes.h>
#include <netinet/in.h>
