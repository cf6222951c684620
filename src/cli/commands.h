/* The subcommands of `dapple`. Each is a main() of its own, with "dapple NAME" as argv[0]. */
#pragma once

/* Beside EXIT_SUCCESS and EXIT_FAILURE: the command line was wrong, and nothing was done. */
enum { EXIT_USAGE = 2 };

int run_main(int argc, char **argv);
int info_main(int argc, char **argv);
int doctor_main(int argc, char **argv);
int status_main(int argc, char **argv);
int key_main(int argc, char **argv);
int bench_main(int argc, char **argv);
