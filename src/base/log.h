/* Lines on stderr. Control characters are replaced, so a user's or a peer's text cannot forge a line. */
#pragma once

/* Always printed: for something that really failed, with its cause and, where there is one, its cure. */
__attribute__((format(printf, 1, 2), cold)) void log_error(const char *format, ...);

/* Printed only with DAPPLE_DEBUG=1. */
__attribute__((format(printf, 1, 2), cold)) void log_debug(const char *format, ...);
