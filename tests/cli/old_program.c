/* A program with a built-in adapter name. It prints the libdat2 that it got, and then the adapter. */
#ifdef FOR_DAT_1_2
#include <dat/udat.h>
#else
#include <dat2/udat.h>
#endif
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

__attribute__((constructor)) static void leave_trace(void)
{
	const char *path = getenv("TRACE_OF_RUN");
	if (path)
		close(creat(path, 0600));
}

int main(int argc, char **argv)
{
	Dl_info library;
	if (!dladdr(dlsym(RTLD_DEFAULT, "dat_ia_openv"), &library))
		return 10;
	puts(library.dli_fname);
	if (argc > 1 && argv[1][0] == '-')
		return 0;

	DAT_IA_HANDLE ia;
	DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
	DAT_IA_ATTR adapter;
	if (dat_ia_open("ofa-v2-ib0", 8, &evd, &ia) != DAT_SUCCESS ||
	    dat_ia_query(ia, &evd, DAT_IA_FIELD_ALL, &adapter, 0, NULL) != DAT_SUCCESS)
		return 11;
	puts(adapter.adapter_name);
	return dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG) != DAT_SUCCESS;
}
