/* The survey as a matrix, a summary and JSON. */
#include "cli/doctor/checks.h"
#include "cli/doctor/cluster/verdict.h"
#include "cli/output.h"
#include "cli/table.h"

#include <string.h>

static const char *const stages[] = {
	[STAGE_UNTRIED] = "untried",
	[STAGE_CALLED] = "no-connection",
	[STAGE_CONNECTED] = "no-transfer",
	[STAGE_SMALL_WORKS] = "only-small",
	[STAGE_WORKS] = "ok",
};

static const struct link *link_between(const struct survey *survey, uint32_t from, uint32_t to)
{
	survey_for_each_link (link, survey)
		if (link->from_site == from && link->to_site == to)
			return link;
	return NULL;
}

static void add_cell(struct table *table, const struct link *link, bool rates)
{
	if (!link || link_stage(link) == STAGE_UNTRIED) {
		table_add(table, "-");
	} else if (link_stage(link) != STAGE_WORKS) {
		table_add(table, "FAILS");
	} else if (!(link_figure(link, "mib_per_s") > 0)) {
		table_add(table, "works");
	} else if (rates) {
		double rate = link_figure(link, "mib_per_s");
		table_add(table, "%s %.*f", text_at(link->result, "path"), rate < 10, rate);
	} else {
		table_add(table, "%.0f", link_figure(link, "rtt_us"));
	}
}

static void print_matrix(const struct survey *survey, bool rates)
{
	char alignments[FEW_HOSTS + 2] = "<";
	memset(alignments + 1, '>', survey->site_count);
	struct table table = {alignments, .indent = "  "};
	say(BOLD, rates ? "Path and MiB/s, from each row to each column\n" : "Round trip in microseconds\n");
	table_add_texts(&table, "", NULL);
	for (uint32_t to = 0; to < survey->site_count; to++)
		table_add(&table, "%s", survey->sites[to].name);
	for (uint32_t from = 0; from < survey->site_count; from++) {
		table_add(&table, "%s", survey->sites[from].name);
		for (uint32_t to = 0; to < survey->site_count; to++)
			add_cell(&table, link_between(survey, from, to), rates);
	}
	table_print(&table);
	putchar('\n');
}

/* As in "between hosts by tcp on eth0", for free(). */
static char *way_of(const struct survey *survey, const struct link *link)
{
	const char *path = *text_at(link->result, "path") ? text_at(link->result, "path") : "the adapter";
	if (link_is_local(link))
		return format("within a host by %s", path);
	const char *interface = text_at(link_network(survey, link), "interface");
	return format("between hosts by %s%s%s", path, *interface ? " on " : "", interface);
}

static void sum_up_way(struct findings *findings, const struct survey *survey, const char *way,
                       const json_t *links)
{
	size_t count = json_array_size(links);
	double *rates = must_have(calloc(2 * count, sizeof *rates)), *times = rates + count;
	for (size_t i = 0; i < count; i++) {
		const struct link *link = &survey->links[json_integer_value(json_array_get(links, i))];
		rates[i] = link_figure(link, "mib_per_s");
		times[i] = link_figure(link, "rtt_us");
	}
	double rate = median(rates, count);
	OWNED_TEXT time = duration_text(median(times, count));
	find(findings, FINE, "path", NULL,
	     "%zu call%s %s: %.0f MiB/s (%.0f to %.0f), and %s for a round trip", count,
	     count == 1 ? "" : "s", way, rate, rates[0], rates[count - 1], time);
	free(rates);
}

static void sum_up(struct findings *findings, const struct survey *survey)
{
	uint32_t present = 0;
	for (uint32_t site = 0; site < survey->site_count; site++)
		present += survey->sites[site].ranks;
	json_auto_t *ways = json_object();
	size_t working = 0;
	survey_for_each_link (link, survey) {
		working += link_stage(link) == STAGE_WORKS;
		OWNED_TEXT way = way_of(survey, link);
		if (link_figure(link, "mib_per_s") > 0)
			json_group(ways, way, json_integer(link - survey->links));
	}
	find(findings, FINE, "job", NULL, "%u of %u ranks came, on %u host%s; calls that work: %zu of %zu",
	     present, survey->rank_count, survey->site_count, survey->site_count == 1 ? "" : "s", working,
	     survey->link_count);
	const char *way;
	const json_t *links;
	json_object_foreach (ways, way, links)
		sum_up_way(findings, survey, way, links);
	if (survey->site_count == 1 && present == survey->rank_count)
		find(findings, NOTE, "job", "have the launcher start ranks on several hosts",
		     "all ranks are on one host, so no network was tried");
	if (survey->site_count > FEW_HOSTS)
		find(findings, NOTE, "job", "try a pair with 'dapple doctor --peer HOST'",
		     "each host called three others, so a fault between just two may have been missed");
}

static json_t *member_or_null(const json_t *object, const char *key)
{
	return json_text(json_string_value(json_object_get(object, key)));
}

static json_t *describe_hosts(const struct survey *survey)
{
	json_t *hosts = json_array();
	for (uint32_t rank = 0; rank < survey->rank_count; rank++) {
		const struct rank *own = &survey->ranks[rank];
		if (!own->card)
			continue;
		if (own->site == json_array_size(hosts))
			json_array_append_new(
				hosts, json_pack("{ss s[] so so sO?}", "name", survey->sites[own->site].name,
			                         "ranks", "version", member_or_null(own->card, "version"),
			                         "key", member_or_null(own->card, "key"), "networks",
			                         json_object_get(own->card, "networks")));
		json_array_append_new(json_object_get(json_array_get(hosts, own->site), "ranks"),
		                      json_integer(rank));
	}
	return hosts;
}

static json_t *figure_or_null(const struct link *link, const char *name)
{
	return link_figure(link, name) > 0 ? json_real(link_figure(link, name)) : json_null();
}

static json_t *describe_calls(const struct survey *survey)
{
	json_t *calls = json_array();
	survey_for_each_link (link, survey) {
		json_array_append_new(
			calls,
			json_pack("{ss ss ss so so so so so}", "from", survey->sites[link->from_site].name,
		                  "to", survey->sites[link->to_site].name, "outcome",
		                  stages[link_stage(link)], "path", member_or_null(link->result, "path"),
		                  "address", member_or_null(link->result, "address"), "rtt_us",
		                  figure_or_null(link, "rtt_us"), "mib_per_s",
		                  figure_or_null(link, "mib_per_s"), "cause",
		                  member_or_null(link_stage(link) == STAGE_WORKS ? NULL : link->result,
		                                 "cause")));
	}
	return calls;
}

void check_cluster(struct findings *findings, struct venue *venue, const char *ia_name)
{
	struct member member = member_start(ia_name, venue->timeout_s);
	if (venue->rank) {
		member_follow(&member, venue);
		member_finish(&member);
		return;
	}
	struct survey survey = survey_lead(&member, venue);
	member_finish(&member);
	if (!findings->json && survey.site_count <= FEW_HOSTS && survey.link_count) {
		print_matrix(&survey, true);
		print_matrix(&survey, false);
	}
	sum_up(findings, &survey);
	bool *odd = must_have(calloc(survey.rank_count, sizeof *odd));
	judge_ranks(findings, &survey, odd);
	judge_links(findings, &survey, odd);
	free(odd);
	findings->more = json_pack("{sI so so}", "ranks", (json_int_t)survey.rank_count, "hosts",
	                           describe_hosts(&survey), "calls", describe_calls(&survey));
	survey_free(&survey);
}
