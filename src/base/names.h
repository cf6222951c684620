/* The names of DAT's constants, for messages. Neither gives NULL. */
#pragma once

const char *name_of_event(unsigned event_number);
const char *name_of_dto_status(unsigned status);
