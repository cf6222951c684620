/* Exists for programs that include it. */
#include <dat/udat_config.h>

#include <dat2/dat_vendor_specific.h>
