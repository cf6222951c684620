/* Asking a process's service threads for their snapshots. */
#include "base/mem/share.h"
#include "cli/output.h"
#include "cli/status/status.h"
#include "core/door.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/un.h>
#include <unistd.h>

int call_socket(int type, const char *name, size_t length, struct ucred *owner)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	const struct timeval patience = {.tv_sec = ANSWER_TIMEOUT_S};
	errno = ENAMETOOLONG;
	int connection = length < sizeof address.sun_path ? socket(AF_UNIX, type | SOCK_CLOEXEC, 0) : -1;
	if (connection < 0)
		return -1;
	memcpy(address.sun_path, name, length);
	(void)setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
	(void)setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
	if (connect(connection, (struct sockaddr *)&address,
	            (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length)) == 0 &&
	    getsockopt(connection, SOL_SOCKET, SO_PEERCRED, owner, &(socklen_t){sizeof *owner}) == 0)
		return connection;
	close(connection);
	return -1;
}

/* An object keyed by their names, with @ for the leading zero. A caller's end has its door's name too. */
json_t *list_doors(void)
{
	json_t *doors = json_object();
	FILE *sockets = fopen("/proc/net/unix", "re");
	OWNED_TEXT line = NULL;
	for (size_t room = 0; sockets && getline(&line, &room, sockets) > 0;) {
		char *name = strstr(line, " @" DOOR_PREFIX);
		line[strcspn(line, "\n")] = '\0';
		if (name)
			json_object_set_new(doors, name + 1, json_null());
	}
	if (sockets)
		(void)fclose(sockets);
	return doors;
}

static int take_answer(int memory, uint64_t size, json_t *adapters)
{
	void *shared =
		size >= snapshot_size(0) && size <= snapshot_size(MOST_ROWS) ? share_map(memory, size) : NULL;
	if (!shared)
		return EPROTO;
	struct snapshot *snapshot = must_have(malloc(size)); /* The sender could still change the original. */
	memcpy(snapshot, shared, size);
	munmap(shared, size);
	struct build own = this_build();
	bool valid =
		memcmp(&snapshot->build, &own, sizeof own) == 0 && snapshot_size(snapshot->row_count) == size;
	if (valid)
		json_array_append_new(adapters, describe_snapshot(snapshot));
	free(snapshot);
	return valid ? 0 : EPROTO;
}

static int hear(int connection, json_t *adapters)
{
	uint64_t size;
	int memory;
	ssize_t received = share_receive(connection, &size, sizeof size, 0, &memory);
	if (received <= 0)
		return received < 0 && errno == EAGAIN ? ETIMEDOUT : EBUSY;
	int error = received == sizeof size ? take_answer(memory, size, adapters) : EPROTO;
	if (memory >= 0)
		close(memory);
	return error;
}

/* Anyone can take any name, so only the kernel's word on the owner counts. */
static int knock(const char *door, pid_t process, json_t *adapters)
{
	OWNED_TEXT name = format("%s", door);
	*name = '\0';
	struct ucred owner;
	int connection = call_socket(SOCK_SEQPACKET, name, strlen(door), &owner);
	if (connection < 0)
		return errno == EAGAIN ? ETIMEDOUT : ENOENT;
	bool ours = owner.pid == process && (owner.uid == geteuid() || geteuid() == 0);
	int error = ours ? hear(connection, adapters) : ENOENT;
	close(connection);
	return error;
}

int read_from_doors(pid_t process, const json_t *doors, json_t *adapters)
{
	OWNED_TEXT prefix = format("@" DOOR_PREFIX "%d-", process);
	int result = ENOENT;
	const char *door;
	json_t *unused;
	json_object_foreach ((json_t *)doors, door, unused) {
		int error =
			strncmp(door, prefix, strlen(prefix)) == 0 ? knock(door, process, adapters) : ENOENT;
		if (error && error != ENOENT)
			return error;
		if (!error)
			result = 0;
	}
	return result;
}
