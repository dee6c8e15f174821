/* A task's conversations on disk: a line that gives the format, then each entry as a JSON line. */
#pragma once

#include "agent/llm/llm.h"

#define TRANSCRIPT_NAME "transcript.jsonl"

struct transcript {
    char *path; /* NULL until it is open */
    int fd;
    int failure; /* the errno of a write that failed, or 0 */
};

/* Opens the one in `folder` or starts it. The last conversation in it, if any, becomes *chat; a
 * line that a crash left unfinished is dropped. The transcript must not move while a chat has it.
 */
int transcript_open(struct transcript *transcript, const char *folder, struct llm *llm,
                    struct llm_chat **chat, struct error *err);
struct llm_journal transcript_journal(struct transcript *transcript);
/* Fails if an entry could not be written. */
int transcript_check(const struct transcript *transcript, struct error *err);
void transcript_close(struct transcript *transcript);

/* Makes the transcript in one folder that of another too. */
int transcript_copy(const char *from_folder, const char *to_folder, struct error *err);
