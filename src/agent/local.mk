libcordon_a_SOURCES += \
	src/agent/loop/agent.c src/agent/loop/agent.h \
	src/agent/tools/arguments.c src/agent/tools/arguments.h \
	src/agent/loop/attempts.c src/agent/loop/attempts.h \
	src/agent/batch/batch.c src/agent/batch/batch.h \
	src/agent/batch/checkout.c \
	src/agent/batch/job.c \
	src/agent/batch/report.c src/agent/batch/report.h \
	src/agent/batch/tasks.c src/agent/batch/tasks.h \
	src/agent/loop/briefing.c src/agent/loop/briefing.h \
	src/common/base/data.c src/common/base/data.h \
	src/agent/verify/detect.c src/agent/verify/detect.h \
	src/agent/tools/summary.c src/agent/tools/summary.h \
	src/agent/events/display.c src/agent/events/display.h \
	src/agent/tools/excerpts.c src/agent/tools/excerpts.h \
	src/agent/tools/failures.c src/agent/tools/failures.h \
	src/agent/verify/finish.c src/agent/verify/finish.h \
	src/common/base/interrupt.c src/common/base/interrupt.h \
	src/agent/verify/listing.c src/agent/verify/listing.h \
	src/agent/tools/logs.c src/agent/tools/logs.h \
	src/agent/loop/loop.c src/agent/loop/loop.h \
	src/agent/serve/mcp.c src/agent/serve/mcp.h \
	src/agent/serve/mcp_inbox.c src/agent/serve/mcp_inbox.h \
	src/agent/serve/mcp_tools.c src/agent/serve/mcp_tools.h \
	src/agent/verify/outcome.c src/agent/verify/outcome.h \
	src/agent/verify/patch.c src/agent/verify/patch.h \
	src/agent/tools/pattern.c src/agent/tools/pattern.h \
	src/agent/tools/plain_command.c src/agent/tools/plain_command.h \
	src/agent/verify/prepare.c src/agent/verify/prepare.h \
	src/agent/loop/progress.c src/agent/loop/progress.h \
	src/agent/loop/prompts.c src/agent/loop/prompts.h \
	src/agent/loop/recovery.c src/agent/loop/recovery.h \
	src/agent/events/report.c src/agent/events/report.h \
	src/agent/verify/roles.c src/agent/verify/roles.h \
	src/agent/tools/runner.c src/agent/tools/runner.h \
	src/agent/verify/scripts.c src/agent/verify/scripts.h \
	src/agent/loop/session.c src/agent/loop/session.h \
	src/agent/verify/shell_words.c src/agent/verify/shell_words.h \
	src/agent/verify/task.c src/agent/verify/task.h \
	src/agent/tools/toolbox.c src/agent/tools/toolbox.h \
	src/agent/loop/transcript.c src/agent/loop/transcript.h \
	src/agent/verify/check_run.c src/agent/verify/check_run.h \
	src/agent/verify/verify.c src/agent/verify/verify.h

pkglibexec_PROGRAMS += cordon-agent
cordon_agent_SOURCES = \
	src/agent/agent.c \
	src/agent/main.c \
	src/agent/batch.c \
	src/agent/mcp.c \
	src/agent/options.c src/agent/options.h
cordon_agent_LDADD = $(SANDBOX_LIBS) $(CURL_LIBS) $(PCRE2_LIBS) -lm

nobase_dist_pkgdata_DATA += \
	data/failures.json \
	data/manifests.json \
	data/roles.json \
	data/prompts/agent.txt \
	data/prompts/mcp.json \
	data/prompts/tools.json

UNIT_TESTS += tests/unit/agent_text
dist_man_MANS += man/cordon-agent.1
dist_doc_DATA += docs/agent.md
