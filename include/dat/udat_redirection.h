/* Exists for programs that include it. libdat loads no provider that was written for DAT 1.2. */
#include <dat/udat.h>

#include <dat2/udat_redirection.h>
