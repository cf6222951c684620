/* Running what may crash, hang or print, such as a stranger's provider, and learning how that went. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

/*
 * Runs the job in a child, so results have to go to memory from shared_memory(). Gives a wait
 * status; SIGALRM stands for too long. `*output` is what it printed on either stream, for free().
 */
int run_in_child(int (*job)(void *argument), void *argument, char **output);

/* The same in three steps, for children that run side by side. The second returns once it closes its streams.
 */
struct child {
	pid_t pid;
	int output;
};

struct child child_start(int (*job)(void *argument), void *argument);
char *child_output(struct child child);
int child_wait(pid_t child);

/* What a status says of a job that died, for free(). NULL if it exited. */
char *describe_death(int status);

/* Zeroed, and kept until the program ends. */
void *shared_memory(size_t size);

/* Runs the job in this process and gives what it put on standard error, for free(). */
char *capture_stderr(void (*job)(void *argument), void *argument);

/* Cuts the next line out of such output, without its "dapple: HOST[PID]: ". NULL after the last. */
char *next_message(char **output);

/* The library's messages read "cause; cure". Ends the cause, and returns the cure or NULL. */
char *cut_cure(char *message);
