#include "cli/doctor/checks.h"
#include "cli/doctor/loader.h"
#include "cli/locate.h"
#include "cli/output.h"
#include "cli/subprocess.h"

#include <ctype.h>
#include <string.h>

#define CHECK "program"

/* A cure is there to be pasted into a shell. */
static char *run_cure(const char *name)
{
	char *word = must_have(malloc(4 * strlen(name) + 1)), *end = word;
	bool plain = true;
	for (const char *c = name; *c; c++) {
		plain &= isalnum((unsigned char)*c) || strchr("/._-+", *c);
		end = *c == '\'' ? stpcpy(end, "'\\''") : mempcpy(end, c, 1);
	}
	*end = '\0';
	char *cure = format("start it with: dapple run %s%s%s%s", *name == '-' ? "-- " : "", plain ? "" : "'",
	                    word, plain ? "" : "'");
	free(word);
	return cure;
}

static void report_missing(struct findings *findings, const struct process_image *image)
{
	for (size_t i = 1; i < image->count; i++) {
		const struct loaded *object = &image->objects[i];
		if (!object->path && !object->way && strcmp(object->name, LIBDAT) != 0 &&
		    strcmp(object->name, LIBDAT_1_2) != 0)
			find(findings, PROBLEM, CHECK, "install it, or put its folder into LD_LIBRARY_PATH",
			     "%s needs %s, which the loader would not find",
			     image->objects[object->parent].name, object->name);
	}
}

static void report_libdat(struct findings *findings, const char *name, const char *cure,
                          const struct loaded *libdat)
{
	if (!libdat->path)
		find(findings, PROBLEM, CHECK, cure, "%s needs %s, which the loader would not find", name,
		     libdat->name);
	else if (!libdat->binary.is_dapple)
		find(findings, PROBLEM, CHECK, cure, "%s would load %s, through %s, and that is not Dapple",
		     name, libdat->path, libdat->way);
	else
		find(findings, FINE, CHECK, NULL, "%s would load Dapple from %s, through %s", name,
		     libdat->path, libdat->way);
}

/* MPI libraries do that. */
static void report_if_opened_later(struct findings *findings, const char *name, const char *cure,
                                   struct process_image *image)
{
	image_add(image, LIBDAT, 0);
	const struct loaded *libdat = image_find(image, LIBDAT);
	if (libdat && libdat->binary.is_dapple)
		find(findings, FINE, CHECK, NULL,
		     "%s is not linked with libdat2; if it opens that later, it gets Dapple from %s", name,
		     libdat->path);
	else if (libdat && libdat->path)
		find(findings, WARNING, CHECK, cure,
		     "%s is not linked with libdat2; if it opens that later, it gets %s, which is not Dapple",
		     name, libdat->path);
	else
		find(findings, WARNING, CHECK, cure,
		     "%s is not linked with libdat2; if it opens that later, it finds none", name);
}

static void report_dynamic(struct findings *findings, const char *name, const char *cure,
                           struct process_image *image)
{
	report_missing(findings, image);
	const struct loaded *libdat = image_find(image, LIBDAT), *libdat_1_2 = image_find(image, LIBDAT_1_2);
	if (libdat_1_2)
		report_libdat(findings, name, cure, libdat_1_2);
	if (libdat)
		report_libdat(findings, name, cure, libdat);
	if (!libdat && !libdat_1_2)
		report_if_opened_later(findings, name, cure, image);
}

static void report(struct findings *findings, const char *name, struct process_image *image)
{
	const struct binary *program = &image->objects->binary;
	const char *obstacle = binary_obstacle(program);
	const struct loaded *libdat = image_find(image, LIBDAT);
	OWNED_TEXT cure = run_cure(name);
	if (obstacle && !(libdat && libdat->binary.is_dapple && program->kind == BINARY_DYNAMIC)) {
		OWNED_TEXT cause = format("%s", obstacle);
		const char *its_cure = cut_cure(cause);
		find(findings, PROBLEM, CHECK, its_cure, "%s %s", name, cause);
	} else if (program->kind == BINARY_UNREADABLE) {
		find(findings, PROBLEM, CHECK, "name an executable file that you may read",
		     "cannot read %s: %s", name, strerror(program->error));
	} else if (program->kind == BINARY_OTHER) {
		find(findings, WARNING, CHECK, "if it is a script, name the program that it starts",
		     "%s is not a compiled program, so which libdat2 it gets cannot be told", name);
	} else if (program->kind == BINARY_STATIC) {
		find(findings, PROBLEM, CHECK, "link it again, dynamically and with -ldat2",
		     "%s is linked statically, so it cannot be given another libdat2", name);
	} else {
		report_dynamic(findings, name, cure, image);
	}
}

void check_program(struct findings *findings, const char *name)
{
	OWNED_TEXT path = find_program(name);
	if (!path) {
		find(findings, PROBLEM, CHECK, "give its path, such as ./program", "there is no program %s%s",
		     name, strchr(name, '/') ? "" : " in PATH");
		return;
	}
	struct process_image image = image_of(path);
	report(findings, name, &image);
	image_free(&image);
}
