/* A "result" event as the text of a pull request. Whatever did not come from cordon stands in code
 * spans and code blocks, where no markup, mention or closing keyword takes effect. It stays under
 * the 65,536 characters that GitHub allows. */
#pragma once

#include "common/base/json.h"

void markdown_add_report(const cJSON *result, struct buf *out);
