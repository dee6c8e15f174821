libcordon_a_SOURCES += \
	src/review/apply/apply.c src/review/apply/apply.h \
	src/review/apply/attributes.c src/review/apply/attributes.h \
	src/review/show/binary.c src/review/show/binary.h \
	src/review/commits/branch.c src/review/commits/branch.h \
	src/review/commits/branch_tree.c src/review/commits/branch_tree.h \
	src/review/changes.c src/review/changes.h \
	src/review/show/colour.h \
	src/review/commits/commits.c src/review/commits/commits.h \
	src/review/commits/move.c \
	src/review/commits/plan.c \
	src/review/digest.c src/review/digest.h \
	src/review/git.c src/review/git.h \
	src/review/held.c src/review/held.h \
	src/review/commits/host_git.c src/review/commits/host_git.h \
	src/review/ignored.c src/review/ignored.h \
	src/review/apply/journal.c src/review/apply/journal.h \
	src/review/lines.c src/review/lines.h \
	src/review/merge.c src/review/merge.h \
	src/review/show/pager.c src/review/show/pager.h \
	src/review/pairs.c src/review/pairs.h \
	src/review/show/patch.c src/review/show/patch.h \
	src/review/apply/record.c src/review/apply/record.h \
	src/review/select.c \
	src/review/apply/stage.c \
	src/review/show/summary.c src/review/show/summary.h \
	src/review/survey.c src/review/survey.h \
	src/review/apply/swap.c \
	src/review/apply/uncommitted.c src/review/apply/uncommitted.h \
	src/review/apply/undo.c \
	src/review/version.c src/review/version.h \
	src/review/apply/work.c src/review/apply/work.h

pkglibexec_PROGRAMS += cordon-review
cordon_review_SOURCES = \
	src/cli/apply.c \
	src/cli/diff.c \
	src/cli/review_main.c \
	src/cli/review_options.c src/cli/review_options.h \
	src/cli/status.c
cordon_review_LDADD = $(SANDBOX_LIBS) $(GIT2_LIBS) $(ZLIB_LIBS)

dist_man_MANS += man/cordon-apply.1 man/cordon-diff.1 man/cordon-status.1
dist_doc_DATA += docs/review.md

# `cordon doctor` names it to whoever has cordon without its source.
nobase_dist_pkgdata_SCRIPTS = build-aux/build-grammars
