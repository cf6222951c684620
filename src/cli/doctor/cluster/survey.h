/* All that the leader finds out about a job. Cards and results are the ranks' own words, and may hold
 * anything. */
#pragma once

#include "cli/doctor/cluster/member.h"
#include "cli/doctor/cluster/probe.h"

enum { FEW_HOSTS = 8 };

#define NOBODY UINT32_MAX

struct site {
	char *name;     /* Its host's, made unique. */
	uint32_t ranks; /* How many it has. */
	uint32_t first,
		second; /* The rank that stands for it, and the one that that calls here; or NOBODY. */
};

struct rank {
	json_t *card; /* NULL if it never came. */
	uint32_t site;
	bool staying; /* It awaits orders. */
	bool lost;    /* It came, and then fell silent. */
};

struct link {
	uint32_t from, to; /* Ranks. */
	uint32_t from_site, to_site;
	json_t *result; /* As from probe_call(), or NULL. */
	bool due;
	bool slow;           /* It is between hosts, and far below the usual rate. */
	bool chosen_blocked; /* As its first result said. */
};

struct survey {
	struct venue *venue;
	struct rank *ranks;
	struct site *sites;
	struct link *links;
	uint32_t rank_count, site_count;
	size_t link_count;
	/* In MiB/s: the median of each host's best link to or from another, so that many slow links do not
	 * lower it. */
	double usual_rate;
};

#define survey_for_each_link(link, survey)                                                                   \
	for (struct link * (link) = (survey)->links; (link) < (survey)->links + (survey)->link_count;        \
	     (link)++)

/* The leader's whole part. */
struct survey survey_lead(const struct member *member, struct venue *venue);
void survey_free(struct survey *survey);

enum stage link_stage(const struct link *link);

/* A result's `rtt_us` or `mib_per_s`; 0 unless it was measured. */
double link_figure(const struct link *link, const char *name);

static inline bool link_is_local(const struct link *link)
{
	return link->from_site == link->to_site;
}

/* One of a card's `networks`: the first with that member, or the callee's that a working link took. Or NULL.
 */
const json_t *network_with(const json_t *card, const char *member, const char *value);
const json_t *link_network(const struct survey *survey, const struct link *link);

/* Sorts them. 0 for none. */
double median(double *values, size_t count);
