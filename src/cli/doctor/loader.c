#include "cli/doctor/loader.h"

#include "cli/locate.h"
#include "cli/output.h"

#include <libgen.h>
#include <string.h>

enum { MOST_OBJECTS = 1024 };

/* A file of another kind is passed over, as by the loader. */
static bool try_file(struct loaded *object, const char *path, const char *way)
{
	struct binary binary = binary_read(path);
	if (binary.kind != BINARY_DYNAMIC && binary.kind != BINARY_STATIC) {
		binary_free(&binary);
		return false;
	}
	object->binary = binary;
	object->path = format("%s", path);
	object->way = way;
	return true;
}

static char *expand_origin(const char *folder, const char *owner)
{
	static const char *const spellings[] = {"$ORIGIN", "${ORIGIN}"};
	for (size_t i = 0; i < 2; i++) {
		size_t length = strlen(spellings[i]);
		if (strncmp(folder, spellings[i], length) == 0) {
			OWNED_TEXT copy = format("%s", owner);
			return format("%s%s", dirname(copy), folder + length);
		}
	}
	return format("%s", *folder ? folder : ".");
}

static bool try_folders(struct loaded *object, const char *list, const char *owner, const char *way)
{
	if (!list || !*list)
		return false;
	OWNED_TEXT copy = format("%s", list);
	for (char *rest = copy, *item; (item = strsep(&rest, ":"));) {
		OWNED_TEXT folder = expand_origin(item, owner);
		OWNED_TEXT path = format("%s/%s", folder, object->name);
		if (try_file(object, path, way))
			return true;
	}
	return false;
}

/* Its lines read "\tNAME (KIND) => PATH". */
static char *read_cache(void)
{
	char *text = NULL;
	/* NOLINTNEXTLINE(cert-env33-c): a fixed command. */
	FILE *list = popen("/sbin/ldconfig -p 2>/dev/null", "re");
	if (!list || getdelim(&text, &(size_t){0}, '\0', list) < 0) {
		free(text);
		text = format("%s", "");
	}
	if (list)
		pclose(list);
	return text;
}

static bool try_system(struct loaded *object, const char *cache)
{
	static const char way[] = "the system's search path", arrow[] = " => ";
	OWNED_TEXT start = format("\t%s (", object->name);
	for (const char *at = cache; (at = strstr(at, start)) && (at = strstr(at, arrow));) {
		at += strlen(arrow);
		OWNED_TEXT path = format("%.*s", (int)strcspn(at, "\n"), at);
		if (try_file(object, path, way))
			return true;
	}
	OWNED_TEXT system_folder = folder_of_loaded(LIBC_SO);
	OWNED_TEXT folders = format("%s:/lib:/usr/lib", system_folder);
	return try_folders(object, folders, "", way);
}

static bool try_rpaths(const struct process_image *image, struct loaded *object)
{
	if (image->objects[object->parent].binary.runpath)
		return false;
	for (const struct loaded *owner = &image->objects[object->parent];;
	     owner = &image->objects[owner->parent]) {
		if (!owner->binary.runpath &&
		    try_folders(object, owner->binary.rpath, owner->path, "a built-in RPATH"))
			return true;
		if (owner == image->objects)
			return false;
	}
}

static bool search(const struct process_image *image, struct loaded *object)
{
	const struct loaded *program = image->objects, *parent = &image->objects[object->parent];
	if (strchr(object->name, '/'))
		return try_file(object, object->name, "a built-in path");
	const char *variable = program->binary.privileged ? NULL : secure_getenv("LD_LIBRARY_PATH");
	return try_rpaths(image, object) || try_folders(object, variable, program->path, "LD_LIBRARY_PATH") ||
	       try_folders(object, parent->binary.runpath, parent->path, "a built-in RUNPATH") ||
	       try_system(object, image->cache);
}

const struct loaded *image_find(const struct process_image *image, const char *name)
{
	for (size_t i = 1; i < image->count; i++) {
		const struct loaded *object = &image->objects[i];
		if (strcmp(object->name, name) == 0 ||
		    (object->binary.soname && strcmp(object->binary.soname, name) == 0))
			return object;
	}
	return NULL;
}

void image_add(struct process_image *image, const char *name, size_t parent)
{
	if (image->count == MOST_OBJECTS || image_find(image, name))
		return;
	struct loaded *object = &image->objects[image->count++];
	*object = (struct loaded){.name = format("%s", name), .parent = parent};
	(void)search(image, object);
}

static void add_preloads(struct process_image *image)
{
	const char *variable = secure_getenv("LD_PRELOAD");
	OWNED_TEXT copy = format("%s", variable && !image->objects->binary.privileged ? variable : "");
	for (char *rest = copy, *name; (name = strsep(&rest, ": "));)
		if (*name)
			image_add(image, name, 0);
	for (size_t i = 1; i < image->count; i++)
		image->objects[i].way = "LD_PRELOAD";
}

struct process_image image_of(const char *program)
{
	struct process_image image = {must_have(calloc(MOST_OBJECTS, sizeof *image.objects)), 1,
	                              read_cache()};
	/* The program's $ORIGIN is where it really lies. */
	image.objects[0] = (struct loaded){.name = format("%s", program),
	                                   .path = realpath(program, NULL) ?: format("%s", program),
	                                   .binary = binary_read(program)};
	add_preloads(&image);
	for (size_t i = 0; i < image.count; i++) {
		const char *name;
		json_t *unused;
		json_object_foreach (image.objects[i].binary.needed, name, unused)
			image_add(&image, name, i);
	}
	return image;
}

void image_free(struct process_image *image)
{
	for (size_t i = 0; i < image->count; i++) {
		free(image->objects[i].name);
		free(image->objects[i].path);
		binary_free(&image->objects[i].binary);
	}
	free(image->objects);
	free(image->cache);
}
