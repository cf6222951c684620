/* The benchmark's results on standard output. */
#pragma once

#include "cli/bench/measure.h"

/* The table grows as results come in. */
void report_heading(const struct conditions *conditions);
void report_row(const struct measurement *measurement);

/* JSON is written whole, so a failed run leaves none. */
void report_json(const struct conditions *conditions, const struct measurement *measurements, size_t count);
