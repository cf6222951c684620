/* The benchmark's results on standard output. */
#pragma once

#include "cli/bench/measure.h"

/* The table grows as results come in. */
void report_heading(const struct conditions *conditions, const struct partner *partner);
void report_row(const struct measurement *measurement);

/* JSON is written whole, so a failed run leaves none. */
void report_json(const struct conditions *conditions, const struct partner *partner,
                 const struct measurement *measurements, size_t count);

/* If standard error is a terminal, names the running measurement there, on a line that is then wiped. */
void report_progress(const struct measurement *measurement, size_t done, size_t count);
void wipe_progress(void);

/* What a server prints. */
void report_client(const struct partner *partner);
void report_serving(const struct measurement *measurement);
