/* cordon-tool's actions for language servers. The servers have a jail of their own, on a fork of
 * the box, so each question takes two steps: one in the model's jail, and one in theirs. */
#pragma once

#include "tool/files/tool.h"

/* In the model's jail. Takes a JSON object:
 *   tool, arguments   a call of find_symbol or diagnostics
 *   changed           for diagnostics, the paths that the box has changed
 *   stamps            as the last call gave them, if the servers' jail is running
 * and gives one with either
 *   note              why no server is asked, which may be ""
 * or
 *   question          for lsp_answer(); its "changed" keeps the paths that matter
 *   stamps            what the files are like now
 *   files             each {path, text} that differs from the old stamps; no text if it is gone
 *   restart           true if only a new fork can bring the servers up to date */
int lsp_question(const struct files_context *context, const struct buf *input, struct buf *out,
                 struct error *err);

/* In the servers' jail. Takes that object, with "max_bytes", "timeout_ms", "idle_ms", and for
 * diagnostics the "originals" of the changed files, in the form of "files". Gives {text, answered},
 * where a text that is no answer says why. The first call leaves a process behind that keeps the
 * servers, until it has been idle for so long. */
int lsp_answer(const struct files_context *context, const struct buf *input, struct buf *out,
               struct error *err);

/* Gives the {name, for, program} of each server, as JSON, for `cordon doctor`. */
int lsp_report_servers(const struct files_context *context, const struct buf *input,
                       struct buf *out, struct error *err);
