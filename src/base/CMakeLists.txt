add_library(base STATIC address.c identity.c log.c log_file.c names.c settings.c text_file.c
	loop/acceptor.c loop/callers.c loop/heap.c loop/loop.c
	mem/dispose.c mem/guarded.c mem/pool.c mem/share.c mem/strerror.c mem/table.c
	os/fd.c os/memory_file.c os/random.c os/signals.c os/sysfs.c os/thread.c
	sync/lock.c)
set_target_properties(base PROPERTIES C_VISIBILITY_PRESET hidden)
