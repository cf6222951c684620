/* usage: fuzzer --target=NAME CORPUS.hex. Takes libFuzzer's place, and runs each line of the corpus once. */
#include "fuzz.h"

#include <ctype.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

/* In place, up to a comment. */
static size_t decode(char *line)
{
	size_t size = 0;
	for (const char *digits = line; isxdigit(digits[0]) && isxdigit(digits[1]); digits += 2)
		line[size++] = (char)strtoul((char[]){digits[0], digits[1], '\0'}, NULL, 16);
	return size;
}

int main(int count, char **arguments)
{
	LLVMFuzzerInitialize(&count, &arguments);
	FILE *corpus = count == 3 ? fopen(arguments[2], "re") : NULL;
	if (!corpus)
		errx(EXIT_FAILURE, "name one corpus that can be read");
	char *line = NULL;
	size_t room = 0;
	for (unsigned number = 1; getline(&line, &room, corpus) > 0; number++) {
		(void)fprintf(stderr, "%u ", number); /* The last one shown has failed. */
		LLVMFuzzerTestOneInput((uint8_t *)line, decode(line));
	}
	free(line);
	(void)fclose(corpus);
	REQUIRE(successes > 0);
	return EXIT_SUCCESS;
}
