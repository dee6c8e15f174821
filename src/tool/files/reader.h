/* Reads a text file of any size as blocks of whole lines, in bounded memory. */
#pragma once

#include "common/base/buf.h"

/* A longer line is cut to this, and the rest of it skipped. */
enum { FILES_LINE_MAX = 16 << 20 };

/* Starts as {0}, and can be opened again and again; the buffer is kept. */
struct files_reader {
    struct buf buffer;
    size_t handed_out;
    int fd;
    bool open;
    bool binary;
};

#define AUTO_READER CLEANUP(files_reader_free) struct files_reader

/* The caller knows that the file is a regular one. Returns -1 and sets errno on failure. */
int files_reader_open(struct files_reader *reader, const char *path);
/* Returns 1 with a block that stays valid until the next call, 0 at the end, or -1. */
int files_reader_next(struct files_reader *reader, const char **block, size_t *len);
void files_reader_free(struct files_reader *reader);
