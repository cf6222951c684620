/* Judging calls. What is wrong with all of a host's is laid to that host, and only the rest to pairs. */
#include "cli/doctor/cluster/verdict.h"
#include "cli/output.h"
#include "cli/subprocess.h"

#include <string.h>

enum { PAIRS_SHOWN = 8 };
enum way { INWARD = 1, OUTWARD = 2, BOTH = INWARD | OUTWARD };

struct trial {
	struct findings *findings;
	const struct survey *survey;
	bool *settled; /* For each link: it is accounted for. */
};

typedef bool symptom(const struct link *link);

static bool does_not_connect(const struct link *link)
{
	return link_stage(link) == STAGE_CALLED;
}

static bool loses_large(const struct link *link)
{
	return link_stage(link) == STAGE_SMALL_WORKS;
}

static bool fails(const struct link *link)
{
	return link_stage(link) != STAGE_WORKS;
}

static bool is_slow(const struct link *link)
{
	return link->slow;
}

static const json_t *card_of(const struct trial *trial, uint32_t rank)
{
	return trial->survey->ranks[rank].card;
}

static bool is_open(const struct trial *trial, const struct link *link)
{
	return !trial->settled[link - trial->survey->links] && !link_is_local(link);
}

/* One host's open links in one direction. */
struct tally {
	unsigned sick, sound;
	const struct link *example; /* A sick one, if possible with a host that is not sick throughout. */
	bool witnessed;             /* That was possible. */
};

struct tallies {
	struct tally in, out;
};

static bool is_all_sick(const struct tally *tally)
{
	return tally->sick && !tally->sound;
}

static void add_example(struct tally *tally, const struct link *link, const struct tallies *other)
{
	if (!tally->witnessed)
		tally->example = link;
	tally->witnessed |= other->in.sound || other->out.sound;
}

/* By site, for free(). */
static struct tallies *count(const struct trial *trial, symptom *shows)
{
	struct tallies *all = must_have(calloc(trial->survey->site_count, sizeof *all));
	survey_for_each_link (link, trial->survey) {
		struct tally *out = &all[link->from_site].out, *in = &all[link->to_site].in;
		if (is_open(trial, link) && shows(link))
			out->sick++, in->sick++;
		else if (is_open(trial, link))
			out->sound++, in->sound++;
	}
	survey_for_each_link (link, trial->survey) {
		struct tallies *from = &all[link->from_site], *to = &all[link->to_site];
		if (is_open(trial, link) && shows(link)) {
			add_example(&from->out, link, to);
			add_example(&to->in, link, from);
		}
	}
	return all;
}

/*
 * The ways in which each host is to blame, for free(). A call that fails is first laid to its callee. Where
 * nothing at all is sound, every host is to blame.
 */
static uint8_t *blame(const struct trial *trial, const struct tallies all[], symptom *shows)
{
	const struct survey *survey = trial->survey;
	uint8_t *ways = must_have(calloc(survey->site_count, 1));
	bool any_sound = false;
	for (uint32_t site = 0; site < survey->site_count; site++)
		any_sound |= all[site].in.sound;
	for (uint32_t site = 0; site < survey->site_count; site++)
		if (is_all_sick(&all[site].in) && (all[site].in.witnessed || !any_sound))
			ways[site] = INWARD;
	survey_for_each_link (link, survey)
		if (is_open(trial, link) && !(ways[link->to_site] & INWARD) &&
		    is_all_sick(&all[link->from_site].out))
			ways[link->from_site] |= OUTWARD;
	survey_for_each_link (link, survey)
		if (is_open(trial, link) && shows(link))
			trial->settled[link - survey->links] =
				ways[link->to_site] & INWARD || ways[link->from_site] & OUTWARD;
	return ways;
}

static bool share_a_network(const json_t *card, const json_t *other)
{
	size_t i;
	const json_t *network;
	json_array_foreach (json_object_get(card, "networks"), i, network)
		if (network_with(other, "subnet", text_at(network, "subnet")))
			return true;
	return false;
}

static const json_t *first_network(const json_t *card)
{
	return json_array_get(json_object_get(card, "networks"), 0);
}

static const char *best_network(const json_t *card)
{
	const char *subnet = text_at(first_network(card), "subnet");
	return *subnet ? subnet : "no network";
}

static const char *name_of(const struct trial *trial, uint32_t rank)
{
	return trial->survey->sites[trial->survey->ranks[rank].site].name;
}

/* For free(). */
static char *describe(const struct trial *trial, const struct link *link)
{
	OWNED_TEXT cause = link_stage(link) == STAGE_WORKS
	                           ? format("%.1f MiB/s, where %.0f is usual", link_figure(link, "mib_per_s"),
	                                    trial->survey->usual_rate)
	                           : format("%s", text_at(link->result, "cause"));
	cut_cure(cause);
	return format("from %s to %s: %s", name_of(trial, link->from), name_of(trial, link->to), cause);
}

enum illness {
	WRONG_NETWORK,
	BLOCKED,
	BLOCKED_OUT,
	CUT_OFF,
	NO_FABRIC,
	LOSES_LARGE,
	SLOW,
	SLOW_IN,
	SLOW_OUT,
	ILLNESSES
};

#define OPEN_PORTS                                                                                           \
	"the ports of net.ipv4.ip_local_port_range, or a range that DAPPLE_PORTS names on all hosts"
#define CHECK_LINK                                                                                           \
	"compare its link's speed and errors with the others' (ethtool, ibstat), and look for other load"

static const struct {
	enum level level;
	const char *check, *text, *cure;
} illnesses[ILLNESSES] = {
	[WRONG_NETWORK] = {PROBLEM, "network", "on another network than the callers",
                           "name a network that all hosts have in DAPPLE_NETWORK, or connect those networks"},
	[BLOCKED] = {PROBLEM, "firewall", "no call comes in",
                     "have the firewall let the job's hosts in on " OPEN_PORTS},
	[BLOCKED_OUT] = {PROBLEM, "firewall", "no call gets out",
                         "have the firewall let calls out to " OPEN_PORTS},
	[CUT_OFF] = {PROBLEM, "firewall", "no call comes in or gets out",
                     "check the cable and the switch, and have the firewall pass " OPEN_PORTS},
	[NO_FABRIC] = {PROBLEM, "network", "calls do not connect",
                       "name an adapter that reaches other hosts with --ia; check the cable, the partition "
                       "and the firewall"},
	[LOSES_LARGE] = {PROBLEM, "mtu", "small transfers work, and large ones do not",
                         "give all hosts of the network one MTU, which its switches pass"},
	[SLOW] = {WARNING, "slow", "slow both ways", CHECK_LINK},
	[SLOW_IN] = {WARNING, "slow", "slow to receive", CHECK_LINK},
	[SLOW_OUT] = {WARNING, "slow", "slow to send", CHECK_LINK},
};

/* Hosts with no network in common may have a router between them, as calls that work the other way show. */
static enum illness diagnose(const struct trial *trial, const struct link *link, enum way way, bool all_fail)
{
	if (link_stage(link) == STAGE_WORKS)
		return way == BOTH ? SLOW : way == INWARD ? SLOW_IN : SLOW_OUT;
	if (link_stage(link) == STAGE_SMALL_WORKS)
		return LOSES_LARGE;
	const json_t *caller = card_of(trial, link->from), *callee = card_of(trial, link->to);
	if (!json_object_get(callee, "ports"))
		return NO_FABRIC;
	if (!share_a_network(caller, callee) && (all_fail || *text_at(callee, "confined")))
		return WRONG_NETWORK;
	return way == BOTH ? CUT_OFF : way == INWARD ? BLOCKED : BLOCKED_OUT;
}

/* For free(). */
static char *evidence(const struct trial *trial, const struct link *link, enum illness illness)
{
	if (illness != WRONG_NETWORK)
		return describe(trial, link);
	const json_t *callee = card_of(trial, link->to);
	const char *confined = text_at(callee, "confined");
	return format("%s has %s%s%s, and %s has %s", name_of(trial, link->to), best_network(callee),
	              *confined ? " by DAPPLE_NETWORK=" : "", confined, name_of(trial, link->from),
	              best_network(card_of(trial, link->from)));
}

/* All ranks of the hosts that have that mark. */
static json_t *ranks_with(const struct trial *trial, const uint8_t marks[], unsigned mark)
{
	json_t *ranks = json_array();
	for (uint32_t rank = 0; rank < trial->survey->rank_count; rank++)
		if (card_of(trial, rank) && marks[trial->survey->ranks[rank].site] == mark)
			json_array_append_new(ranks, json_integer(rank));
	return ranks;
}

static void judge_hosts(const struct trial *trial, symptom *shows)
{
	struct tallies *all = count(trial, shows);
	uint8_t *marks = blame(trial, all, shows);
	const struct link *examples[ILLNESSES] = {0};
	for (uint32_t site = 0; site < trial->survey->site_count; site++) {
		enum way way = marks[site];
		const struct link *link = way & INWARD ? all[site].in.example : all[site].out.example;
		marks[site] = (uint8_t)(way ? diagnose(trial, link, way,
		                                       !all[site].in.sound && !all[site].out.sound)
		                            : ILLNESSES);
		if (way && !examples[marks[site]])
			examples[marks[site]] = link;
	}
	for (enum illness illness = 0; illness < ILLNESSES; illness++) {
		if (!examples[illness])
			continue;
		json_auto_t *ranks = ranks_with(trial, marks, illness);
		OWNED_TEXT example = evidence(trial, examples[illness], illness);
		accuse(trial->findings, trial->survey, ranks, illnesses[illness].level,
		       illnesses[illness].check, illnesses[illness].cure, "%s (%s)", illnesses[illness].text,
		       example);
	}
	free(all);
	free(marks);
}

static void judge_pairs(const struct trial *trial, symptom *shows, enum level level, const char *check,
                        const char *cure)
{
	size_t found = 0;
	survey_for_each_link (link, trial->survey) {
		if (trial->settled[link - trial->survey->links] || !shows(link))
			continue;
		trial->settled[link - trial->survey->links] = true;
		if (++found > PAIRS_SHOWN)
			continue;
		OWNED_TEXT text = describe(trial, link);
		find(trial->findings, level, check,
		     link_is_local(link) ? "run 'dapple doctor' on that host" : cure, "%s", text);
		findings_annotate(trial->findings,
		                  json_pack("{s[ss] s[II]}", "hosts", name_of(trial, link->from),
		                            name_of(trial, link->to), "ranks", (json_int_t)link->from,
		                            (json_int_t)link->to));
	}
	if (found > PAIRS_SHOWN)
		find(trial->findings, level, check, "--json lists every call", "and %zu more such pairs",
		     found - PAIRS_SHOWN);
}

/* The first choice of more than half of all hosts, or NULL. */
static const json_t *usual_network(const struct survey *survey)
{
	json_auto_t *users = json_object();
	for (const struct site *site = survey->sites; site < survey->sites + survey->site_count; site++) {
		const json_t *network =
			site->first == NOBODY ? NULL : first_network(survey->ranks[site->first].card);
		if (!network)
			continue;
		json_group(users, text_at(network, "subnet"), json_integer(site->first));
		if (json_array_size(json_object_get(users, text_at(network, "subnet"))) >
		    survey->site_count / 2)
			return network;
	}
	return NULL;
}

/* A network may have interfaces of many names, and a routed one many subnets. So a stray differs in both. */
static void judge_networks(const struct trial *trial)
{
	const json_t *usual = usual_network(trial->survey), *example = NULL;
	uint8_t *strays = must_have(calloc(trial->survey->site_count, 1));
	survey_for_each_link (link, trial->survey) {
		const json_t *network = link_network(trial->survey, link), *card = card_of(trial, link->to);
		if (usual && network && !network_with(card, "subnet", text_at(usual, "subnet")) &&
		    !network_with(card, "interface", text_at(usual, "interface"))) {
			strays[link->to_site] = true;
			example = example ?: network;
		}
	}
	json_auto_t *ranks = ranks_with(trial, strays, true);
	if (example)
		accuse(trial->findings, trial->survey, ranks, WARNING, "network",
		       "bring that interface up there, or name one network for all hosts in DAPPLE_NETWORK",
		       "reached on %s (%s), where most hosts prefer %s (%s)", text_at(example, "subnet"),
		       text_at(example, "interface"), text_at(usual, "subnet"), text_at(usual, "interface"));
	free(strays);
}

static void judge_chosen_ports(const struct trial *trial)
{
	const struct link *example = NULL;
	uint8_t *blocked = must_have(calloc(trial->survey->site_count, 1));
	survey_for_each_link (link, trial->survey) {
		if (link->chosen_blocked) {
			blocked[link->to_site] = true;
			example = example ?: link;
		}
	}
	json_auto_t *ranks = ranks_with(trial, blocked, true);
	if (example)
		accuse(trial->findings, trial->survey, ranks, WARNING, "firewall",
		       "name a range that is open in DAPPLE_PORTS on all hosts, or open the program's ports",
		       "calls come in on free ports, but not on one that a program chooses itself, as "
		       "MVAPICH2 does (from %s to port %lld of %s)",
		       name_of(trial, example->from),
		       number_at(json_object_get(card_of(trial, example->to), "listener"), "chosen_port"),
		       name_of(trial, example->to));
	free(blocked);
}

void judge_links(struct findings *findings, const struct survey *survey, const bool odd[])
{
	struct trial trial = {findings, survey,
	                      must_have(calloc(survey->link_count + 1, sizeof *trial.settled))};
	survey_for_each_link (link, survey)
		trial.settled[link - survey->links] = fails(link) && (odd[link->from] || odd[link->to]);
	judge_hosts(&trial, does_not_connect);
	judge_hosts(&trial, loses_large);
	judge_pairs(&trial, fails, PROBLEM, "connection",
	            "check the routes and the firewalls between these two");
	judge_chosen_ports(&trial);
	judge_networks(&trial);
	if (survey->site_count > 2) /* Of two, either may be the cause. */
		judge_hosts(&trial, is_slow);
	judge_pairs(&trial, is_slow, WARNING, "slow",
	            "check the switches between these two, and look for other load");
	free(trial.settled);
}
