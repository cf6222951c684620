/* Being a daemon. Functions that return false have logged why. */
#pragma once

#include "mpxyd/config.h"

/* Goes on in a child. The parent stays until process_announce(), and fails if the child ends first. */
bool process_detach(void);

/* The lock ends with the process, so the file that SIGKILL leaves stops nobody. */
bool process_lock(const char *path);

/* Sends SIGTERM to the holder of the lock, and waits for its end. */
bool process_stop_holder(const char *path);

/* A descriptor for "stdout", "stderr" or a file; or -1. */
int process_open_log(const char *name);

/* For this thread and those that it starts. */
bool process_pin(const struct config *config);

/* Tells systemd, or the waiting parent, that clients can connect. From here on, messages go to `log`. */
void process_announce(int log);

/* Makes the folder that `path` lies in, if that is missing. */
void make_parent_folder(const char *path);
