#include "cli/doctor/cluster/survey.h"

#include "cli/output.h"

#include <string.h>
#include <sys/param.h>

enum { SAMPLED_PEERS = 3, SLOW_FACTOR = 4 };

enum stage link_stage(const struct link *link)
{
	json_int_t stage = number_at(link->result, "stage");
	return !link->result                                  ? STAGE_UNTRIED
	       : stage > STAGE_CALLED && stage <= STAGE_WORKS ? (enum stage)stage
	                                                      : STAGE_CALLED;
}

double link_figure(const struct link *link, const char *name)
{
	double figure = json_number_value(json_object_get(link->result, name));
	return link_stage(link) == STAGE_WORKS && figure > 0 ? figure : 0;
}

const json_t *network_with(const json_t *card, const char *member, const char *value)
{
	size_t i;
	const json_t *network;
	json_array_foreach (json_object_get(card, "networks"), i, network)
		if (strcmp(text_at(network, member), value) == 0)
			return network;
	return NULL;
}

const json_t *link_network(const struct survey *survey, const struct link *link)
{
	return link_stage(link) == STAGE_WORKS && !link_is_local(link)
	               ? network_with(survey->ranks[link->to].card, "address",
	                              text_at(link->result, "address"))
	               : NULL;
}

static int compare_values(const void *first, const void *second)
{
	double a = *(const double *)first, b = *(const double *)second;
	return (a > b) - (a < b);
}

double median(double *values, size_t count)
{
	qsort(values, count, sizeof *values, compare_values);
	return count ? values[count / 2] : 0;
}

static double usual_rate(const struct survey *survey)
{
	double *best = must_have(calloc(survey->site_count, sizeof *best));
	survey_for_each_link (link, survey) {
		uint32_t from = link->from_site, to = link->to_site;
		double rate = from != to ? link_figure(link, "mib_per_s") : 0;
		best[from] = MAX(best[from], rate);
		best[to] = MAX(best[to], rate);
	}
	size_t count = 0;
	for (uint32_t site = 0; site < survey->site_count; site++)
		if (best[site] > 0)
			best[count++] = best[site];
	double usual = median(best, count);
	free(best);
	return usual;
}

static void mark_slow_links(struct survey *survey)
{
	survey->usual_rate = usual_rate(survey);
	survey_for_each_link (link, survey) {
		double rate = link_figure(link, "mib_per_s");
		link->slow = !link_is_local(link) && rate > 0 && rate < survey->usual_rate / SLOW_FACTOR;
	}
}

/* Gives each rank that is staying its order, and returns the answers. Both are arrays by rank. */
static json_t *exchange(struct survey *survey, const struct member *member, const json_t *orders)
{
	struct venue *venue = survey->venue;
	json_t *answers = json_array();
	for (uint32_t rank = 0; rank < survey->rank_count; rank++) {
		json_array_append_new(answers, json_boolean(survey->ranks[rank].staying));
		if (rank && survey->ranks[rank].staying)
			venue->tell(rank, json_array_get(orders, rank));
	}
	json_array_set_new(answers, 0, member_obey(member, json_array_get(orders, 0)));
	venue->hear(answers);
	for (uint32_t rank = 1; rank < survey->rank_count; rank++) {
		if (json_is_true(json_array_get(answers, rank))) {
			venue->dismiss(rank, false);
			survey->ranks[rank].staying = false;
			survey->ranks[rank].lost = survey->ranks[rank].card;
		}
	}
	return answers;
}

/* Containers and namespaces may be hosts of one name. */
static void add_site(struct survey *survey, uint32_t rank, json_t *names)
{
	const char *host = text_at(survey->ranks[rank].card, "host");
	char *name =
		!*host || json_object_get(names, host) ? format("%s#%u", host, rank) : format("%s", host);
	json_object_set_new(names, name, json_true());
	survey->sites[survey->site_count++] = (struct site){name, .first = NOBODY, .second = NOBODY};
}

static void gather_cards(struct survey *survey, const struct member *member)
{
	json_auto_t *orders = json_array(), *ids = json_object(), *names = json_object();
	for (uint32_t rank = 0; rank < survey->rank_count; rank++) {
		survey->ranks[rank].staying = true;
		json_array_append_new(orders, json_object());
	}
	json_auto_t *cards = exchange(survey, member, orders);
	for (uint32_t rank = 0; rank < survey->rank_count; rank++) {
		struct rank *own = &survey->ranks[rank];
		if (!own->staying)
			continue;
		own->card = json_incref(json_array_get(cards, rank));
		const char *id = text_at(own->card, "host_id");
		if (!json_object_get(ids, id)) {
			json_object_set_new(ids, id, json_integer(survey->site_count));
			add_site(survey, rank, names);
		}
		own->site = (uint32_t)number_at(ids, id);
		struct site *site = &survey->sites[own->site];
		site->ranks++;
		if (json_object_get(own->card, "listener") && site->second == NOBODY) {
			*(site->first == NOBODY ? &site->first : &site->second) = rank;
		} else if (rank) {
			survey->venue->dismiss(rank, true);
			own->staying = false;
		}
	}
}

static void add_link(struct survey *survey, uint32_t from, uint32_t to)
{
	survey->links[survey->link_count++] =
		(struct link){from, to, survey->ranks[from].site, survey->ranks[to].site, .due = true};
}

/* Of many hosts, each calls its neighbour and two that are far from it, and so is called by three. */
static void choose_links(struct survey *survey)
{
	uint32_t *callers = must_have(calloc(survey->site_count, sizeof *callers)), count = 0;
	survey->links = must_have(calloc(survey->site_count, FEW_HOSTS * sizeof *survey->links));
	for (const struct site *site = survey->sites; site < survey->sites + survey->site_count; site++) {
		if (site->first != NOBODY)
			callers[count++] = site->first;
		if (site->second != NOBODY)
			add_link(survey, site->first, site->second);
	}
	const uint32_t sample[SAMPLED_PEERS] = {1, count / 3, count / 2};
	for (uint32_t turn = 0; count > FEW_HOSTS ? turn < SAMPLED_PEERS : turn + 1 < count; turn++)
		for (uint32_t i = 0; i < count; i++)
			add_link(survey, callers[i],
			         callers[(i + (count > FEW_HOSTS ? sample[turn] : turn + 1)) % count]);
	free(callers);
}

static bool can_be_tried(const struct survey *survey, const struct link *link)
{
	return link->due && survey->ranks[link->from].staying && survey->ranks[link->to].staying;
}

/* A second measurement counts if it is better. */
static void take_result(struct link *link, json_t *result)
{
	struct link again = {.result = result};
	link->chosen_blocked |= flag_at(result, "chosen_blocked");
	if (!json_is_object(result) || (link_stage(&again) == STAGE_WORKS &&
	                                link_figure(&again, "mib_per_s") < link_figure(link, "mib_per_s")))
		return;
	json_decref(link->result);
	link->result = json_incref(result);
}

/* Tries the links that are due; when measuring, only one for each host. Returns whether there was any. */
static bool run_round(struct survey *survey, const struct member *member, bool measuring)
{
	json_auto_t *orders = json_array(), *chosen = json_array();
	for (uint32_t rank = 0; rank < survey->rank_count; rank++)
		json_array_append_new(orders, json_pack("{s[] sb}", "call", "measure", measuring));
	bool *busy = must_have(calloc(survey->site_count, sizeof *busy));
	survey_for_each_link (link, survey) {
		uint32_t from = link->from_site, to = link->to_site;
		if (!can_be_tried(survey, link) || busy[from] || busy[to])
			continue;
		busy[from] = busy[to] = measuring;
		link->due = false;
		json_t *calls = json_object_get(json_array_get(orders, link->from), "call");
		json_array_append_new(chosen, json_pack("{sI sI}", "link", (json_int_t)(link - survey->links),
		                                        "place", (json_int_t)json_array_size(calls)));
		json_array_append(calls, json_object_get(survey->ranks[link->to].card, "listener"));
	}
	free(busy);
	if (!json_array_size(chosen))
		return false;

	json_auto_t *answers = exchange(survey, member, orders);
	size_t i;
	const json_t *choice;
	json_array_foreach (chosen, i, choice) {
		struct link *link = &survey->links[number_at(choice, "link")];
		const json_t *results = json_object_get(json_array_get(answers, link->from), "results");
		take_result(link, json_array_get(results, (size_t)number_at(choice, "place")));
	}
	return true;
}

struct survey survey_lead(const struct member *member, struct venue *venue)
{
	struct survey survey = {venue, must_have(calloc(venue->ranks, sizeof *survey.ranks)),
	                        must_have(calloc(venue->ranks, sizeof *survey.sites)),
	                        .rank_count = venue->ranks};
	gather_cards(&survey, member);
	choose_links(&survey);
	run_round(&survey, member, false); /* All at once, so that dead links cost one wait between them. */

	survey_for_each_link (link, &survey)
		link->due = link_stage(link) == STAGE_WORKS;
	while (run_round(&survey, member, true))
		;
	mark_slow_links(&survey);
	survey_for_each_link (link, &survey) /* It may have met a moment's load. */
		link->due = link->slow;
	while (run_round(&survey, member, true))
		;
	mark_slow_links(&survey);
	for (uint32_t rank = 1; rank < survey.rank_count; rank++)
		if (survey.ranks[rank].staying)
			venue->dismiss(rank, true);
	return survey;
}

void survey_free(struct survey *survey)
{
	for (uint32_t rank = 0; rank < survey->rank_count; rank++)
		json_decref(survey->ranks[rank].card);
	for (uint32_t site = 0; site < survey->site_count; site++)
		free(survey->sites[site].name);
	survey_for_each_link (link, survey)
		json_decref(link->result);
	free(survey->ranks);
	free(survey->sites);
	free(survey->links);
}
