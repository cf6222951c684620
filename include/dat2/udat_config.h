/* What dat_ia_open() asks the registry for. */
#ifndef _UDAT_CONFIG_H_
#define _UDAT_CONFIG_H_

#define DAT_VERSION_MAJOR 2
#define DAT_VERSION_MINOR 0

/* Fixed, because existing dat.conf lines say "nonthreadsafe" and must match. Dapple is thread-safe anyway. */
#undef DAT_THREADSAFE
#define DAT_THREADSAFE DAT_FALSE

#ifndef DAT_EXTENSIONS
#define DAT_EXTENSIONS 1
#endif

#endif
