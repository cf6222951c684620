#include "cli/doctor/findings.h"

#include "cli/output.h"

static const struct {
	const char *name;
	enum style style;
} levels[LEVELS] = {
	[FINE] = {"ok", GOOD},
	[NOTE] = {"note", PLAIN},
	[WARNING] = {"warning", DOUBTFUL},
	[PROBLEM] = {"problem", BAD},
};

void find(struct findings *findings, enum level level, const char *check, const char *cure,
          const char *pattern, ...)
{
	va_list arguments;
	va_start(arguments, pattern);
	OWNED_TEXT text = format_list(pattern, arguments);
	va_end(arguments);
	findings->counts[level]++;
	if (findings->json) {
		json_array_append_new(findings->list,
		                      json_pack("{ss ss so so}", "check", check, "level", levels[level].name,
		                                "text", json_text(text), "cure", json_text(cure)));
		return;
	}
	say(levels[level].style, "%-9s", levels[level].name);
	say(PLAIN, "%s\n", text);
	if (cure) {
		say(level == NOTE ? PLAIN : BOLD, "%9s%s ", "", level == NOTE ? "If it matters:" : "Cure:");
		say(PLAIN, "%s\n", cure);
	}
	(void)fflush(stdout);
}

void findings_annotate(struct findings *findings, json_t *members)
{
	json_merge(json_array_get(findings->list, json_array_size(findings->list) - 1), members);
}

int findings_conclude(struct findings *findings)
{
	unsigned problems = findings->counts[PROBLEM], warnings = findings->counts[WARNING];
	json_auto_t *report = json_pack("{ss si si so}", "version", DAPPLE_VERSION, "problems", problems,
	                                "warnings", warnings, "findings", findings->list);
	json_merge(report, findings->more);
	if (findings->json)
		print_json(json_incref(report));
	else if (problems || warnings)
		printf("\n%u problem%s, %u warning%s.\n", problems, problems == 1 ? "" : "s", warnings,
		       warnings == 1 ? "" : "s");
	else
		printf("\nNothing is wrong.\n");
	return problems ? EXIT_FAILURE : EXIT_SUCCESS;
}
