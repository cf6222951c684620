#include "core/status/table.h"

#include "base/mem/dispose.h"
#include "base/mem/share.h"
#include "base/os/fd.h"
#include "base/os/memory_file.h"
#include "base/sync/process_lock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

static struct {
	struct status_table *table; /* NULL while no adapter is open. */
	int file;
	size_t adapters;
	uint64_t serial;
	uint64_t taken[STATUS_RECORDS / 64]; /* A bit for each record. */
	size_t full_words;                   /* So many at its start have no bit clear. */
} shared;

PROCESS_LOCK(memset(&shared, 0, sizeof shared)) /* A child inherits neither the mapping nor the file. */

static bool give_size(int file, size_t size)
{
	return file >= 0 && size <= share_size_limit() && ftruncate(file, (off_t)size) == 0 &&
	       memory_file_seal(file, true);
}

/* Without a descriptor to spare, the program runs unseen. */
static bool create_table(void)
{
	const int rights = PROT_READ | PROT_WRITE;
	struct status_table *table =
		mmap(NULL, sizeof *table, rights, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (table == MAP_FAILED)
		return false;
	char name[64];
	(void)snprintf(name, sizeof name, STATUS_FILE "%p", (void *)table);
	int file = memory_file_create(name);
	if (give_size(file, sizeof *table) &&
	    mmap(table, sizeof *table, rights, MAP_SHARED | MAP_FIXED, file, 0) == MAP_FAILED) {
		munmap(table, sizeof *table);
		fd_close(file);
		return false;
	}
	madvise(table, sizeof *table, MADV_DONTFORK);
	madvise(table, sizeof *table, MADV_DONTDUMP); /* A core dump would fill in every hole. */
	table->version = STATUS_VERSION;
	shared.table = table;
	shared.file = file;
	return true;
}

/* Takes the first free record, so that few pages are touched. */
static struct status_record *add(const struct status *status, const struct status_record *content)
{
	while (shared.full_words < STATUS_RECORDS / 64 && shared.taken[shared.full_words] == UINT64_MAX)
		shared.full_words++;
	if (shared.full_words == STATUS_RECORDS / 64)
		return NULL;
	uint64_t *word = &shared.taken[shared.full_words];
	uint32_t index = (uint32_t)shared.full_words * 64 + (uint32_t)__builtin_ctzll(~*word);
	*word |= UINT64_C(1) << index % 64;
	shared.table->used = MAX(shared.table->used, index + 1);

	struct status_record *record = &shared.table->records[index];
	const size_t start = offsetof(struct status_record, state);
	memcpy((char *)record + start, (const char *)content + start, sizeof *record - start);
	record->serial = ++shared.serial;
	record->adapter = status->serial;
	atomic_store_explicit(&record->kind, atomic_load_explicit(&content->kind, memory_order_relaxed),
	                      memory_order_release);
	return record;
}

static void drop(struct status_record *record)
{
	if (!record)
		return;
	size_t index = ((uintptr_t)record - (uintptr_t)shared.table->records) / sizeof *record;
	if (index >= STATUS_RECORDS) {
		shared.table->left_out--;
		dispose(record);
		return;
	}
	atomic_store_explicit(&record->kind, RECORD_FREE, memory_order_relaxed);
	shared.taken[index / 64] &= ~(UINT64_C(1) << index % 64);
	shared.full_words = MIN(shared.full_words, index / 64);
}

bool status_open(struct status *status, const char *name, const union address *address,
                 const struct identity *own)
{
	struct status_record content = {RECORD_ADAPTER, .address = *address, .identity = *own};
	memcpy(content.name, name, strnlen(name, sizeof content.name));
	lock();
	bool open = shared.table || create_table();
	if (open) {
		shared.adapters++;
		status->serial = ++shared.serial;
		status->adapter = add(status, &content);
	}
	unlock();
	return open;
}

void status_close(struct status *status)
{
	if (!status->serial)
		return;
	lock();
	drop(status->adapter);
	for (size_t i = 0; i < STATUS_ENDINGS; i++)
		drop(status->endings[i]);
	struct status_table *spent = --shared.adapters ? NULL : shared.table;
	if (spent) {
		fd_close(shared.file);
		shared.table = NULL;
	}
	unlock();
	if (spent)
		munmap(spent, sizeof *spent);
}

struct status_record *status_add(const struct status *status, const struct status_record *content)
{
	lock();
	struct status_record *record = add(status, content);
	unlock();
	return record;
}

struct status_record *status_add_live(const struct status *status, enum record_kind kind)
{
	struct status_record *record = status_add(status, &(struct status_record){.kind = (uint8_t)kind});
	if (!record && (record = calloc(1, sizeof *record))) {
		lock();
		shared.table->left_out++;
		unlock();
	}
	return record;
}

void status_remove(struct status_record *record)
{
	lock();
	drop(record);
	unlock();
}

void status_add_ending(struct status *status, const struct status_record *ending)
{
	lock();
	struct status_record **oldest = &status->endings[status->ending_count++ % STATUS_ENDINGS];
	drop(*oldest);
	*oldest = add(status, ending);
	unlock();
}
