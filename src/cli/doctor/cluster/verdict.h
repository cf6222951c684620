/* What a survey means. */
#pragma once

#include "cli/doctor/cluster/survey.h"

/* A set of ranks is an array of their numbers, in rising order. */

/* find(), about some ranks. The text follows their names. */
__attribute__((format(printf, 7, 8))) void accuse(struct findings *findings, const struct survey *survey,
                                                  const json_t *ranks, enum level level, const char *check,
                                                  const char *cure, const char *pattern, ...);

/* Ranks that are absent, unfit, or unlike the rest. Marks in `odd` those whose failed calls that explains. */
void judge_ranks(struct findings *findings, const struct survey *survey, bool odd[]);

void judge_links(struct findings *findings, const struct survey *survey, const bool odd[]);
