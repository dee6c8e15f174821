/* Terminal colours. */
#pragma once

#define REVIEW_PLAIN "\033[m"
#define REVIEW_BOLD "\033[1m"
#define REVIEW_RED "\033[31m"
#define REVIEW_GREEN "\033[32m"
#define REVIEW_YELLOW "\033[33m"
#define REVIEW_CYAN "\033[36m"
