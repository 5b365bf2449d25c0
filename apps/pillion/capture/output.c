/* SPDX-License-Identifier: MIT */
#include "pillion/capture/output.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/log.h"
#include "pillion/capture/pcapng.h"

static bool is_standard(const struct output *output)
{
    return strcmp(output->name, "-") == 0;
}

bool output_open(struct output *output, const char *path, bool wants_text)
{
    static char buffer[256 << 10];
    const int flags = O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY;
    *output = (struct output){.name = path};

    int descriptor = is_standard(output) ? dup(STDOUT_FILENO) : open(path, flags | O_EXCL, 0600);
    output->is_new = descriptor >= 0 && !is_standard(output);
    if (descriptor < 0 && errno == EEXIST)
        descriptor = open(path, flags, 0600);
    if (descriptor < 0 || !(output->file = fdopen(descriptor, "w"))) {
        log_line("cannot write to %s: %s; name another file with -w", path, strerror(errno));
        return false;
    }
    output->is_text = wants_text || isatty(descriptor);
    setvbuf(output->file, buffer, _IOFBF, sizeof(buffer));
    return true;
}

bool output_begin(struct output *output)
{
    int descriptor = fileno(output->file);
    struct stat status;
    bool is_regular = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);

    /* Frames hold other people's data. A file that the shell opened is protected if it can be. */
    if (is_regular && !output->is_text && status.st_mode & (S_IRWXG | S_IRWXO) &&
        fchmod(descriptor, status.st_mode & S_IRWXU) < 0 && !is_standard(output)) {
        log_line("cannot keep others from reading %s: %s; name a file of your own", output->name,
                 strerror(errno));
        return false;
    }
    if (is_regular && !is_standard(output) && ftruncate(descriptor, 0) < 0)
        output->error = errno;
    output->has_begun = true;
    if (!output->is_text)
        pcapng_begin(output->file);
    return output_flush(output);
}

bool output_flush(struct output *output)
{
    if (!output->error && (fflush(output->file) != 0 || ferror(output->file)))
        output->error = errno;
    return !output->error;
}

bool output_close(struct output *output)
{
    output_flush(output);
    if (fclose(output->file) != 0 && !output->error)
        output->error = errno;
    if (output->is_new && !output->has_begun)
        unlink(output->name);
    if (!output->error || output->error == EPIPE)
        return true;
    log_line("cannot write to %s: %s; make room, or write somewhere else",
             is_standard(output) ? "standard output" : output->name, strerror(output->error));
    return false;
}
