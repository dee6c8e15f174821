libagent_a_SOURCES += \
	%D%/aliases.c %D%/aliases.h \
	%D%/arguments.c %D%/arguments.h \
	%D%/excerpts.c %D%/excerpts.h \
	%D%/failures.c %D%/failures.h \
	%D%/logs.c %D%/logs.h \
	%D%/picture.c %D%/picture.h \
	%D%/runner.c %D%/runner.h \
	%D%/servers.c %D%/servers.h \
	%D%/services.c %D%/services.h \
	%D%/summary.c %D%/summary.h \
	%D%/toolbox.c %D%/toolbox.h

nobase_dist_pkgdata_DATA += data/failures.json data/prompts/tools.json data/tool-aliases.json
UNIT_TESTS += tests/agent/tools/unit_text
dist_man_MANS += man/cordon-tools.7
