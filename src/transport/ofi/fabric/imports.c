#include "transport/ofi/fabric/imports.h"

#include "base/sync/process_lock.h"

#include <fnmatch.h>
#include <link.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

PROCESS_LOCK()

struct order {
	const char *pattern;
	const struct import *imports;
	size_t count;
};

struct library {
	uintptr_t base, sealed_start, sealed_end; /* The loader has made those pages read-only. */
	uintptr_t tags[DT_NUM];
};

static void store(const struct library *library, uintptr_t slot, void *function)
{
	size_t size = (size_t)getpagesize();
	uintptr_t page = slot & -size;
	bool sealed = page + size > library->sealed_start && page + size <= library->sealed_end;
	if (*(void **)slot == function ||
	    (sealed && mprotect((void *)page, size, PROT_READ | PROT_WRITE) != 0))
		return;
	atomic_store_explicit((_Atomic(void *) *)slot, function, memory_order_relaxed);
	if (sealed)
		mprotect((void *)page, size, PROT_READ);
}

static void relocate(const struct library *library, int table, int size, const struct order *order)
{
	const Elf64_Rela *entries = (void *)library->tags[table];
	const Elf64_Sym *symbols = (void *)library->tags[DT_SYMTAB];
	for (size_t i = 0; symbols && entries && i < library->tags[size] / sizeof *entries; i++) {
		const char *name =
			(char *)library->tags[DT_STRTAB] + symbols[ELF64_R_SYM(entries[i].r_info)].st_name;
		for (size_t j = 0; *name && j < order->count; j++)
			if (strcmp(name, order->imports[j].name) == 0)
				store(library, library->base + entries[i].r_offset,
				      order->imports[j].replacement);
	}
}

static int visit(struct dl_phdr_info *object, size_t size, void *argument)
{
	(void)size;
	const struct order *order = argument;
	if (fnmatch(order->pattern, basename(object->dlpi_name), 0) != 0)
		return 0;
	struct library library = {.base = object->dlpi_addr};
	for (const Elf64_Phdr *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum;
	     part++) {
		uintptr_t start = library.base + part->p_vaddr;
		if (part->p_type == PT_GNU_RELRO) {
			library.sealed_start = start;
			library.sealed_end = start + part->p_memsz;
		}
		for (const Elf64_Dyn *entry = (void *)start; part->p_type == PT_DYNAMIC && entry->d_tag;
		     entry++)
			if (entry->d_tag < DT_NUM)
				library.tags[entry->d_tag] = entry->d_un.d_ptr;
	}
	relocate(&library, DT_JMPREL, DT_PLTRELSZ, order);
	relocate(&library, DT_RELA, DT_RELASZ, order);
	return 0;
}

void imports_replace(const char *pattern, const struct import *imports, size_t count)
{
	lock();
	dl_iterate_phdr(visit, &(struct order){pattern, imports, count});
	unlock();
}
