/* What dat_ia_open() asks the registry for. The version also selects DAT 1.2 in the headers of dat2/. */
#ifndef _UDAT_CONFIG_H_
#define _UDAT_CONFIG_H_

#define DAT_VERSION_MAJOR 1
#define DAT_VERSION_MINOR 2

/* Fixed, because existing dat.conf lines say "nonthreadsafe" and must match. Dapple is thread-safe anyway. */
#undef DAT_THREADSAFE
#define DAT_THREADSAFE DAT_FALSE

#elif DAT_VERSION_MAJOR != 1
#error "One source file cannot use both <dat/...> and <dat2/...>"
#endif
