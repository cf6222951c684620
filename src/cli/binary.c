#include "cli/binary.h"

#include "cli/locate.h"
#include "cli/output.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <link.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

extern const ElfW(Ehdr) __ehdr_start; /* This command's own header, by the linker. */

/* Programs need not have sections, so this goes by the segments, as the loader does. */
static Elf_Data *segment_data(Elf *elf, GElf_Word type, GElf_Addr address, Elf_Type content)
{
	GElf_Phdr segment;
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		GElf_Addr skipped = type == PT_LOAD ? address - segment.p_vaddr : 0;
		if (segment.p_type == type && skipped < segment.p_filesz)
			return elf_getdata_rawchunk(elf, (int64_t)(segment.p_offset + skipped),
			                            segment.p_filesz - skipped, content);
	}
	return NULL;
}

static const char *string_at(const Elf_Data *strings, GElf_Xword offset)
{
	if (offset >= strings->d_size)
		return NULL;
	const char *start = (const char *)strings->d_buf + offset;
	return memchr(start, '\0', strings->d_size - offset) ? start : NULL;
}

static void keep(char **place, const char *text)
{
	free(*place);
	*place = format("%s", text);
}

static void read_dynamic(Elf *elf, Elf_Data *dynamic, struct binary *binary)
{
	static const char own_symbol[] = "\0dapple_mem_alloc";
	GElf_Dyn entry;
	Elf_Data *strings = NULL;
	for (int i = 0; !strings && gelf_getdyn(dynamic, i, &entry) && entry.d_tag != DT_NULL; i++)
		if (entry.d_tag == DT_STRTAB)
			strings = segment_data(elf, PT_LOAD, entry.d_un.d_ptr, ELF_T_BYTE);
	for (int i = 0; strings && gelf_getdyn(dynamic, i, &entry) && entry.d_tag != DT_NULL; i++) {
		const char *text = string_at(strings, entry.d_un.d_val);
		if (text && entry.d_tag == DT_NEEDED)
			json_object_set_new_nocheck(binary->needed, text, json_null());
		else if (text && entry.d_tag == DT_SONAME)
			keep(&binary->soname, text);
		else if (text && entry.d_tag == DT_RPATH)
			keep(&binary->rpath, text);
		else if (text && entry.d_tag == DT_RUNPATH)
			keep(&binary->runpath, text);
	}
	if (binary->soname && strcmp(binary->soname, LIBDAT) == 0)
		binary->is_dapple = memmem(strings->d_buf, strings->d_size, own_symbol, sizeof own_symbol);
	else if (binary->soname && strcmp(binary->soname, LIBDAT_1_2) == 0)
		binary->is_dapple = json_object_get(binary->needed, LIBDAT); /* The old one stood alone. */
}

static enum binary_kind read_elf(Elf *elf, struct binary *binary)
{
	GElf_Ehdr header;
	if (!gelf_getehdr(elf, &header))
		return BINARY_OTHER;
	if (header.e_machine != __ehdr_start.e_machine ||
	    header.e_ident[EI_CLASS] != __ehdr_start.e_ident[EI_CLASS])
		return BINARY_FOREIGN;
	Elf_Data *dynamic = segment_data(elf, PT_DYNAMIC, 0, ELF_T_DYN);
	if (dynamic)
		read_dynamic(elf, dynamic, binary);
	return json_object_size(binary->needed) || binary->soname ? BINARY_DYNAMIC : BINARY_STATIC;
}

static bool is_privileged(int file, const struct stat *status)
{
	return (status->st_mode & S_ISUID && status->st_uid != getuid()) ||
	       (status->st_mode & S_ISGID && status->st_gid != getgid()) ||
	       (getuid() != 0 && fgetxattr(file, "security.capability", NULL, 0) > 0);
}

struct binary binary_read(const char *path)
{
	struct binary binary = {.kind = BINARY_UNREADABLE, .needed = json_object()};
	struct stat status;
	int file = -1;
	if (stat(path, &status) == 0) {
		errno = S_ISDIR(status.st_mode) ? EISDIR : ENOEXEC;
		if (S_ISREG(status.st_mode))
			file = open(path, O_RDONLY | O_CLOEXEC);
	}
	if (file < 0) {
		binary.error = errno;
		return binary;
	}
	binary.privileged = is_privileged(file, &status);
	elf_version(EV_CURRENT);
	Elf *elf = elf_begin(file, ELF_C_READ, NULL);
	binary.kind = read_elf(elf, &binary);
	elf_end(elf);
	close(file);
	return binary;
}

void binary_free(struct binary *binary)
{
	json_decref(binary->needed);
	free(binary->soname);
	free(binary->rpath);
	free(binary->runpath);
}

const char *binary_obstacle(const struct binary *program)
{
	if (program->kind == BINARY_FOREIGN)
		return "is for another processor or word size than this Dapple; use a Dapple that is built "
		       "for the same";
	if (program->kind == BINARY_DYNAMIC && program->privileged)
		return "is set-uid, set-gid or has capabilities, so it ignores LD_PRELOAD and Dapple's "
		       "variables; install Dapple as the system's libdat2, and put the program's adapter "
		       "into /etc/dat.conf";
	return NULL;
}
