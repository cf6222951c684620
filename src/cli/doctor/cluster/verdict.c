/* Naming ranks, and judging them by their cards. */
#include "cli/doctor/cluster/verdict.h"

#include "cli/output.h"

#include <string.h>

enum { NAMES_SHOWN = 4, RANGES_SHOWN = 8 };

static uint32_t rank_at(const json_t *ranks, size_t index)
{
	return (uint32_t)json_integer_value(json_array_get(ranks, index));
}

/* For free(). Takes the array of texts. */
static char *list_of(json_t *names, size_t most)
{
	size_t count = json_array_size(names), shown = count > most ? most - 1 : count;
	char *list = format("%s", "");
	for (size_t i = 0; i < shown; i++) {
		OWNED_TEXT before = list;
		list = format("%s%s%s", before,
		              !i              ? ""
		              : i + 1 < count ? ", "
		                              : " and ",
		              json_string_value(json_array_get(names, i)));
	}
	json_decref(names);
	if (shown == count)
		return list;
	OWNED_TEXT before = list;
	return format("%s and %zu more", before, count - shown);
}

/* The set, split by the hosts' names. */
static json_t *by_site(const struct survey *survey, const json_t *ranks)
{
	json_t *sites = json_object();
	for (size_t i = 0; i < json_array_size(ranks); i++)
		if (survey->ranks[rank_at(ranks, i)].card)
			json_group(sites, survey->sites[survey->ranks[rank_at(ranks, i)].site].name,
			           json_integer(rank_at(ranks, i)));
	return sites;
}

/* As in "node1, rank 5 on node2 and 7 more", for free(). */
static char *name_ranks(const struct survey *survey, const json_t *ranks)
{
	json_auto_t *sites = by_site(survey, ranks);
	json_t *names = json_array(), *own;
	const char *name;
	json_object_foreach (sites, name, own) {
		bool all = json_array_size(own) == survey->sites[survey->ranks[rank_at(own, 0)].site].ranks;
		if (all)
			json_array_append_new(names, json_string(name));
		for (size_t i = 0; !all && i < json_array_size(own); i++)
			json_array_append_new(names, json_sprintf("rank %u on %s", rank_at(own, i), name));
	}
	return list_of(names, NAMES_SHOWN);
}

/* For ranks whose hosts are not known: as in "rank 3" or "ranks 1 and 8-15". */
static char *number_ranks(const json_t *ranks)
{
	json_t *ranges = json_array();
	for (size_t first = 0, last; first < json_array_size(ranks); first = last + 1) {
		for (last = first; last + 1 < json_array_size(ranks) &&
		                   rank_at(ranks, last + 1) == rank_at(ranks, last) + 1;)
			last++;
		json_array_append_new(ranges, first == last ? json_sprintf("%u", rank_at(ranks, first))
		                                            : json_sprintf("%u-%u", rank_at(ranks, first),
		                                                           rank_at(ranks, last)));
	}
	OWNED_TEXT list = list_of(ranges, RANGES_SHOWN);
	return format("rank%s %s", json_array_size(ranks) > 1 ? "s" : "", list);
}

void accuse(struct findings *findings, const struct survey *survey, const json_t *ranks, enum level level,
            const char *check, const char *cure, const char *pattern, ...)
{
	va_list arguments;
	va_start(arguments, pattern);
	OWNED_TEXT text = format_list(pattern, arguments);
	va_end(arguments);
	json_auto_t *sites = by_site(survey, ranks);
	OWNED_TEXT names = json_object_size(sites) ? name_ranks(survey, ranks) : number_ranks(ranks);
	find(findings, level, check, cure, "%s: %s", names, text);
	json_t *hosts = json_array(), *own;
	const char *name;
	json_object_foreach (sites, name, own)
		json_array_append_new(hosts, json_string(name));
	findings_annotate(findings, json_pack("{so sO}", "hosts", hosts, "ranks", ranks));
}

static void mark(bool odd[], const json_t *ranks)
{
	for (size_t i = 0; i < json_array_size(ranks); i++)
		odd[rank_at(ranks, i)] = true;
}

static void judge_presence(struct findings *findings, const struct survey *survey, bool odd[])
{
	json_auto_t *absent = json_array(), *lost = json_array();
	for (uint32_t rank = 0; rank < survey->rank_count; rank++)
		if (!survey->ranks[rank].card || survey->ranks[rank].lost)
			json_array_append_new(survey->ranks[rank].card ? lost : absent, json_integer(rank));
	const struct venue *venue = survey->venue;
	OWNED_TEXT cure =
		venue->folder
			? format("look for errors from the launcher, and check that every host has this "
	                         "version of dapple and sees the same %s; if they start slowly, raise "
	                         "--timeout",
	                         venue->folder)
			: format("see the other doctor's output");
	if (json_array_size(absent))
		accuse(findings, survey, absent, PROBLEM, "absent", cure, "never came within %u s",
		       venue->timeout_s);
	if (json_array_size(lost))
		accuse(findings, survey, lost, PROBLEM, "lost",
		       "look for a process that was killed, a host that hangs, or a second job in the same "
		       "folder",
		       "came, and then gave no answer within %u s", venue->timeout_s);
	mark(odd, lost);
}

/* What several ranks have found alike is one finding. */
static void pass_on_findings(struct findings *findings, const struct survey *survey, bool odd[])
{
	json_auto_t *sets = json_object(), *examples = json_object();
	for (uint32_t rank = 0; rank < survey->rank_count; rank++) {
		size_t i;
		json_t *finding;
		json_array_foreach (json_object_get(survey->ranks[rank].card, "findings"), i, finding) {
			bool grave = strcmp(text_at(finding, "level"), "warning") == 0 ||
			             strcmp(text_at(finding, "level"), "problem") == 0;
			if (!grave ||
			    (survey->site_count == 1 && strcmp(text_at(finding, "check"), "key") == 0))
				continue;
			json_group(sets, text_at(finding, "text"), json_integer(rank));
			json_object_set(examples, text_at(finding, "text"), finding);
		}
	}
	const char *text;
	const json_t *ranks;
	json_object_foreach (sets, text, ranks) {
		const json_t *finding = json_object_get(examples, text);
		bool fatal = strcmp(text_at(finding, "level"), "problem") == 0;
		accuse(findings, survey, ranks, fatal ? PROBLEM : WARNING, text_at(finding, "check"),
		       text_at(finding, "cure"), "%s", text);
		if (fatal)
			mark(odd, ranks);
	}
}

static const struct trait {
	const char *member, *check, *title, *cure;
	bool between_hosts; /* It does not matter within one. */
	bool may_work;      /* It is a problem only if calls fail. */
} traits[] = {
	{"version", "version", "Dapple's version", .cure = "run one version on all hosts"},
	{"key", "key", "the key's fingerprint",
         "give all hosts a copy of one key file, or name one that they share in DAPPLE_KEY_FILE",
         .between_hosts = true},
	{"ports", "ports", "DAPPLE_PORTS", "give all hosts the same, and have the launcher pass it on",
         .between_hosts = true},
	{"transport", "adapter", "the adapter's transport", "give all hosts the same DAPPLE_IA and dat.conf",
         .may_work = true},
};

static bool has_failed_call(const struct survey *survey, const bool among[])
{
	survey_for_each_link (link, survey)
		if (link_stage(link) != STAGE_WORKS && among[link->from] != among[link->to])
			return true;
	return false;
}

/* The most ranks set the rule; of as many, the first. */
static void compare(struct findings *findings, const struct survey *survey, const struct trait *trait,
                    bool odd[])
{
	json_auto_t *sets = json_object(), *others = json_array();
	for (uint32_t rank = 0; rank < survey->rank_count; rank++)
		if (*text_at(survey->ranks[rank].card, trait->member))
			json_group(sets, text_at(survey->ranks[rank].card, trait->member),
			           json_integer(rank));
	if (json_object_size(sets) < 2)
		return;
	const char *value, *usual = "";
	const json_t *ranks;
	json_object_foreach (sets, value, ranks)
		if (json_array_size(ranks) > json_array_size(json_object_get(sets, usual)))
			usual = value;
	bool *differs = must_have(calloc(survey->rank_count, sizeof *differs));
	for (uint32_t rank = 0; rank < survey->rank_count; rank++) {
		value = text_at(survey->ranks[rank].card, trait->member);
		if ((differs[rank] = *value && strcmp(value, usual) != 0))
			json_array_append_new(others, json_integer(rank));
	}
	bool fatal = !trait->may_work || has_failed_call(survey, differs);
	free(differs);
	const json_t *card = survey->ranks[rank_at(others, 0)].card;
	OWNED_TEXT file =
		strcmp(trait->member, "key") == 0 ? format(" (%s)", text_at(card, "key_file")) : NULL;
	OWNED_TEXT rest = name_ranks(survey, json_object_get(sets, usual));
	accuse(findings, survey, others, fatal ? PROBLEM : WARNING, trait->check, trait->cure,
	       "%s is %s%s%s, but %s on %s", trait->title, text_at(card, trait->member), file ?: "",
	       json_object_size(sets) > 2 ? " or yet another" : "", usual, rest);
	if (fatal)
		mark(odd, others);
}

void judge_ranks(struct findings *findings, const struct survey *survey, bool odd[])
{
	judge_presence(findings, survey, odd);
	pass_on_findings(findings, survey, odd);
	for (size_t i = 0; i < sizeof traits / sizeof *traits; i++)
		if (survey->site_count > 1 || !traits[i].between_hosts)
			compare(findings, survey, &traits[i], odd);
}
