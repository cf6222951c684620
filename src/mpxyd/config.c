#include "mpxyd/config.h"

#include "base/log.h"
#include "base/number.h"
#include "base/text_file.h"

#include <errno.h>
#include <grp.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>
#include <sys/un.h>
#include <unistd.h>

#define FIELD(member) .offset = offsetof(struct config, member)

enum {
	MAX_REPORTED_LINES = 20,
	MAX_SOCKET_PATH =
		sizeof(struct sockaddr_un) - offsetof(struct sockaddr_un, sun_path) - sizeof STATUS_SUFFIX,
};

enum type { IGNORED, NUMBER, POWER_OF_TWO, MODE, GROUP, TEXT, VARIABLE };

static const struct key {
	const char *name;
	enum type type;
	uint32_t least, most; /* A text's `most` is its length. */
	size_t offset;
	const char *variable;
} keys[] = {
	{"socket_path", TEXT, .most = MAX_SOCKET_PATH, FIELD(socket_path)},
	{"socket_group", GROUP, 0, UINT32_MAX - 1, FIELD(socket_group)},
	{"socket_mode", MODE, 0, 0777, FIELD(socket_mode)},
	{"adapter", TEXT, .most = 255, FIELD(adapter)},
	{"key_file", TEXT, .most = PATH_MAX - 1, FIELD(key_file)},
	{"any_user", NUMBER, 0, 1, FIELD(relay.any_user)},
	{"max_clients", NUMBER, 1, 65536, FIELD(relay.max_clients)},
	{"max_clients_per_user", NUMBER, 1, 65536, FIELD(relay.max_clients_per_user)},
	{"max_connections_per_user", NUMBER, 1, INT_MAX, FIELD(relay.max_connections_per_user)},
	{"max_connections", NUMBER, 1, BITMAP_BITS, FIELD(relay.geometry.channels)},

	{"log_file", TEXT, .most = PATH_MAX - 1, FIELD(log_file)},
	{"log_level", NUMBER, 0, UINT32_MAX, FIELD(relay.log_level)},
	{"lock_file", TEXT, .most = PATH_MAX - 1, FIELD(lock_file)},
	{"scif_listen_qlen", NUMBER, 1, INT_MAX, FIELD(backlog)},
	{"mcm_affinity", NUMBER, 0, 2, FIELD(affinity)},
	{"mcm_affinity_base_mic", NUMBER, 0, CPU_SETSIZE - 1, FIELD(first_core)},
	{"mcm_rr_max_pending", NUMBER, 1, UINT32_MAX, FIELD(relay.max_transfers)},
	{"mcm_wc_max", NUMBER, 1, 65536, FIELD(relay.events_per_turn)},
	{"mcm_counters", NUMBER, 0, 1, FIELD(relay.log_counters)},
	{"proxy_tx_depth", POWER_OF_TWO, LEAST_DEPTH, MAX_DEPTH, FIELD(tx_depth)},
	{"proxy_rx_depth", POWER_OF_TWO, LEAST_DEPTH, MAX_DEPTH, FIELD(rx_depth)},
	{"buffer_pool_mb", NUMBER, 1, 2048, FIELD(pool_mb)},
	{"buffer_segment_size", POWER_OF_TWO, 1, MAX_SEGMENT_BYTES, FIELD(relay.geometry.segment_bytes)},
	{"buffer_inline_threshold", NUMBER, 0, UINT32_MAX, FIELD(relay.geometry.inline_threshold)},
	{"mcm_depth", VARIABLE, 1, 1000000, .variable = "DAPL_UCM_QP_SIZE"},
	{"mcm_req_timeout_ms", VARIABLE, 1, 3600000, .variable = "DAPL_UCM_REP_TIME"},
	{"mcm_rep_timeout_ms", VARIABLE, 1, 3600000, .variable = "DAPL_UCM_RTU_TIME"},
	{"mcm_retry_count", VARIABLE, 1, 20, .variable = "DAPL_UCM_RETRY"},
	{"mcm_ib_inline", VARIABLE, 0, 65536, .variable = "DAPL_MAX_INLINE"},

	{"buffer_alignment", IGNORED, .most = UINT32_MAX},
	{"buffer_pool_shared", IGNORED, .most = UINT32_MAX},
	{"max_message_mb", IGNORED, .most = UINT32_MAX},
	{"mcm_affinity_base_hca", IGNORED, .most = UINT32_MAX},
	{"mcm_eager_completion", IGNORED, .most = UINT32_MAX},
	{"mcm_mic0_mss", IGNORED, .most = UINT32_MAX},
	{"mcm_mic1_mss", IGNORED, .most = UINT32_MAX},
	{"mcm_op_poll", IGNORED, .most = UINT32_MAX},
	{"mcm_perf_profile", IGNORED, .most = UINT32_MAX},
	{"mcm_proxy_in", IGNORED, .most = UINT32_MAX},
	{"mcm_rr_signal_rate", IGNORED, .most = UINT32_MAX},
	{"mcm_rw_signal_rate", IGNORED, .most = UINT32_MAX},
	{"mcm_wr_max", IGNORED, .most = UINT32_MAX},
	{"scif_port_id", IGNORED, .most = UINT32_MAX},
};

static const struct key *find_key(const char *name)
{
	for (const struct key *key = keys; key < keys + sizeof keys / sizeof *keys; key++)
		if (strcasecmp(key->name, name) == 0)
			return key;
	return NULL;
}

static bool parse_number(const struct key *key, const char *text, uint32_t *number)
{
	const struct group *group = key->type == GROUP ? getgrnam(text) : NULL;
	if (group) {
		*number = group->gr_gid;
		return true;
	}
	if (!number_parse(text, key->type == MODE ? 8 : number_base(text), key->least, key->most, number))
		return false;
	while (key->type == POWER_OF_TWO && !powerof2(*number))
		*number += *number & -*number;
	return true;
}

static bool assign(struct config *config, const struct key *key, const char *value)
{
	void *field = (char *)config + key->offset;
	if (key->type == TEXT)
		return *value && memccpy(field, value, '\0', key->most + 1);
	uint32_t number;
	if (!parse_number(key, value, &number))
		return false;
	char digits[16];
	(void)snprintf(digits, sizeof digits, "%u", number);
	if (key->type == VARIABLE)
		return setenv(key->variable, digits, true) == 0;
	if (key->type != IGNORED)
		memcpy(field, &number, sizeof number);
	return true;
}

static void report_value(const char *path, unsigned line, const struct key *key)
{
	if (key->type == TEXT)
		log_error("%s:%u: %s takes 1 to %u bytes of text", path, line, key->name, key->most);
	else if (key->type == GROUP)
		log_error("%s:%u: %s takes the number or the name of an existing group", path, line,
		          key->name);
	else if (key->type == MODE)
		log_error("%s:%u: %s takes octal permissions, such as 0660", path, line, key->name);
	else
		log_error("%s:%u: %s takes a whole number from %u to %u", path, line, key->name, key->least,
		          key->most);
}

/* Cuts a value that starts with its quote out of the line. Returns what is wrong, or NULL. */
static const char *cut_quoted(char *value)
{
	char *end = strchr(value + 1, '"');
	if (!end)
		return "a quote is not closed";
	*end++ = '\0';
	end += strspn(end, BLANKS);
	return *end && *end != '#' ? "text after the closing quote; start a comment with #" : NULL;
}

/* Likewise. It may have blanks in it, and a # that follows none. */
static const char *cut_bare(char *value)
{
	char *end = value;
	while (*end && !(*end == '#' && (end == value || strchr(BLANKS, end[-1]))))
		end++;
	while (end > value && strchr(BLANKS, end[-1]))
		end--;
	*end = '\0';
	return text_field_fault(value);
}

/* Takes `name value`, `name = value` and `name "value"`. The name is empty if the line says nothing. */
static const char *split(char *line, char **name, char **value)
{
	*name = line + strspn(line, BLANKS);
	char *name_end = *name + strcspn(*name, BLANKS "=#");
	if (**name == '=')
		return "a value without a key";
	char *start = name_end + strspn(name_end, BLANKS "=");
	bool quoted = *start == '"';
	const char *cause = quoted ? cut_quoted(start) : cut_bare(start);
	*value = start + quoted;
	*name_end = '\0';
	return cause ? cause : text_field_fault(*name);
}

static bool parse(const char *path, struct lines lines, struct config *config)
{
	unsigned reported = 0, unreported = 0;
	bool valid = true;
	const char *cause;
	for (char *line, *name, *value; (line = lines_next(&lines, &cause));) {
		if (!cause)
			cause = split(line, &name, &value);
		const struct key *key = cause ? NULL : find_key(name);
		if (!cause && (!*name || (key && assign(config, key, value))))
			continue;
		/* What stops the daemon is said even after many unknown keys. */
		bool first_failure = valid && (cause || key);
		valid &= !first_failure;
		if (reported >= MAX_REPORTED_LINES && !first_failure) {
			unreported++;
			continue;
		}
		reported++;
		if (cause)
			log_error("%s:%u: %s", path, lines.number, cause);
		else if (key)
			report_value(path, lines.number, key);
		else
			log_error("%s:%u: line ignored: there is no key \"%.64s\"", path, lines.number, name);
	}
	if (unreported)
		log_error("%s: %u more wrong lines", path, unreported);
	return valid;
}

/* Values that are merely more than is of use are cut down, so that old files keep working. */
static bool derive(const char *path, struct config *config)
{
	struct geometry *geometry = &config->relay.geometry;
	config->relay.max_transfers = MIN(config->relay.max_transfers, MAX_TRANSFERS);
	geometry->depth = MIN(config->tx_depth, config->rx_depth);
	geometry->inline_threshold = MIN(geometry->inline_threshold, MAX_INLINE);
	geometry->segment_bytes = MAX(geometry->segment_bytes, LEAST_SEGMENT_BYTES);
	geometry->segments = MIN((config->pool_mb << 20) / geometry->segment_bytes, BITMAP_BITS);
	if (!geometry->segments)
		log_error("%s: buffer_pool_mb must hold at least one buffer_segment_size", path);
	return geometry->segments;
}

bool config_parse(const char *path, char *text, size_t size, struct config *config)
{
	*config = (struct config){
		.socket_path = DEFAULT_SOCKET_PATH,
		.socket_group = getegid(),
		.socket_mode = 0660,
		.backlog = 240,
		.affinity = 1,
		.pool_mb = 64,
		.tx_depth = 64,
		.rx_depth = 64,
		.relay = {.geometry = {.channels = 2048,
	                               .segment_bytes = 256 * 1024,
	                               .inline_threshold = MAX_INLINE},
	                  .max_clients = 4096,
	                  .max_clients_per_user = 1024,
	                  .max_connections_per_user = 16384,
	                  .max_transfers = MAX_TRANSFERS,
	                  .events_per_turn = 64},
	};
	return parse(path, lines_of(text, size), config) && derive(path, config);
}

bool config_read(const char *path, struct config *config)
{
	bool required = path;
	if (!path)
		path = DEFAULT_CONFIG_PATH;
	char *text;
	size_t size;
	int error = text_file_read(path, &text, &size);
	if (error == ENOENT && !required)
		return config_parse(path, (char[]){""}, 0, config);
	if (error)
		log_error("cannot read %s: %s", path, text_file_cause(error));
	bool valid = !error && config_parse(path, text, size, config);
	free(text);
	return valid;
}
