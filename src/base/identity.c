#include "base/identity.h"

#include "base/number.h"

#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

/* MPI's own come first: its ranks inherit those that the batch system gave to a script or a daemon. */
static const struct launcher {
	const char *rank, *ranks;
} launchers[] = {
	{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
	{"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"},
	{"PMI_RANK", "PMI_SIZE"},
	{"MPIRUN_RANK", "MPIRUN_NPROCS"},
	{"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
};

static bool read_number(const char *variable, uint32_t least, uint32_t most, uint32_t *number)
{
	const char *text = secure_getenv(variable);
	return text && number_parse(text, 10, least, most, number);
}

bool launcher_place(uint32_t *rank, uint32_t *ranks)
{
	for (size_t i = 0; i < sizeof launchers / sizeof *launchers; i++)
		if (read_number(launchers[i].ranks, 1, INT32_MAX, ranks) &&
		    read_number(launchers[i].rank, 0, *ranks - 1, rank))
			return true;
	return false;
}

struct identity identity_own(void)
{
	uint32_t rank, ranks;
	struct identity own = {getpid(), .ordinal = launcher_place(&rank, &ranks) ? rank + 1 : 0};
	struct utsname names;
	uname(&names);
	identity_set_host(&own, names.nodename, strlen(names.nodename));
	return own;
}

void identity_set_host(struct identity *identity, const void *name, size_t size)
{
	const char *from = name;
	memset(identity->host, 0, sizeof identity->host);
	for (size_t i = 0; i < size && i < sizeof identity->host; i++)
		identity->host[i] = (char)(from[i] > ' ' && from[i] <= '~' ? from[i] : '?');
}

char *identity_format(const struct identity *identity, char text[static IDENTITY_TEXT_SIZE])
{
	char *end = text;
	*end = '\0';
	if (identity->ordinal)
		end += sprintf(end, "rank %u%s", identity->ordinal - 1, identity->process > 0 ? ", " : "");
	if (identity->process > 0 && *identity->host)
		(void)sprintf(end, "%.*s[%d]", HOST_NAME_BYTES, identity->host, identity->process);
	else if (identity->process > 0)
		(void)sprintf(end, "process %d", identity->process);
	return text;
}
