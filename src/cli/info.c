/* `dapple info`: the adapters. */
#include "cli/adapters.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/table.h"
#include "registry/catalog/conf_path.h"

#include <argp.h>

enum { OPTION_JSON = 256 };

static const struct argp_option options[] = {
	{"json", OPTION_JSON, .doc = "Print JSON, which has more of the limits"},
	{0},
};

static const char help[] = "List the adapters that a DAT program can open, with their transports, addresses "
			   "and limits, and say why any cannot be used.\v"
			   "Each is really opened. The exit status is 1 if an ADAPTER that was named cannot "
			   "be used, or none can.\n"
			   "\n"
			   "Examples:\n"
			   "  dapple info\n"
			   "  dapple info --json dapple-tcp";

/* NOLINTNEXTLINE(readability-non-const-parameter): the type is argp's. */
static error_t parse(int key, char *argument, struct argp_state *state)
{
	(void)argument;
	if (key != OPTION_JSON)
		return ARGP_ERR_UNKNOWN;
	*(bool *)state->input = true;
	return 0;
}

static void print_usable(const json_t *adapters)
{
	struct table table = {"<<<>>>><", .indent = ""};
	table_add_texts(&table, "Adapter", "Transport", "Address", "Endpoints", "Queue", "Segments",
	                "Message", "", NULL);
	size_t i;
	const json_t *adapter;
	json_array_foreach (adapters, i, adapter) {
		if (!is_usable(adapter))
			continue;
		const json_t *limits = json_object_get(adapter, "limits");
		const char *transport = text_at(adapter, "transport");
		table_add(&table, "%s", text_at(adapter, "name"));
		table_add(&table, "%s", *transport ? transport : text_at(adapter, "provider"));
		table_add(&table, "%s", text_at(adapter, "address"));
		table_add(&table, "%lld", number_at(limits, "endpoints"));
		table_add(&table, "%lld", number_at(limits, "queue_depth"));
		table_add(&table, "%lld", number_at(limits, "segments"));
		table_add_bytes(&table, number_at(limits, "message_bytes"));
		table_add(&table, "%s", flag_at(adapter, "threadsafe") ? "if asked for as threadsafe" : "");
	}
	table_print(&table);
}

static void print_unusable(const json_t *adapters)
{
	json_auto_t *by_cure = json_object();
	size_t i;
	json_t *adapter, *group;
	json_array_foreach (adapters, i, adapter)
		if (!is_usable(adapter))
			group_by_cure(by_cure, adapter);
	const char *cure;
	json_object_foreach (by_cure, cure, group) {
		json_array_foreach (group, i, adapter) {
			say(DOUBTFUL, "%s", text_at(adapter, "name"));
			say(PLAIN, " cannot be used: %s\n", text_at(adapter, "cause"));
		}
		say(BOLD, "  Cure%s: ", json_array_size(group) > 1 ? " for these" : "");
		say(PLAIN, "%s\n", cure);
	}
}

static json_t *probe_all(void)
{
	json_t *adapters = json_array();
	struct adapter_list list = list_adapters();
	for (DAT_COUNT i = 0; i < list.count; i++)
		json_array_append_new(adapters, probe_adapter(&list.entries[i]));
	free(list.entries);
	return adapters;
}

static json_t *probe_named(char **names)
{
	json_t *adapters = json_array();
	free(list_adapters().entries); /* So that dat.conf is read, and its faults reported, here and once. */
	for (; *names; names++) {
		DAT_PROVIDER_INFO entry = entry_named(*names);
		json_array_append_new(adapters, probe_adapter(&entry));
	}
	return adapters;
}

int info_main(int argc, char **argv)
{
	static const struct argp argp = {options, parse, "[ADAPTER...]", .doc = help};
	bool json = false;
	int first_name;
	if (argp_parse(&argp, argc, argv, 0, &first_name, &json) != 0)
		return EXIT_FAILURE;
	bool named = first_name < argc;
	OWNED_TEXT forced = take_forced_adapter();
	json_auto_t *adapters = named ? probe_named(argv + first_name) : probe_all();
	size_t count = json_array_size(adapters), usable = 0;
	for (size_t i = 0; i < count; i++)
		usable += is_usable(json_array_get(adapters, i));

	const char *file = conf_file_path();
	if (is_absent(file))
		file = NULL;
	if (json) {
		print_json(json_pack("{ss so so sO}", "version", DAPPLE_VERSION, "dat_conf", json_text(file),
		                     "forced", json_text(forced), "adapters", adapters));
	} else {
		/* The usable ones last: a stock dat.conf has enough of the others to fill the screen. */
		print_unusable(adapters);
		if (usable && usable < count)
			putchar('\n');
		print_usable(adapters);
		if (file) {
			putchar('\n');
			say(PLAIN, "Adapters that are not built in come from %s.\n", file);
		}
		if (forced) {
			putchar('\n');
			say(PLAIN, "DAPPLE_IA is set, so programs get %s whatever they ask for.\n", forced);
		}
	}
	return (named ? usable == count : usable > 0) ? EXIT_SUCCESS : EXIT_FAILURE;
}
