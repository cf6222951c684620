/* What `dapple doctor` has found. Unless it is to print JSON, each finding is printed as it comes. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

enum level {
	FINE,
	NOTE,    /* Nothing is wrong, but it may be why something is not there. */
	WARNING, /* Some programs will fail or be slow. */
	PROBLEM, /* What was asked about cannot work. */
	LEVELS
};

struct findings {
	bool json;
	json_t *list;
	unsigned counts[LEVELS];
	json_t *more; /* Further members of the JSON, or NULL. */
};

/* `check` is the stable name that scripts go by. Only FINE has no cure. */
void find(struct findings *findings, enum level level, const char *check, const char *cure,
          const char *pattern, ...) __attribute__((format(printf, 5, 6)));

/* Moves further members into the last finding's JSON. */
void findings_annotate(struct findings *findings, json_t *members);

/* Prints the sum or the JSON, frees the list and returns the exit status. */
int findings_conclude(struct findings *findings);
