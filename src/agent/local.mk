libagent_a_SOURCES += \
	%D%/agent.c \
	%D%/batch.c \
	%D%/conversation.c %D%/conversation.h \
	%D%/embedder.c %D%/embedder.h \
	%D%/kept.c %D%/kept.h \
	%D%/map.c \
	%D%/mcp.c \
	%D%/options.c %D%/options.h \
	%D%/verify.c

dist_man_MANS += man/cordon-agent.1 man/cordon-batch.1 man/cordon-map.1 man/cordon-mcp.1

include src/agent/acp/local.mk
include src/agent/batch/local.mk
include src/agent/engine/local.mk
include src/agent/events/local.mk
include src/agent/guided/local.mk
include src/agent/llm/local.mk
include src/agent/loop/local.mk
include src/agent/prompts/local.mk
include src/agent/retrieval/local.mk
include src/agent/serve/local.mk
include src/agent/terminal/local.mk
include src/agent/tools/local.mk
include src/agent/verify/local.mk
