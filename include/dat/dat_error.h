/* DAT 1.2's return codes. */
#include <dat/udat_config.h>

#include <dat2/dat_error.h>
