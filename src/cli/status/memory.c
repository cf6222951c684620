/* Reading a process's adapters from outside, which needs no help from it. */
#include "base/mem/dispose.h"
#include "cli/output.h"
#include "cli/status/status.h"
#include "core/monitor.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

enum { MOST_DATA = 1 << 23, MOST_PROVIDERS = 64, MOST_ADAPTERS = 1 << 12, ATTEMPTS = 8 };

struct memory {
	struct view view;
	int file;
};

static bool read_memory(const struct view *view, void *to, const void *from, size_t size)
{
	const struct memory *memory = container_of(view, struct memory, view);
	return pread(memory->file, to, size, (off_t)(uintptr_t)from) == (ssize_t)size;
}

/* Returns its address, or 0. */
static uintptr_t find_anchor(const struct view *view, uintptr_t start, size_t size, struct anchor *anchor)
{
	static char data[MOST_DATA];
	if (size > sizeof data || !view->read(view, data, (const void *)start, size))
		return 0;
	for (size_t offset = 0; offset + sizeof *anchor <= size; offset += sizeof(void *)) {
		memcpy(anchor, data + offset, sizeof *anchor);
		if (memcmp(anchor->mark, ANCHOR_MARK, sizeof anchor->mark) == 0 &&
		    (uintptr_t)anchor->self == start + offset)
			return start + offset;
	}
	return 0;
}

/* False if an adapter closed meanwhile. */
static bool read_monitors(const struct view *view, const struct list *head, json_t *adapters)
{
	struct list node;
	if (!view->read(view, &node, head, sizeof node))
		return false;
	for (const struct list *last = head, *at; (at = node.next) != head; last = at) {
		if (json_array_size(adapters) == MOST_ADAPTERS || !view->read(view, &node, at, sizeof node) ||
		    node.previous != last)
			return false;
		_Static_assert(offsetof(struct monitor, node) == 0, "one address for both");
		struct snapshot *snapshot = snapshot_take(view, (const void *)at);
		dispose_flush();
		if (!snapshot)
			return false;
		json_array_append_new(adapters, describe_snapshot(snapshot));
		free(snapshot);
	}
	return true;
}

static int read_provider(const struct view *view, uintptr_t start, size_t size, json_t *adapters)
{
	struct anchor anchor;
	uintptr_t at = find_anchor(view, start, size, &anchor);
	if (!at || !anchor.build.layout) /* It is still being loaded. */
		return ENOENT;
	struct build own = this_build();
	if (memcmp(&anchor.build, &own, sizeof own) != 0)
		return EPROTO;
	json_auto_t *found = json_array();
	bool whole = false;
	for (int attempt = 0; attempt < ATTEMPTS && !whole; attempt++) {
		json_array_clear(found);
		whole = read_monitors(view, (const void *)(at + offsetof(struct anchor, monitors)), found);
	}
	json_array_extend(adapters, found);
	return whole ? 0 : EBUSY;
}

/* Whether a line of /proc/PID/maps is a provider's data. */
static bool is_provider_data(const char *line, uintptr_t *start, size_t *size)
{
	char *rest;
	*start = strtoull(line, &rest, 16);
	*size = strtoull(rest + (*rest == '-'), &rest, 16) - *start;
	const char *file = strrchr(rest, '/');
	return strncmp(rest, " rw-p", strlen(" rw-p")) == 0 && file &&
	       strncmp(file, "/libdap", strlen("/libdap")) == 0;
}

int read_from_memory(pid_t process, json_t *adapters)
{
	OWNED_TEXT maps_path = format("/proc/%d/maps", process);
	OWNED_TEXT memory_path = format("/proc/%d/mem", process);
	FILE *maps = fopen(maps_path, "re");
	if (!maps)
		return errno == EACCES ? EACCES : ESRCH;
	struct memory memory = {{read_memory}, .file = -1};
	OWNED_TEXT line = NULL;
	int result = ENOENT;
	uintptr_t start;
	for (size_t room = 0, size, providers = 0;
	     providers < MOST_PROVIDERS && getline(&line, &room, maps) > 0;) {
		if (!is_provider_data(line, &start, &size))
			continue;
		providers++;
		if (memory.file < 0 && (memory.file = open(memory_path, O_RDONLY | O_CLOEXEC)) < 0) {
			result = errno == EACCES || errno == EPERM ? EPERM : ESRCH;
			break;
		}
		int error = read_provider(&memory.view, start, size, adapters);
		if (error != ENOENT && (result == ENOENT || error))
			result = error;
	}
	if (memory.file >= 0)
		close(memory.file);
	(void)fclose(maps);
	return result;
}
