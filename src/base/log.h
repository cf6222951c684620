/*
 * Lines on stderr. Each starts with "dapple: HOST[PID]: ", as a launcher merges those of a whole job. Control
 * characters are replaced, so a user's or a peer's text cannot forge a line. All but the trace also go to
 * DAPPLE_LOG_DIR.
 */
#pragma once

enum { LOG_ORIGIN_SIZE = 96 };

/* Returns `text`, with "dapple: HOST[PID]" in it. */
char *log_origin(char text[static LOG_ORIGIN_SIZE]);

/*
 * For something that really failed, with its cause and, where there is one, its cure. Peers can make things
 * fail, so after a thousand lines in quick succession only one a second is printed.
 */
__attribute__((format(printf, 1, 2), cold)) void log_error(const char *format, ...);

/* Always printed: for what the user has asked to see. */
__attribute__((format(printf, 1, 2), cold)) void log_asked(const char *format, ...);

/* Only for DAPPLE_LOG_DIR. */
__attribute__((format(printf, 1, 2), cold)) void log_keep(const char *format, ...);

/* Printed only with DAPPLE_DEBUG=1. */
__attribute__((format(printf, 1, 2), cold)) void log_debug(const char *format, ...);
