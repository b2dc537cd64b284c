/* Stands in for libFuzzer's main, so that any compiler's test build runs a target on its corpus. */
#include <err.h>
#include <glob.h>
#include <stdio.h>
#include <unistd.h>

#include "config/file.h"
#include "tests/fuzz/fuzz.h"

static void replay(const char *path)
{
    struct buf file = {0};
    int error = file_read(&file, path, SIZE_MAX);
    if (error != 0)
        errx(EXIT_FAILURE, "%s: %s", path, strerror(error));
    fprintf(stderr, "%s\n", path);
    /* With no room to spare, so that ASan sees a read past the end. */
    uint8_t *input = xrealloc(file.p, file.n);
    LLVMFuzzerTestOneInput(input, file.n);
    free(input);
}

int main(int argc, char **argv)
{
    glob_t found;
    if (argc != 2 || chdir(argv[1]) != 0 || glob("*", 0, NULL, &found) != 0)
        errx(EXIT_FAILURE, "give one directory that holds inputs");
    for (size_t i = 0; i < found.gl_pathc; i++)
        replay(found.gl_pathv[i]);
    globfree(&found);
    return EXIT_SUCCESS;
}
