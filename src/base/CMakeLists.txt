add_library(base STATIC acceptor.c address.c dispose.c fd.c heap.c lock.c log.c loop.c pool.c settings.c share.c
	text_file.c thread.c)
set_target_properties(base PROPERTIES C_VISIBILITY_PRESET hidden)
