libagent_a_SOURCES += \
	%D%/baseline.c %D%/baseline.h \
	%D%/commit.c %D%/commit.h \
	%D%/compare.c \
	%D%/downloads.c %D%/downloads.h \
	%D%/listing.c %D%/listing.h \
	%D%/outcome.c %D%/outcome.h \
	%D%/output.c %D%/output.h \
	%D%/patch.c %D%/patch.h \
	%D%/roles.c %D%/roles.h \
	%D%/setup.c %D%/setup.h \
	%D%/stage.c %D%/stage.h \
	%D%/trial.c %D%/trial.h \
	%D%/verdict.c %D%/verdict.h \
	%D%/verifier.c %D%/verifier.h \
	%D%/verify.c %D%/verify.h

dist_man_MANS += man/cordon-verify.1
dist_doc_DATA += docs/verify.md
nobase_dist_pkgdata_DATA += data/roles.json data/runners/install.sh
include src/agent/checks/local.mk
