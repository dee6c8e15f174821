libagent_a_SOURCES += \
	%D%/code.c %D%/code.h \
	%D%/coverage.c %D%/coverage.h \
	%D%/edit.c %D%/edit.h \
	%D%/job.h \
	%D%/judge.c %D%/judge.h \
	%D%/question.c %D%/question.h \
	%D%/search.c %D%/search.h \
	%D%/suspects.c %D%/suspects.h \
	%D%/test_fork.c %D%/test_fork.h

nobase_dist_pkgdata_DATA += data/guided.json
UNIT_TESTS += tests/agent/guided/unit_edit
