/* The one place in a file that a call of find_symbol means, for a language server to look at. */
#pragma once

#include "tool/files/tool.h"

struct index_place {
    char *name;
    char *path; /* absolute */
    size_t line;
    char *before; /* the text of that line up to the name */
    bool defines;
};

#define AUTO_PLACE CLEANUP(index_place_free) struct index_place

/* The place is near the call's "path" and "line", or is the definition that a name such as
 * Class.name picks from its namesakes. Without either, the path stays NULL. */
int index_find_place(const struct files_context *context, const cJSON *args,
                     struct index_place *out, struct error *err);
void index_place_free(struct index_place *place);

/* Where the name next stands as a whole word, from `at` on in the text; or NULL. */
const char *index_find_name(const char *text, const char *at, const char *name);
